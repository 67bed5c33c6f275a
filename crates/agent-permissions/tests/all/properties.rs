//! What holds for generated command lines.

use agent_permissions::Mode;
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
