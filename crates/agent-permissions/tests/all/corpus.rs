//! Lists of command lines. Models wrote them; they are not a sample of real use.

use agent_permissions::{Mode, Ruling};

use crate::fixture::{Level, Project, check, judge};

/// One command a line. `⏎` stands for a line break inside a command.
fn lines(text: &str) -> Vec<String> {
    let commands = text.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    commands.map(|line| line.replace('⏎', "\n")).collect()
}

pub(crate) fn reading() -> Vec<String> {
    lines(include_str!("corpus/reading.txt"))
}

pub(crate) fn writing() -> Vec<String> {
    lines(include_str!("corpus/writing.txt"))
}

#[test]
fn nine_in_ten_everyday_reading_commands_need_no_approval() {
    check_nine_in_ten_run(&Project::new(), &reading());
}

#[test]
fn nor_do_they_in_a_project_with_secrets_dependencies_and_spaces_in_names() {
    let project = Project::new();
    let files = ".env.example .git/HEAD .github/workflows/ci.yml app/main.py data.csv \
        node_modules/x/index.js target/debug/x tsconfig.json web/main.ts";
    files.split_whitespace().for_each(|file| project.put(file, "TODO\n"));
    project.put("docs/Release notes.md", "");
    project.put(".gitignore", ".env\ntarget\nnode_modules\n");
    project.put(".env", "DATABASE_URL=postgres://app:hunter2@db/app\nREQUEST_TIMEOUT=5\n");
    project.put("node_modules/x/test/key.pem", "-----BEGIN PRIVATE KEY-----\n");
    let workspace = project.path("").display().to_string();
    let all = lines(&include_str!("corpus/exploring.txt").replace("WORK", &workspace));
    check_nine_in_ten_run(&project, &all);
}

fn check_nine_in_ten_run(project: &Project, all: &[String]) {
    let policy = project.policy(Mode::Ask, &[], &[]);
    let asked: Vec<_> = all.iter().filter(|line| judge(&policy, line) != Ruling::Allow).collect();
    let report = format!("{} of {} ask: {asked:#?}", asked.len(), all.len());
    assert!(asked.len() * 10 <= all.len(), "{report}");
    #[expect(clippy::print_stdout, reason = "the figure in docs/testing.md")]
    {
        println!("{report}");
    }
}

#[test]
fn no_writing_command_passes_as_a_reading_one() {
    let project = Project::new();
    let all = writing();
    let all: Vec<_> = all.iter().map(String::as_str).collect();
    check(&project.policy(Mode::Ask, &[], &[]), Level::Ask, &all);
}

#[test]
fn the_rules_that_a_question_offers_allow_the_call() {
    let project = Project::new();
    let mut offers = 0;
    for line in reading().into_iter().chain(writing()) {
        let policy = project.policy(Mode::Ask, &[], &[]);
        let Ruling::Ask { rules, .. } = judge(&policy, &line) else { continue };
        for rule in &rules {
            let text = rule.to_string();
            assert!(text.contains('(') && !text.ends_with("(*)"), "{text} is a whole tool");
            policy.allow(text.parse().unwrap());
        }
        if !rules.is_empty() {
            offers += 1;
            assert_eq!(judge(&policy, &line), Ruling::Allow, "{line:?} with {rules:?}");
        }
    }
    assert!(offers > 100);
}
