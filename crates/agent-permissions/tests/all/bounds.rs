//! Command lines that are too long, too deep or too wide to be judged.

use std::fs;

use agent_permissions::{Mode, Ruling};

use crate::fixture::Level::{self, Allow, Ask};
use crate::fixture::{Project, check, judge_sandboxed};

#[test]
fn lines_past_a_bound_ask_and_do_not_crash() {
    let project = Project::new();
    let lines = [
        format!("echo {}", "a".repeat(200_000)),
        format!("{}ls{}", "echo $(".repeat(5000), ")".repeat(5000)),
        format!("{}ls", "env ".repeat(20_000)),
        format!("{}ls", "ls && ".repeat(10_000)),
        format!("{}ls{}", "for a in 1 2 3 4 5 6 7 8; do ".repeat(12), "; done".repeat(12)),
    ];
    let lines: Vec<_> = lines.iter().map(String::as_str).collect();
    check(&project.policy(Mode::Bypass, &[], &["bash(rm *)"]), Ask, &lines);
    let odd = ["(".repeat(60_000), "cat <<E ".repeat(2000), format!("cat {}", "{a,b}".repeat(50))];
    let odd: Vec<_> =
        odd.iter().map(String::as_str).chain(["cat {\u{10ffff}..1}", "ls\0"]).collect();
    check(&project.policy(Mode::Ask, &[], &[]), Ask, &odd);
}

#[test]
fn a_line_past_a_bound_runs_only_if_exactly_it_was_approved() {
    let project = Project::new();
    let line = format!("{}ls", "env ".repeat(200));
    let policy = project.policy(Mode::Ask, &[&format!("bash({line})"), "bash(env *)"], &[]);
    check(&policy, Allow, &[&line]);
    check(&policy, Ask, &[&format!("env {line}")]);
}

#[test]
fn a_line_that_reaches_too_many_files_to_check_asks() {
    let project = Project::new();
    (0..1000).for_each(|name| fs::create_dir_all(project.path(&format!("many/{name}"))).unwrap());
    let policy = project.policy(Mode::Auto, &[], &["read(docs/**)", "edit(docs/**)"]);
    for command in ["grep -r x", "rm -r"] {
        let judge =
            |times| judge_sandboxed(&policy, &(command.to_owned() + &" many".repeat(times)));
        assert_eq!(judge(2), Ruling::Allow);
        let ruling = judge(201);
        assert!(format!("{ruling:?}").contains("too many files"), "{ruling:?}");
        assert_eq!(Level::from(ruling), Ask);
    }
}

#[test]
fn a_long_line_that_is_not_deep_is_within_the_bounds() {
    let project = Project::new();
    check(&project.policy(Mode::Ask, &[], &[]), Allow, &[&"ls; ".repeat(300)]);
}

#[test]
fn a_glob_with_too_many_matches_to_check_asks() {
    let project = Project::new();
    (0..2001).for_each(|name| project.put(&format!("many/{name}"), ""));
    let policy = project.policy(Mode::Ask, &[], &[]);
    check(&policy, Allow, &["cat many/1*"]);
    check(&policy, Ask, &["cat many/*"]);
}
