//! Rulings on command lines. An input is a command line, which is judged and never run.
#![no_main]

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use agent_permissions::{Mode, Policy, Rule, Ruling};
use agent_tools::Effect;

static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = agent_fuzz::scratch_folder();
    fs::create_dir(folder.join("src")).unwrap();
    for file in [".env", "README.md", "src/main.rs"] {
        fs::write(folder.join(file), "").unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(|line: &str| {
    let ruling = judge(Mode::Ask, &[], &[], line);
    let is_allowed = ruling == Ruling::Allow;
    assert!(is_allowed || judge(Mode::ReadOnly, &[], &[], line) != Ruling::Allow);
    assert!(!is_allowed || judge(Mode::Bypass, &[], &[], line) == Ruling::Allow);

    // The shell runs a first line before it reads the next, so nothing that follows can hide it.
    let after_a_write = format!("touch new\n{line}");
    assert_ne!(judge(Mode::Ask, &[], &[], &after_a_write), Ruling::Allow);
    let after_a_denied_one = format!("rm old\n{line}");
    let denied = judge(Mode::Bypass, &[], &["bash(rm *)".parse().unwrap()], &after_a_denied_one);
    assert!(matches!(denied, Ruling::Deny { .. }), "{denied:?}");

    // What "always allow" would save must be readable, and must spare the user the question.
    if let Ruling::Ask { rules, .. } = ruling
        && !rules.is_empty()
    {
        let saved: Vec<Rule> = rules.iter().map(|rule| rule.to_string().parse().unwrap()).collect();
        assert_eq!(judge(Mode::Ask, &saved, &[], line), Ruling::Allow, "{saved:?}");
    }
});

fn judge(mode: Mode, allow: &[Rule], deny: &[Rule], line: &str) -> Ruling {
    let policy = Policy::builder(&*WORKSPACE).home(WORKSPACE.join("home")).mode(mode);
    let policy = policy.allow(allow.to_vec()).deny(deny.to_vec()).build();
    policy.judge("bash", &Effect::Command(line.into()).into())
}
