//! Permission rules. An input is a rule, a line break, and a command, a path or a URL to judge.
#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;

use agent_permissions::{Mode, Policy, Rule, Ruling};
use agent_tools::{Effect, Effects};

static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(agent_fuzz::scratch_folder);

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (rule, subject) = input.split_once('\n').unwrap_or((input, ""));
    let Ok(rule) = rule.parse::<Rule>() else { return };
    assert_eq!(rule.to_string().parse(), Ok(rule.clone()), "a saved rule reads back the same");

    let policy = || Policy::builder(&*WORKSPACE).home(WORKSPACE.join("home")).mode(Mode::Ask);
    let without = policy().build();
    let allowing = policy().allow([rule.clone()]).build();
    let denying = policy().deny([rule.clone()]).build();
    let both = policy().allow([rule.clone()]).deny([rule]).build();

    let path = WORKSPACE.join(subject);
    for (tool, effect) in [
        ("bash", Effect::Command(subject.into())),
        ("read", Effect::Read(path.clone())),
        ("edit", Effect::Write(path)),
        ("fetch", Effect::Network(subject.into())),
        (subject, Effect::Unknown),
    ] {
        let effects = Effects::from(effect);
        let strictness = |policy: &Policy| match policy.judge(tool, &effects) {
            Ruling::Allow => 0,
            Ruling::Ask { .. } => 1,
            _ => 2,
        };
        let (plain, allowed, denied) =
            (strictness(&without), strictness(&allowing), strictness(&denying));
        assert!(allowed <= plain && plain <= denied, "a rule works one way: {effects:?}");
        assert!(denied < 2 || strictness(&both) == 2, "deny wins: {effects:?}");
    }
});
