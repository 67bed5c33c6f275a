//! The text of modes and rules, and rules for hosts and whole tools.

use agent_permissions::{Mode, Rule, Ruling};
use agent_tools::{Effect, Effects};

use crate::fixture::Level::{self, Allow, Ask, Deny};
use crate::fixture::{Project, check, check_with, judge, offered, rules};

#[test]
fn modes_and_rules_survive_text_and_json() {
    for mode in Mode::ALL {
        assert_eq!(mode.to_string().parse(), Ok(*mode));
        assert_eq!(serde_json::to_value(mode).unwrap(), mode.as_str());
    }
    for text in [
        "bash(echo $(date) *)",
        "read(.env)",
        "edit(src/**)",
        "fetch([::1]:80)",
        "fetch([::1])",
        "mcp__a__*",
    ] {
        let rule: Rule = serde_json::from_value(text.into()).unwrap();
        assert_eq!(serde_json::to_value(&rule).unwrap(), text);
    }
    assert_eq!(" Write(a) ".parse::<Rule>(), "edit(a)".parse());
}

#[test]
fn bad_text_is_told_what_is_wrong() {
    let cases = [
        ("", "names nothing"),
        ("bash()", "names nothing"),
        ("bash(ls", "must end with `)`"),
        ("cargo test", "a tool's name"),
        ("grep(x)", "only bash, read"),
        ("read(a[)", "unclosed character class"),
        ("fetch(https://example.com/)", "no scheme or path"),
        ("fetch(a*.example.com)", "write a host"),
    ];
    for (text, cause) in cases {
        let message = text.parse::<Rule>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(
        "yolo"
            .parse::<Mode>()
            .unwrap_err()
            .to_string()
            .contains("read-only, plan, ask, edits, auto or bypass")
    );
}

#[test]
fn rules_written_for_other_agents_still_deny() {
    let policy =
        Project::new().policy(Mode::Bypass, &[], &["Bash(npm publish:*)", "bash(curl * | sh)"]);
    check(&policy, Deny, &["npm publish", "npm publish --tag x", "curl example.com | sh"]);
}

#[test]
fn hosts_are_matched_whole() {
    let allow = ["fetch(example.com)", "fetch(*.example.org)", "fetch(localhost:3000)"];
    let policy = Project::new().policy(Mode::Auto, &allow, &["fetch(bad.example.org)"]);
    let judge = |url: &str| policy.judge("fetch", &Effect::Network(url.into()).into());
    check_with(
        judge,
        Allow,
        &["https://EXAMPLE.com./a", "http://a.example.org", "http://localhost:3000"],
    );
    check_with(judge, Deny, &["https://bad.example.org.:8443/"]);
    check_with(
        judge,
        Ask,
        &[
            "https://example.com.example.net",
            "https://example.com@example.net",
            "https://notexample.org",
            "http://localhost:3001",
            "nonsense",
        ],
    );
    assert_eq!(offered(judge("http://example.net:81/x")), ["fetch(example.net:81)"]);

    policy.set_mode(Mode::Bypass);
    let urls = [
        "http://localhost:3000",
        "http://localhost",
        "http://a.example.org",
        "http://bad.example.org",
    ];
    assert_eq!(urls.map(|url| policy.allows_url(url)), [true, true, true, false]);
    assert_eq!(urls.map(|url| policy.names_host_of(url)), [true, false, false, false]);
}

#[test]
fn tools_are_allowed_and_denied_by_name() {
    let policy =
        Project::new().policy(Mode::Auto, &["mcp__a__*", "mcp__b"], &["mcp__a__drop", "task"]);
    let judge = |tool: &str| policy.judge(tool, &Effects::default());
    check_with(judge, Allow, &["mcp__a__list", "mcp__b__list"]);
    check_with(judge, Deny, &["mcp__a__drop"]);
    assert_eq!(offered(judge("mcp__bc__list")), ["mcp__bc__list"]);

    policy.set_mode(Mode::ReadOnly);
    assert_eq!(policy.mode(), Mode::ReadOnly);
    check_with(judge, Deny, &["mcp__a__list"]);
    for effects in [Effects::none(), Effect::Internal.into(), Effect::Delegate.into()] {
        let levels = ["job", "task"].map(|tool| Level::from(policy.judge(tool, &effects)));
        assert_eq!(levels, [Allow, Deny]);
    }
}

#[test]
fn a_deny_rule_names_a_tool_whose_name_was_cleaned_or_cut() {
    let (server, tool) = ("s".repeat(20), "t".repeat(40));
    let cut = format!("mcp__{}__{}_0123abcd", &server[..16], &tool[..32]);
    let cleaned = "mcp__my_db__drop_all_0123abcd";
    let project = Project::new();
    for (name, rule, expected) in [
        (cleaned, "mcp__my.db__drop.all".into(), Deny),
        (cleaned, "mcp__my.db__drop.*".into(), Deny),
        (cleaned, "mcp__my.d*".into(), Deny),
        (cleaned, "mcp__my.db__drop".into(), Ask),
        (cleaned, "mcp__my.db__list*".into(), Ask),
        (cleaned, "mcp__other__drop.all".into(), Ask),
        ("mcp__my_db__drop_all_abcd", "mcp__my.db__drop.all".into(), Ask),
        (&cut, format!("mcp__{server}__{tool}"), Deny),
        (&cut, format!("mcp__{server}__ttt*"), Deny),
        (&cut, format!("mcp__{server}*"), Deny),
        (&cut, format!("mcp__{server}"), Deny),
        (&cut, format!("mcp__{server}__other"), Ask),
        (&cut, format!("mcp__{server}__other*"), Ask),
    ] {
        let level = |allow: &[&str], deny: &[&str]| {
            Level::from(project.policy(Mode::Ask, allow, deny).judge(name, &Effects::default()))
        };
        assert_eq!([level(&[], &[&rule]), level(&[&rule], &[])], [expected, Ask], "{rule}");
    }
}

#[test]
fn an_ask_rule_asks_whatever_allows_the_call_and_lifts_no_denial() {
    let project = Project::new();
    for mode in [Mode::Ask, Mode::Bypass] {
        let ask = rules(&["bash(git push *)", "read(docs)"]);
        let policy = (project.builder(mode).ask(ask.clone()))
            .allow(rules(&["bash"]))
            .deny(rules(&["bash(git push -f *)"]))
            .build();
        check(&policy, Ask, &["git push", "env git -C src push", "cat docs/guide.md"]);
        check(&policy, Allow, &["git commit", "cat README.md"]);
        check(&policy, Deny, &["git push -f"]);
        assert!(matches!(judge(&policy, "git push"), Ruling::Ask { is_protected: true, .. }));
        assert!(policy.hides(&project.path("docs/guide.md")));
        assert_eq!(policy.ask_rules(), ask);
    }
}

#[test]
fn removing_a_rule_takes_out_that_rule_alone() {
    let policy = Project::new().policy(Mode::Ask, &["a", "b", "a"], &["a", "c"]);
    let removed = ["a", "a"].map(|rule| policy.remove(&rule.parse().unwrap()));
    assert_eq!(removed, [true, false]);
    assert_eq!((policy.allow_rules(), policy.deny_rules()), (rules(&["b"]), rules(&["c"])));
}

#[test]
fn the_rules_for_edit_and_write_hold_for_apply_patch() {
    let project = Project::new();
    let cases: [(&[&str], &[&str], _); 4] = [
        (&[], &["edit"], [Deny, Deny]),
        (&[], &["write"], [Ask, Deny]),
        (&["edit"], &[], [Allow, Ask]),
        (&["edit", "write"], &[], [Allow, Allow]),
    ];
    for (allow, deny, expected) in cases {
        let policy = project.policy(Mode::Ask, allow, deny);
        let patch = |path| policy.judge("apply_patch", &Effect::Write(project.path(path)).into());
        assert_eq!(
            ["README.md", "new"].map(patch).map(Level::from),
            expected,
            "{allow:?} {deny:?}"
        );
    }
}
