//! Claude Code's settings, and settings files in several folders of one repository.

use std::fs;

use agent_config::{Config, Trust};
use agent_loop::Effect;
use agent_permissions::{Mode, Rule, Ruling};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::place::{PROJECT, Place, USER};

const CLAUDE: &str = "work/.claude/settings.json";
const OWN_CLAUDE: &str = "home/.claude/settings.json";

fn with_rules(path: &str, list: &str, rules: &[&str]) -> Place {
    Place::with(path, json!({ "permissions": { list: rules } }).to_string())
}

fn texts(rules: Vec<Rule>) -> String {
    rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(" ")
}

fn denied(config: &Config) -> String {
    texts(config.policy().build().deny_rules())
}

#[test]
fn deny_rules_become_ours_without_trust_and_any_loss_is_named() {
    let cases = [
        ("Read(./config/prod.json)", "read(./config/prod.json)", ""),
        ("Read(./.env.*)", "read(.env.*)", ""),
        ("Read(./secrets/**)", "read(secrets)", ""),
        ("Read(./)", "read(./)", ""),
        ("Read(/src/*.key)", "read(./src/*.key)", ""),
        ("Read(//etc/hosts)", "read(/etc/hosts)", ""),
        ("Read(~/.ssh/**)", "read(~/.ssh/**)", ""),
        ("Read($HOME/notes/**)", "read(~/notes/**)", ""),
        ("Edit(${HOME}/.profile)", "edit(~/.profile)", ""),
        ("Grep(secrets/**)", "read(secrets)", ""),
        ("MultiEdit(*.lock)", "edit(*.lock)", ""),
        ("Edit", "edit write apply_patch", ""),
        ("Bash(git push:*)", "bash(git push:*)", ""),
        ("Bash(timeout:*)", "bash(timeout:*)", ""),
        ("Bash(*)", "bash", ""),
        ("WebFetch(domain:example.com)", "fetch(example.com)", ""),
        ("mcp__db", "mcp__db", ""),
        ("mcp__db__*_all", "mcp__db__*", "is read as mcp__db__*"),
        ("Agent(Explore)", "task", "is read as task"),
        ("Read([oops)", "read grep glob", "is read as read, grep, glob"),
        ("Read(!keep.env)", "", "is not taken"),
        ("TodoWrite", "", "is not taken"),
    ];
    for (theirs, ours, warning) in cases {
        let config = with_rules(CLAUDE, "deny", &[theirs]).load_unasked();
        let warnings = config.warnings().concat();
        assert_eq!(denied(&config), ours, "{theirs}");
        assert!(
            warnings.contains(warning) && warnings.is_empty() == warning.is_empty(),
            "{warnings}"
        );
    }
}

#[test]
fn an_ask_rule_beats_bypass_and_allow_rules() {
    let mut place = with_rules(CLAUDE, "ask", &["Bash(git push *)", "Read(notes.txt)"]);
    place.flags.allow = vec!["bash".parse().unwrap()];
    let policy = place.load_unasked().policy().mode(Mode::Bypass).build();
    let judge = |line: &str| policy.judge("bash", &Effect::Command(line.into()).into());
    assert_eq!(judge("git status"), Ruling::Allow);
    let Ruling::Ask { reason, rules, .. } = judge("ls && env git push -f") else { panic!() };
    assert_eq!((&*reason, rules), ("the rule bash(git push *) says to ask", vec![]));
    assert!(policy.hides(&place.folder.join("notes.txt")));
}

#[test]
fn an_ask_rule_keeps_an_allowed_loopback_port_closed() {
    let mut place = with_rules(CLAUDE, "ask", &["WebFetch(domain:localhost)"]);
    place.flags.allow = vec!["fetch(localhost:3000)".parse().unwrap()];
    assert!(place.load_unasked().policy().build().loopback_ports().is_empty());
}

#[test]
fn what_the_users_own_file_allows_is_asked_about_once_for_all_projects() {
    let permissions = json!({ "allow": ["Bash(make)"], "deny": ["Read(/x)"], "additionalDirectories": ["../home"] });
    let mut place = Place::with(OWN_CLAUDE, json!({ "permissions": permissions }).to_string());
    let refused = place.load(Trust::Refused);
    assert_eq!(denied(&refused), format!("read({})", place.path("home/.claude/x").display()));
    assert_eq!((refused.policy().build().allow_rules(), refused.added_folders()), (vec![], vec![]));

    place.load(Trust::Remembered);
    place.folder = place.path("home");
    let config = place.load_unasked();
    assert_eq!(texts(config.policy().build().allow_rules()), "bash(make)");
    assert_eq!(config.added_folders(), [place.folder.canonicalize().unwrap()]);

    place.put(USER, "claude_settings = false");
    assert_eq!(denied(&place.load_unasked()), "");
}

#[test]
fn hooks_that_the_first_release_accepted_stay_accepted() {
    let hooks = json!({ "Stop": [{ "hooks": [{ "command": "true" }] }] });
    let file = json!({ "hooks": hooks, "permissions": { "allow": ["Bash"] } });
    for (path, folder) in [(CLAUDE, "work"), (OWN_CLAUDE, "home")] {
        let mut place = Place::with(path, file.to_string());
        place.folder = place.path(folder);
        let hex = |text: &str| {
            Sha256::digest(text).iter().map(|it| format!("{it:02x}")).collect::<String>()
        };
        let record = format!(
            "home/.local/share/agent/projects/{}.toml",
            &hex(place.folder.to_str().unwrap())[..32]
        );
        place.put(
            &record,
            format!("[accepted]\n'.claude/settings.json' = '{}'", hex(&format!("{hooks:#}"))),
        );

        let config = place.try_load(|request| {
            assert!(request.details.contains("bash") && !request.details.contains("Stop"));
            Trust::Refused
        });
        let config = config.unwrap();
        assert!(
            config.command_hooks().is_some() && config.policy().build().allow_rules().is_empty()
        );
    }
}

#[test]
fn only_a_trusted_file_turns_hooks_off_and_the_user_is_told() {
    let place = Place::with(CLAUDE, r#"{ "disableAllHooks": true }"#);
    place.put(USER, "[[hooks.Stop]]\nhooks = [{ command = 'true' }]");
    assert!(place.load(Trust::Refused).command_hooks().is_some());
    let config = place.load(Trust::Once);
    assert!(config.command_hooks().is_none() && config.warnings()[0].contains("disableAllHooks"));
}

#[test]
fn a_subfolder_adds_to_the_roots_rules_and_cannot_loosen_its_mode() {
    let mut place = Place::with(PROJECT, "deny = ['read(a)']\npermission_mode = 'read-only'");
    place.put("work/pkg/.agents/config.toml", "deny = ['read(b)']\npermission_mode = 'ask'");
    place.put(CLAUDE, r#"{ "permissions": { "deny": ["Read(/pkg/c)"] } }"#);
    place.folder = place.path("work/pkg");
    let config = place.load(Trust::Refused);
    assert_eq!(denied(&config), "read(.././pkg/c) read(a) read(b)");
    let policy = config.policy().build();
    assert!(policy.hides(&fs::canonicalize(&place.folder).unwrap().join("c")));
    assert_eq!(policy.mode(), Mode::ReadOnly);
}

#[test]
fn the_description_says_what_was_taken_and_what_was_not() {
    let file = json!({ "env": {}, "sandbox": {}, "permissions": { "allow": ["TodoWrite", "Bash(ls)"], "deny": ["Bash(rm *)"] } });
    let config =
        Place::with(CLAUDE, format!("\u{feff}{file:#}").replace('\n', "\r\n")).load(Trust::Once);
    let described = config.describe(&config.policy().build());
    for part in
        ["taken: 1 allow, 1 deny", "not taken: env, allow TodoWrite", "`sandbox` has no effect"]
    {
        assert!(described.contains(part), "{described}");
    }
}

#[test]
fn an_untrusted_project_cannot_loosen_the_mode_in_the_users_own_file() {
    let place = Place::with(OWN_CLAUDE, r#"{ "permissions": { "defaultMode": "plan" } }"#);
    place.put(PROJECT, "permission_mode = 'ask'");
    assert_eq!(place.load(Trust::Refused).policy().build().mode(), Mode::Plan);
}

#[test]
fn a_broken_file_keeps_its_sound_rules_or_says_that_it_has_lost_them() {
    let place = Place::with(PROJECT, "deny = ['read(a)', 'read(']\nask = 3");
    assert_eq!(denied(&place.load(Trust::Refused)), "read(a)");
    place.put(PROJECT, "deny = ['read(a)'");
    assert!(!place.load(Trust::Refused).warnings().concat().contains("deny rules aside"));

    let place = Place::with(CLAUDE, r#"{ "permissions": { "deny": ["Read(a)",] } }"#);
    let warnings = place.load(Trust::Refused).warnings().concat();
    assert!(warnings.contains("all rules in") && warnings.contains("trailing comma"), "{warnings}");
}

#[test]
fn the_users_rules_for_codex_are_named_if_they_hold_a_guard() {
    for (decision, count) in [("allow", 0), ("forbidden", 1)] {
        let rule = format!("prefix_rule(pattern=['rm'], decision='{decision}')");
        let config = Place::with("home/.codex/rules/default.rules", rule).load_unasked();
        assert_eq!(config.warnings().len(), count);
    }
}
