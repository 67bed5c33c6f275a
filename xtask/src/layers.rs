//! Tests of the workspace's shape: dependencies point only downward, and the core stays light.

use serde_json::Value;

use crate::cargo;

/// From the top down. A crate may depend on those of its own row and the rows below.
const LAYERS: [&[&str]; 9] = [
    &["agent-cli"],
    &["agent-terminal", "agent-acp"],
    &["agent-coder"],
    &["agent-config"],
    &["agent-service", "agent-session", "agent-store-postgres"],
    &["agent-loop"],
    &["agent-tools", "agent-builtins", "agent-permissions", "agent-mcp"],
    &["agent-providers"],
    &["agent-protocol"],
];
/// All of our crates that an embedder of the loop has to build.
const UNDER_THE_LOOP: [&str; 3] = ["agent-protocol", "agent-providers", "agent-tools"];

fn is_allowed(from: &str, to: &str) -> bool {
    let depth = |name: &str| {
        let row = LAYERS.iter().position(|row| row.contains(&name));
        row.unwrap_or_else(|| panic!("give {name} a place in LAYERS"))
    };
    depth(from) <= depth(to) && (from != "agent-loop" || UNDER_THE_LOOP.contains(&to))
}

fn output_of(arguments: &str) -> String {
    let output = cargo(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn our_name(package: &Value) -> Option<&str> {
    package["name"].as_str().filter(|name| name.starts_with("agent-"))
}

#[test]
fn dependencies_point_only_downward() {
    let metadata: Value =
        serde_json::from_str(&output_of("metadata --no-deps --format-version 1")).unwrap();
    let mut edges = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let needs = package["dependencies"].as_array().unwrap().iter().filter_map(our_name);
        edges.extend(needs.filter_map(|to| Some((our_name(package)?, to))));
    }
    assert!(edges.contains(&("agent-loop", "agent-tools")));
    edges.retain(|(from, to)| !is_allowed(from, to));
    assert_eq!(edges, [], "these depend upward");
}

#[test]
fn an_upward_or_heavy_dependency_is_caught() {
    assert!(!is_allowed("agent-tools", "agent-loop"));
    assert!(!is_allowed("agent-loop", "agent-builtins"));
}

/// Asserts that none of `heavy` is built for the package that the cargo arguments select.
fn assert_builds_without(selection: &str, heavy: &[&str]) {
    let tree = output_of(&format!("tree --offline {selection} --edges normal,build --prefix none"));
    let names: Vec<&str> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains(&"tokio"));
    for name in heavy {
        assert!(!names.contains(name), "{name} is in the build");
    }
}

#[test]
fn the_bare_loop_needs_no_http_terminal_database_or_c() {
    assert_builds_without(
        "--package agent-loop --no-default-features",
        &["reqwest", "hyper", "rustls", "crossterm", "tokio-postgres", "cc"],
    );
}

#[test]
fn the_postgres_store_needs_no_shell_parser_sandbox_or_file_walker() {
    assert_builds_without(
        "--package agent-store-postgres",
        &["tree-sitter", "landlock", "ignore", "agent-builtins"],
    );
}
