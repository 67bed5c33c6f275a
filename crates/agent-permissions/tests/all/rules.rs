//! The text of modes and rules, and rules for hosts and whole tools.

use agent_permissions::{Mode, Rule};
use agent_tools::{Effect, Effects};

use crate::fixture::Level::{self, Allow, Ask, Deny};
use crate::fixture::{Project, check, check_with, offered};

#[test]
fn modes_and_rules_survive_text_and_json() {
    for mode in Mode::ALL {
        assert_eq!(mode.to_string().parse(), Ok(*mode));
        assert_eq!(serde_json::to_value(mode).unwrap(), mode.as_str());
    }
    for text in
        ["bash(echo $(date) *)", "read(.env)", "edit(src/**)", "fetch([::1]:80)", "mcp__a__*"]
    {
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
    check_with(judge, Deny, &["mcp__a__list"]);
    for effects in [Effects::none(), Effect::Internal.into(), Effect::Delegate.into()] {
        let levels = ["job", "task"].map(|tool| Level::from(policy.judge(tool, &effects)));
        assert_eq!(levels, [Allow, Deny]);
    }
}
