//! Runs each walkthrough as a reader would, and checks what it shows.
#![allow(clippy::unwrap_used)]

use std::process::Command;

/// `cargo test` builds the examples, beside the folder that holds this test.
fn check(example: &str, expected_in_order: &[&str]) {
    let test = std::env::current_exe().unwrap();
    let binary = test.ancestors().nth(2).unwrap().join("examples").join(example);
    let output = Command::new(&binary).env_clear().output();
    let output =
        output.unwrap_or_else(|error| panic!("{error}: run `cargo build --examples` first"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap();
    let mut rest = printed.as_str();
    for expected in expected_in_order {
        rest =
            rest.split_once(expected).unwrap_or_else(|| panic!("no {expected:?} in:\n{printed}")).1;
    }
}

#[test]
fn embed() {
    check("embed", &["4°C and raining in Oslo"]);
}

#[test]
fn the_readme_shows_the_embed_example_as_it_is() {
    let code = include_str!("../embed.rs").split_once("\n\n").unwrap().1;
    assert!(include_str!("../../README.md").contains(code));
}

#[test]
fn coder() {
    check("coder", &[r#"turn: "Buy milk.\nBuy bread.\n""#, r#"undo: "Buy milk.\n""#]);
}

#[test]
fn l4_provider() {
    check("l4_provider", &["delta:", "Ada", "done: Complete"]);
}

#[test]
fn l3_tools() {
    check(
        "l3_tools",
        &[
            "divisor",
            "Ok: 42",
            "Error: cannot divide",
            "Invalid arguments: dividend",
            "no tool named `multiply`",
        ],
    );
}

#[test]
fn l2_loop() {
    check(
        "l2_loop",
        &[
            "Completed: It is 14:05 in Oslo, and raining in Oslo.",
            "I was told: There is no tool",
            "city 3",
            "MaxRounds",
        ],
    );
}

#[test]
fn l2_control() {
    check(
        "l2_control",
        &[
            "abort: Aborted",
            "Interrupted",
            "half-way",
            "re-entry:",
            "steered: I heard: Use Celsius.",
            "subscriber: User",
        ],
    );
}

#[test]
fn l1_session() {
    check(
        "l1_session",
        &[
            "Earlier you said: \"The code word is pineapple.",
            "/clear",
            "(0 messages)",
            "Nothing in this conversation",
        ],
    );
}

#[test]
fn session_tree() {
    check(
        "session_tree",
        &["new branch:", "Lima", "old branch:", "Oslo", "turn 3 follows 1", "turn 5 follows 2"],
    );
}
