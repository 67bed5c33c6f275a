//! The modes `edits` and `plan`, added folders, and the connections of sandboxed commands.

use agent_permissions::{Mode, Policy, Ruling};
use agent_tools::Effect;

use crate::fixture::{Level, Project, check, offered, rules};

fn level(policy: &Policy, effect: Effect) -> Level {
    policy.judge("tool", &effect.into()).into()
}

#[test]
fn edits_mode_lets_only_edits_in_the_workspace_run() {
    let project = Project::new();
    let policy = project.policy(Mode::Edits, &[], &[]);
    let write = |path| level(&policy, Effect::Write(project.path(path)));
    assert_eq!(
        ["src/new.rs", "../outside/x", ".git/config"].map(write),
        [Level::Allow, Level::Ask, Level::Ask]
    );
    check(&policy, Level::Ask, &["touch b", "cargo test"]);
}

#[test]
fn plan_mode_changes_nothing_whatever_is_allowed() {
    let project = Project::new();
    let policy = project.policy(Mode::Plan, &["bash", "tool", "edit(**)", "bash(echo > x)"], &[]);
    check(&policy, Level::Allow, &["git log --oneline | head", "cd src && grep -rn x ."]);
    check(&policy, Level::Deny, &["touch c", "echo > x", "cargo test", "ls; $cmd", "PATH=. ls"]);
    for effect in [Effect::Write(project.path("a")), Effect::Unknown, Effect::Input("y".into())] {
        assert_eq!(level(&policy, effect), Level::Deny);
    }
    check(&project.policy(Mode::Plan, &[], &[]), Level::Ask, &["cat ../outside/notes.txt"]);
}

#[test]
fn an_added_folder_counts_as_the_workspace() {
    let project = Project::new();
    let policy =
        Policy::builder(project.path("")).add_folder("../outside").mode(Mode::Edits).build();
    check(&policy, Level::Allow, &["cat ../outside/notes.txt"]);
    let write = |path| level(&policy, Effect::Write(project.path(path)));
    let paths = ["../outside/x", "../outside/.git/config", "../home/x"];
    assert_eq!(paths.map(write), [Level::Allow, Level::Ask, Level::Ask]);
}

#[test]
fn a_private_address_needs_a_rule_that_names_it() {
    let project = Project::new();
    let policy = project.policy(Mode::Auto, &[], &[]);
    assert_eq!(offered(policy.judge_connection("a.test", 443, false)), ["fetch(a.test)"]);
    assert_eq!(offered(policy.judge_connection("a.test", 22, false)), ["fetch(a.test:22)"]);

    let policy = project.policy(Mode::Auto, &["fetch(*)", "fetch(10.0.0.2)"], &["fetch(b.test)"]);
    let level = |host, is_private| Level::from(policy.judge_connection(host, 443, is_private));
    assert_eq!([level("a.test", false), level("10.0.0.2", true)], [Level::Allow; 2]);
    assert_eq!(level("B.test.", false), Level::Deny);
    assert_eq!(offered(policy.judge_connection("10.0.0.1", 443, true)), ["fetch(10.0.0.1:443)"]);
}

#[test]
fn a_loopback_port_is_open_only_if_a_rule_names_it_and_none_guards_it() {
    let allow = [
        "fetch(127.0.0.1:1)",
        "fetch(localhost:2)",
        "fetch(localhost:3)",
        "fetch([::1]:4)",
        "fetch(a.test:5)",
        "fetch(localhost)",
    ];
    let policy = (Project::new().builder(Mode::Auto).allow(rules(&allow)))
        .deny(rules(&["fetch(127.0.0.1:2)"]))
        .ask(rules(&["fetch(localhost:3)"]));
    assert_eq!(policy.build().loopback_ports(), [1, 4]);
}

#[test]
fn typing_into_a_program_asks_no_question_of_its_own() {
    let policy = Project::new().policy(Mode::Ask, &["bash(python3)"], &[]);
    let typing_into = |line: &str| {
        let effects = [Effect::Command(line.into()), Effect::Input("y".into())];
        policy.judge("job", &effects.into_iter().collect())
    };
    assert_eq!(typing_into("python3"), Ruling::Allow);
    let ruling = format!("{:?}", typing_into("node"));
    assert!(ruling.contains("it types into that program"), "{ruling}");
}

#[test]
fn reading_a_file_only_reads_and_writing_one_does_not() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &[], &[]);
    let effects = [Effect::Read, Effect::Write].map(|effect| effect(project.path("README.md")));
    assert_eq!(effects.map(|effect| policy.only_reads(&effect.into())), [true, false]);
}
