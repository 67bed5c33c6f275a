//! A JSON Schema in a file, as a hook that checks the answer.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use agent_loop::{AnswerFormat, cap_text};
use boon::{Compiler, Schemas, SchemeUrlLoader};
use serde_json::Value;

use crate::CoderError;

const MAX_SCHEMA_BYTES: u64 = 1024 * 1024;
const MAX_FAULT_BYTES: usize = 4000;
const LOCATION: &str = "file:///schema.json";

/// Reads a self-contained JSON Schema of at most 1 MiB. Give the result to
/// [`CoderBuilder::hook`](crate::CoderBuilder::hook), and each answer must fit the schema.
#[doc(hidden)]
pub fn load_answer_format(path: &Path) -> Result<AnswerFormat, CoderError> {
    compile(path).map_err(|why| CoderError::invalid(format!("{}: {why}", path.display())))
}

fn compile(path: &Path) -> Result<AnswerFormat, Box<dyn std::error::Error>> {
    // Not `read_text`, which refuses the pipe that `<(...)` makes.
    let mut bytes = Vec::new();
    let mut file = File::open(path)?.take(MAX_SCHEMA_BYTES + 1);
    if io::copy(&mut file, &mut bytes)? > MAX_SCHEMA_BYTES {
        return Err("it is over 1 MiB".into());
    }
    let schema: Value = serde_json::from_str(&agent_builtins::decode_text(&bytes))
        .map_err(|error| format!("it is not JSON: {error}"))?;

    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    // A loader that knows no scheme: the model is shown this file alone, so it must be whole.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    let invalid = |error| format!("it is not a valid, self-contained JSON Schema: {error:#}");
    compiler.add_resource(LOCATION, schema.clone()).map_err(invalid)?;
    let index = compiler.compile(LOCATION, &mut schemas).map_err(invalid)?;

    Ok(AnswerFormat::from_schema(schema, move |answer| {
        schemas.validate(answer, index).map_err(|error| {
            let faults: Vec<_> = error.causes.iter().map(ToString::to_string).collect();
            cap_text(&faults.join("; "), MAX_FAULT_BYTES).into()
        })
    }))
}
