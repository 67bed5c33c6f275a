//! Sloppy calls: each is taken for the call that it stands for, or refused with a clear error.

use agent_protocol::{ToolCall, ToolSpec};
use agent_tools::{Tool, ToolContext, ToolError, ToolOutput, Toolset, schema_of};
use fastrand::Rng;
use serde_json::{Map, Value, json};

/// A tool that is only a schema, as an MCP server's is.
struct Declared(&'static str, Value);

#[async_trait::async_trait]
impl Tool for Declared {
    fn spec(&self) -> ToolSpec {
        ToolSpec::new(self.0, "", self.1.clone())
    }

    async fn call(&self, arguments: &Value, _: ToolContext) -> Result<ToolOutput, ToolError> {
        Ok(arguments.clone().into())
    }
}

/// The arguments that the tool `read` would run with, or what the model is told.
fn taken(schema: &Value, name: &str, arguments: &str) -> Result<Value, String> {
    let mut tools = Toolset::new();
    tools.add(Declared("read", schema.clone())).unwrap();
    let prepared =
        tools.prepare(&ToolCall::parse("id", name, arguments)).map_err(|it| it.text())?;
    assert_eq!(prepared.call().name, "read");
    Ok(Value::clone(&prepared.call().arguments))
}

#[test]
fn what_is_clear_is_taken_and_what_is_not_is_left_or_refused() {
    let schema = json!({
        "properties": {
            "path": {"type": "string"},
            "timeout_s": {"type": "number"},
            "id": {"type": "integer"},
            "either": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
            "tree": {"$ref": "#"},
            "circle": {"$ref": "#/properties/circle"},
            "labels": {"type": "object", "additionalProperties": {"type": "boolean"}},
        },
        "type": "object",
    });
    let check = |sent: Value| taken(&schema, "read", &sent.to_string());
    for (sent, meant) in [
        (json!({"timeout": 30}), json!({"timeout_s": 30.0})),
        (json!({"timeout": "120000"}), json!({"timeout_s": 120.0})),
        (json!({"id": 2.0, "append": null}), json!({"id": 2})),
        (json!({"path": "a", "file_path": "a"}), json!({"path": "a"})),
        (json!({"tree": r#"{"tree": {"id": "1"}}"#}), json!({"tree": {"tree": {"id": 1}}})),
        (
            json!({"labels": {"a": "True", "b": "FALSE"}}),
            json!({"labels": {"a": true, "b": false}}),
        ),
    ] {
        assert_eq!(check(sent), Ok(meant));
    }
    for unchanged in [
        json!({"either": "7", "path": "null", "circle": "1", "Description": "Look."}),
        json!({"id": "99999999999999999999"}),
        json!({"id": "1.5"}),
    ] {
        assert_eq!(check(unchanged.clone()), Ok(unchanged));
    }
    for (sent, said) in [
        (json!({"timeout": 1000}), "did you mean `timeout_s`"),
        (json!({"path": "a", "file_path": "b"}), "`path` is given twice"),
        (json!({"tree": {"append": true}}), "no argument `append`"),
    ] {
        let error = check(sent).unwrap_err();
        assert!(error.contains(said), "{error}");
    }
}

#[test]
fn a_tool_that_takes_more_than_it_lists_gets_it() {
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    struct Flattened<T> {
        path: String,
        #[serde(flatten)]
        rest: T,
    }
    #[derive(schemars::JsonSchema)]
    #[expect(dead_code, reason = "only its schema is used")]
    enum Choice {
        #[serde(rename = "file")]
        File(String),
        Line(u32),
    }
    let sent = json!({"path": "a", "file": "7"});
    for schema in [
        schema_of::<Flattened<Map<String, Value>>>(),
        schema_of::<Flattened<Value>>(),
        schema_of::<Flattened<Choice>>(),
        schema_of::<Flattened<Option<Choice>>>(),
        json!({"type": "object"}),
        json!({"type": "object", "properties": {}}),
        json!({"properties": {"path": {}}, "additionalProperties": true}),
        json!({"properties": {"path": {}}, "required": ["file"]}),
    ] {
        assert_eq!(taken(&schema, "read", &sent.to_string()).as_ref(), Ok(&sent), "{schema}");
    }
    let closed = json!({"properties": {}, "additionalProperties": false});
    assert!(taken(&closed, "read", &sent.to_string()).is_err());
}

/// Each name, with other ways to spell it.
const NAMES: [[&str; 3]; 5] = [
    ["path", "file_path", "filePath"],
    ["old_string", "oldString", "old_str"],
    ["command", "cmd", "Command"],
    ["max_count", "maxCount", "max-count"],
    ["cwd", "workdir", "working_directory"],
];
/// Texts that a careless repair would take for something else.
const TEXTS: [&str; 9] = ["", "7", "true", "null", "[1]", "{}", "\"a\"", "a\tb\nc", "\\n é"];

/// A schema, a value that fits it, and the same value as a sloppy model writes it.
struct Case {
    schema: Value,
    valid: Value,
    sloppy: Value,
}

fn any_case(rng: &mut Rng, depth: u32) -> Case {
    let plain = |kind: &str, valid: Value| Case {
        schema: json!({"type": kind}),
        sloppy: valid.clone(),
        valid,
    };
    let mut case = match rng.u8(..if depth == 0 { 4 } else { 6 }) {
        0 => return plain("string", rng.choice(TEXTS).into()),
        1 => plain("integer", rng.i64(..).into()),
        2 => plain("number", (rng.f64() * 1e6).into()),
        3 => plain("boolean", rng.bool().into()),
        4 => object_case(rng, depth - 1),
        _ => {
            let (item, count) = (any_case(rng, depth - 1), rng.usize(..3));
            let schema = json!({"type": "array", "items": item.schema});
            let [valid, sloppy] = [item.valid, item.sloppy].map(|it| vec![it; count].into());
            Case { schema, valid, sloppy }
        }
    };
    for _ in 0..rng.u8(..3) {
        case.sloppy = case.sloppy.to_string().into();
    }
    if rng.u8(..4) == 0 {
        case.schema = json!({"anyOf": [case.schema, {"type": "null"}]});
    }
    case
}

fn object_case(rng: &mut Rng, depth: u32) -> Case {
    let (mut properties, mut valid, mut sloppy) = (Map::new(), Map::new(), Map::new());
    let mut required = Vec::new();
    for spellings @ [name, ..] in NAMES {
        let field = any_case(rng, depth);
        match rng.u8(..4) {
            0 => continue,
            1 if field.schema.get("anyOf").is_none() => _ = sloppy.insert(name.into(), Value::Null),
            _ => {
                required.extend(rng.bool().then_some(name));
                valid.insert(name.into(), field.valid);
                sloppy.insert(rng.choice(spellings).unwrap().into(), field.sloppy);
            }
        }
        properties.insert(name.into(), field.schema);
    }
    // With no property at all, the object would be free-form.
    properties.insert("unused".into(), json!({}));
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Case { schema, valid: valid.into(), sloppy: sloppy.into() }
}

/// `json` with its tabs and line breaks raw.
fn unescaped(json: &str) -> String {
    let parts = json.split(r"\\").map(|part| part.replace(r"\t", "\t").replace(r"\n", "\n"));
    parts.collect::<Vec<_>>().join(r"\\")
}

#[test]
fn no_spelling_gives_a_different_call() {
    for seed in 0..1000 {
        let rng = &mut Rng::with_seed(seed);
        let Case { schema, valid, mut sloppy } = object_case(rng, 2);
        assert_eq!(taken(&schema, "read", &valid.to_string()).as_ref(), Ok(&valid), "seed {seed}");

        let name = rng.choice(["read", "Read", "read_file", "functions.read"]).unwrap();
        let text = sloppy.to_string();
        for text in [unescaped(&text), Value::from(&*text).to_string(), text] {
            assert_eq!(taken(&schema, name, &text).as_ref(), Ok(&valid), "seed {seed}: {text}");
        }

        sloppy["dry_run"] = rng.bool().into();
        let error = taken(&schema, name, &sloppy.to_string()).unwrap_err();
        assert!(error.contains("no argument `dry_run`"), "seed {seed}: {error}");
    }
}
