//! Reads and writes by tools.

use agent_permissions::{Mode, Policy};
use agent_tools::Effect;

use crate::fixture::Level::{self, Allow, Ask, Deny};
use crate::fixture::{Project, check, check_with, offered, rules};

#[track_caller]
fn reads(project: &Project, policy: &Policy, expected: Level, paths: &[&str]) {
    let judge = |path: &str| policy.judge("read", &Effect::Read(project.path(path)).into());
    check_with(judge, expected, paths);
}

#[track_caller]
fn writes(project: &Project, policy: &Policy, expected: Level, paths: &[&str]) {
    let effects = |path| [Effect::Write(project.path(path)), Effect::Read(project.path(path))];
    for path in paths {
        check_with(
            |_| policy.judge("edit", &effects(path).into_iter().collect()),
            expected,
            &[path],
        );
    }
}

#[test]
fn each_mode_allows_what_it_says() {
    let project = Project::new();
    let table = [
        (Mode::ReadOnly, [Deny, Ask, Deny, Deny, Deny]),
        (Mode::Ask, [Ask, Ask, Ask, Ask, Ask]),
        (Mode::Auto, [Ask, Ask, Allow, Ask, Ask]),
        (Mode::Bypass, [Allow, Allow, Allow, Allow, Allow]),
    ];
    for (mode, [read_outside, read_secret, write, write_outside, write_protected]) in table {
        let policy = project.policy(mode, &[], &["read(unrelated)"]);
        reads(&project, &policy, Allow, &["src/main.rs", "", "../home/agent/output/1.txt"]);
        reads(&project, &policy, read_outside, &["../outside/notes.txt", "../work2/x"]);
        reads(&project, &policy, read_secret, &[".env", "a/.env.local", "tls/server.KEY"]);
        writes(&project, &policy, write, &["src/main.rs", "new/folder/file", ".gitignore"]);
        writes(&project, &policy, write_outside, &["../outside/x", "new/../../x"]);
        writes(&project, &policy, write_protected, &[".git/hooks/x", ".mcp.json", "a/.agents/x"]);
    }
}

#[test]
fn links_are_resolved_even_if_they_dangle() {
    let project = Project::new();
    project.link("door", "../outside");
    project.link("dangling", "../outside/new.txt");
    project.link("hook", ".git/hooks/new");
    project.link("inner", "src");
    project.link("circle", "circle");
    let policy = project.policy(Mode::Auto, &["edit(door/**)"], &[]);
    writes(&project, &policy, Ask, &["door/x", "dangling", "hook", "door/../x", "new/../door/x"]);
    writes(&project, &policy, Allow, &["inner/x", "circle"]);
}

#[test]
fn no_rule_allows_a_write_to_a_protected_place() {
    let project = Project::new();
    project.put(".git/config", "[core]\n\thooksPath = .husky\n");
    project.link(".mcp.json", "docs/servers.json");
    let policy = project.policy(Mode::Auto, &["edit", "edit(/**)", "edit(.git/config)"], &[]);
    writes(
        &project,
        &policy,
        Ask,
        &[
            ".git/config",
            ".husky/pre-commit",
            "docs/servers.json",
            "../home/agent/config.toml",
            "../home/.gitconfig",
            "../home/.config/git/config",
        ],
    );
    assert!(
        offered(policy.judge("edit", &Effect::Write(project.path(".git/config")).into()))
            .is_empty()
    );
}

#[test]
fn path_rules_match_as_in_gitignore_and_deny_wins() {
    let project = Project::new();
    project.link("alias", "docs");
    project.link("linked.log", "README.md");
    let allow = ["edit(src/**)", "write(*.md)", "read(~/.bashrc)", "read(../outside)"];
    let policy =
        project.policy(Mode::Ask, &allow, &["edit(src/net)", "read(*.log)", "read(alias/g*)"]);
    writes(&project, &policy, Allow, &["src/main.rs", "src/a/b.rs", "tests/a.md"]);
    writes(&project, &policy, Ask, &["tests/src/x.rs", "srcs/x", "../outside/a.md"]);
    writes(&project, &policy, if cfg!(target_os = "macos") { Allow } else { Ask }, &["SRC/x"]);
    writes(&project, &policy, Deny, &["src/net/tcp.rs", "src/a.log"]);
    reads(&project, &policy, Allow, &["../home/.bashrc", "../outside/notes.txt", "src/net/tcp.rs"]);
    reads(&project, &policy, Deny, &["a/b.log", "linked.log", "../outside/b.log", "docs/guide.md"]);
}

#[test]
fn only_a_rule_that_spells_out_a_secret_allows_it() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &["read", "read(~/**)", "read(*.pem)"], &[]);
    reads(&project, &policy, Ask, &[".env", "../home/.ssh/id_rsa"]);
    reads(&project, &policy, Allow, &["tests/a.pem"]);
    assert_eq!(
        offered(policy.judge("read", &Effect::Read(project.path(".env")).into())),
        ["read(./.env)"]
    );
}

#[test]
fn an_offered_path_rule_names_one_file_whatever_its_name() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &[], &[]);
    let names = ["app/[id]/*.tsx", "~", "a{b,c}", "back\\slash", "(group)"];
    for name in names {
        let rules = offered(policy.judge("write", &Effect::Write(project.path(name)).into()));
        policy.allow(rules[0].parse().unwrap());
    }
    writes(&project, &policy, Allow, &names);
    writes(&project, &policy, Ask, &["app/i/page.tsx", "app/[id]/page.tsx", "ab", "src/~"]);
}

#[test]
fn denied_paths_and_secrets_are_hidden_from_searches() {
    let project = Project::new();
    let policy = project.policy(Mode::Ask, &["read(*.pem)"], &["read(docs)"]);
    let hidden =
        || ["docs/a/b.md", ".env", "a.pem", "src/lib.rs"].map(|p| policy.hides(&project.path(p)));
    assert_eq!(hidden(), [true, true, false, false]);
    policy.clone().set_mode(Mode::Bypass);
    assert_eq!(hidden(), [true, false, false, false]);
    assert!(policy.remove(&"read(docs)".parse().unwrap()));
    assert_eq!(hidden(), [false; 4]);
}

#[test]
fn in_auto_a_tool_reaches_what_a_sandboxed_command_does_and_no_more() {
    let project = Project::new();
    project.link("door", "../home/.kube");
    project.link("../home/.netrc", "../outside/logins");
    let policy = project.policy(Mode::Auto, &[], &["read(*.db)"]);
    let open = ["../outside", "../home/.cargo/registry/src", "/usr/include/stdio.h"];
    reads(&project, &policy, Ask, &open);

    policy.assume_sandbox(vec![project.path("../home/agent").canonicalize().unwrap()]);
    reads(&project, &policy, Allow, &open[1..]);
    reads(&project, &policy, Allow, &["../outside/notes.txt", "../home/agent/output/1"]);
    let hidden =
        ["door/cache", "../outside/logins", "../home/agent/config.toml", "/proc/self/maps"];
    reads(&project, &policy, Ask, &hidden);
    reads(&project, &policy, Ask, &["../outside/.env", "../outside", "../home/.cargo", "/"]);
    reads(&project, &policy, Deny, &["../outside/a.db"]);

    writes(&project, &policy, Allow, &["/tmp/try.py"]);
    writes(&project, &policy, Ask, &["/tmp/../srv/a", "/tmp/a/.git/config", "../home/.kube/a"]);
    let unsandboxed = Effect::Command("cat /usr/include/stdio.h".into());
    assert_eq!(Level::from(policy.judge("bash", &unsandboxed.into())), Ask);

    policy.set_mode(Mode::Edits);
    reads(&project, &policy, Ask, &open);
    writes(&project, &policy, Ask, &["/tmp/try.py"]);
}

#[test]
fn in_auto_a_tool_stays_in_the_workspace_if_all_commands_are_denied() {
    let project = Project::new();
    for (rule, expected) in [("bash", Ask), ("bash(*)", Ask), ("bash(git push *)", Allow)] {
        let policy = project.policy(Mode::Auto, &[], &[rule]);
        policy.assume_sandbox(Vec::new());
        reads(&project, &policy, expected, &["/usr/include/stdio.h"]);
    }
}

#[test]
fn no_mode_or_rule_opens_a_private_folder() {
    let project = Project::new();
    project.put(".vault/key", "");
    project.link("docs/door", "../.vault/key");
    for mode in [Mode::Ask, Mode::Bypass] {
        let policy =
            project.builder(mode).allow(rules(&["read", "bash"])).private(".vault").build();
        reads(&project, &policy, Deny, &[".vault/key", "docs/door"]);
        writes(&project, &policy, Deny, &[".vault/new"]);
        check(&policy, Deny, &["cat .vault/key", "grep -r x", "grep -R x docs", "rg --hidden x"]);
        check(&policy, Allow, &["grep -r x docs", "rg x", "grep -r --exclude-dir=.vault x"]);
        let paths = [".vault/key", "README.md"].map(|path| project.path(path));
        assert_eq!(paths.each_ref().map(|path| policy.hides(path)), [true, false]);
        assert_eq!(paths.each_ref().map(|path| policy.is_private(path)), [true, false]);
    }
}

#[test]
fn the_rule_against_reading_a_file_is_found_through_a_link() {
    let project = Project::new();
    project.link("alias", "docs/guide.md");
    for (rule, expected) in [("read(docs)", true), ("read", true), ("edit(docs)", false)] {
        let found = project.policy(Mode::Ask, &[], &[rule]).rule_against_reading("alias".as_ref());
        assert_eq!(found, expected.then(|| rule.parse().unwrap()));
    }
}
