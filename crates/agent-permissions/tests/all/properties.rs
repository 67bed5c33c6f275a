//! What holds for generated command lines.

use agent_permissions::{Mode, Ruling};
use agent_tools::Effect;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::corpus;
use crate::fixture::{Level, Project, judge, judge_sandboxed};

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(4);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

/// Commands that are whole, so that they cannot comment out or quote their neighbours.
fn command() -> impl Strategy<Value = String> {
    let mut all = [corpus::reading(), corpus::writing()].concat();
    all.retain(|line| {
        !line.contains(['#', '\n']) && !line.ends_with("unclosed") && !line.ends_with("then")
    });
    let special =
        ["rm -r docs", "cat .env", "cat private.txt", "cd src", "cd ..", "cat ../README.md"];
    prop_oneof![3 => select(all), 1 => select(special.map(String::from).to_vec())]
}

/// Ways to add a part `B` to a line `A`.
const ADDITIONS: &[&str] = &[
    "A; B",
    "B; A",
    "A && B",
    "B && A",
    "A || B",
    "A | B",
    "A & B",
    "A\nB",
    "B\nA",
    "(A); B",
    "{ A; } > out",
    "{ A; } 2>/dev/null",
    "echo $( A ); B",
    "B; cat <( A )",
    "if B; then A; fi",
    "for i in 1 2; do A; B; done",
];

#[test]
fn adding_a_part_never_makes_a_ruling_more_lenient() {
    let project = Project::new();
    project.put(".env", "");
    project.put("private.txt", "");
    let (allow, deny) = (["bash(touch *)", "edit(x)"], ["bash(rm *)", "read(private.txt)"]);
    let policies = Mode::ALL.iter().map(|mode| project.policy(*mode, &allow, &deny));
    let cases = (select(policies.collect::<Vec<_>>()), command(), command(), select(ADDITIONS));
    let outcome = runner(2000).run(&cases, |(policy, line, part, addition)| {
        let fill = |c| match c {
            'A' => line.clone(),
            'B' => part.clone(),
            _ => c.to_string(),
        };
        let longer: String = addition.chars().map(fill).collect();
        // A `cd` in front is not a further part, but gives the paths after it another meaning.
        prop_assume!(!(part.starts_with("cd ") && addition == "B && A"));
        let level = |line| Level::from(judge_sandboxed(&policy, line));
        prop_assert!(level(&longer) >= level(&line), "{longer:?} in {}", policy.mode());
        Ok(())
    });
    outcome.map_err(|error| error.to_string().lines().next().map(String::from)).unwrap();
}

#[test]
fn no_jumble_of_syntax_before_a_new_line_hides_it_or_panics() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &[], &[]);
    // Nothing here can open a quote or a here-document, or continue the line.
    let pieces = [
        "ls", "echo", "cat", " ", " ", ";", "&", "|", "(", ")", "{", "}", "[", "]", "$", "#", "=",
        "*", "~", ",", "é", "界", "'a'", "\"$a\"", "\\a", "\\ ", ">&2", "!", "-", "\t", "\r", "\n",
        "``",
    ];
    let jumble = proptest::collection::vec(select(pieces.to_vec()), 0..8);
    let outcome = runner(3000).run(&jumble, |pieces| {
        let line = format!("echo {}\ntouch x", pieces.concat());
        prop_assert_eq!(Level::from(judge(&policy, &line)), Level::Ask, "{:?}", line);
        Ok(())
    });
    outcome.unwrap();
}

/// Ways to run a command `@` that may change which rule allows it.
const SETTINGS: &[&str] = &[
    "@",
    "PYTHONPATH=src @",
    "X='a b' Y=* @",
    "X=$PWD/src @",
    "X=~/src:* @",
    "X=$(date) @",
    "NO_COLOR=1 X=1 @",
    "env X=1 @",
    "env -u X @",
    "X=1 timeout 5 @",
    "timeout 5 env X=1 @",
    "export X=1; @",
    "X=1; @",
    "cd src && X=1 @",
    "./env @",
    "X=1 @ 2>&1 | tail -5",
    "X=1 @ > ../outside/log",
    "X=1 @ .env",
];

#[test]
fn the_rules_that_a_question_offers_allow_that_very_command() {
    let project = Project::new();
    project.put(".env", "");
    let modes = select(vec![Mode::Ask, Mode::Edits, Mode::Auto]);
    let denied = select(vec![&[][..], &["bash(git push *)", "read(docs/private)"]]);
    let command = prop_oneof![3 => command(), 1 => Just("pytest -q".to_owned())];
    let folder = select(vec![None, None, Some("src"), Some("../outside")]);
    let cases = (modes, denied, select(SETTINGS), command, folder);
    let outcome = runner(1000).run(&cases, |(mode, denied, setting, command, folder)| {
        let line = setting.replace('@', &command);
        let folder = folder.map(|it| Effect::WorkingFolder(project.path(it)));
        let effects = [Effect::Command(line.clone())].into_iter().chain(folder).collect();
        let policy = project.policy(mode, &["bash(pytest *)"], denied);
        let Ruling::Ask { rules, .. } = policy.judge("bash", &effects) else { return Ok(()) };
        rules.iter().for_each(|rule| policy.allow(rule.to_string().parse().unwrap()));
        let after = policy.judge("bash", &effects);
        prop_assert!(rules.is_empty() || after == Ruling::Allow, "{line:?} {rules:?} {after:?}");
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_command_only_reads_if_no_part_of_it_changes_anything() {
    let project = Project::new();
    let policy = project.policy(Mode::Bypass, &[], &[]);
    let only_reads = |line: &str| policy.only_reads(&Effect::Command(line.into()).into());
    let asking = project.policy(Mode::Ask, &[], &[]);
    for line in corpus::reading() {
        assert_eq!(only_reads(&line), judge(&asking, &line) == Ruling::Allow, "{line}");
    }
    assert!(only_reads("ls / 2>/dev/null | head"));
    for line in ["ls > out", "ls; touch x", "sort -o out a", "find . -delete", "$X", "X=1 ls"] {
        assert!(!only_reads(line), "{line}");
    }
}
