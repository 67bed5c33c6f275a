//! A developer's whole job in `auto` mode: run the tests, find the bug, mend it, run them again.

use std::{env, fs};

use agent_builtins::Shell;
use serde_json::json;

use crate::stage::{Stage, call};

const LIBRARY: &str = "pub fn add(a: u32, b: u32) -> u32 { a * b }
#[test] fn adds() { assert_eq!(add(2, 3), 5); }
";

#[test]
fn a_failing_test_in_a_real_crate_is_fixed_with_no_question() {
    let mut stage = Stage::new();
    // The stage has a home of its own, where cargo would find no toolchain.
    let rustup = env::home_dir().unwrap().join(".rustup").display().to_string();
    stage.variables.push(("RUSTUP_HOME", rustup));
    for name in ["PATH", "RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        stage.variables.extend(env::var(name).map(|value| (name, value)));
    }
    stage.put("work/Cargo.toml", "[package]\nname = 'tiny'\nedition = '2024'\n[workspace]\n");
    stage.put("work/src/lib.rs", LIBRARY);
    stage.put("work/.env", "TOKEN=hunter2\n");
    stage.script([
        call("bash", &json!({"command": "cargo test --lib 2>&1 | tail -20"})),
        call("bash", &json!({"command": "grep -rnI 'fn add' ."})),
        call("edit", &json!({"path": "src/lib.rs", "old_string": "a * b", "new_string": "a + b"})),
        call("bash", &json!({"command": "cargo test --lib"})),
    ]);

    let ran = stage.run(&["--permission-mode", "auto", "Fix the failing test"]);

    if let Err(why) = Shell::check_sandbox() {
        ran.ends(4, "the sandbox is not available");
        return test_support::skip(why);
    }
    // Nobody can be asked, so a single question would have made the status 4.
    ran.ok();
    for result in ["test adds ... FAILED", "./src/lib.rs:1:", "test adds ... ok"] {
        assert!(stage.was_sent(result), "no {result:?} in {}", stage.sent());
    }
    let mended = fs::read_to_string(stage.path("work/src/lib.rs")).unwrap();
    assert_eq!(mended, LIBRARY.replace('*', "+"));
}
