//! The paths that a sandbox is told to hide, to keep read-only, and to open for a commit.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use agent_permissions::{Mode, Policy};

use crate::fixture::{Project, rules};

impl Project {
    /// A path with no `..` in it, as the policy gives them.
    fn absolute(&self, relative: &str) -> PathBuf {
        match relative.strip_prefix("../") {
            Some(rest) => self.path("").parent().unwrap().join(rest),
            None => self.path(relative),
        }
    }

    /// Checks that `paths` holds each of the words in `listed`, and none of those in `unlisted`.
    #[track_caller]
    fn check_paths(&self, paths: &[PathBuf], listed: &str, unlisted: &str) {
        let holds = |path: &&str| paths.contains(&self.absolute(path));
        let missing: Vec<_> = listed.split_whitespace().filter(|it| !holds(it)).collect();
        let extra: Vec<_> = unlisted.split_whitespace().filter(holds).collect();
        assert!(missing.is_empty() && extra.is_empty(), "missing {missing:?}, extra {extra:?}");
    }

    fn put_all(&self, files: &str) {
        files.split_whitespace().for_each(|file| self.put(file, ""));
    }

    /// Makes `folder` a linked worktree of the repository in `../main`.
    fn add_worktree(&self, folder: &str) {
        self.put_all("../main/.git/HEAD ../main/.git/worktrees/w/HEAD");
        self.put(&format!("{folder}/.git"), "gitdir: ../main/.git/worktrees/w\n");
        let entry = self.absolute(folder).join(".git");
        self.put("../main/.git/worktrees/w/gitdir", entry.to_str().unwrap());
        self.put("../main/.git/worktrees/w/commondir", "../..\n");
    }
}

#[test]
fn credentials_are_hidden_unless_a_rule_names_them_or_they_hold_only_settings() {
    let project = Project::new();
    project.put("../home/.npmrc", "registry=https://example.com\n");
    project.put("../home/.yarnrc.yml", "npmAuthToken: x\n");
    project.put("../home/.netrc", "machine example.com\n");
    let policy = project.policy(Mode::Auto, &["read(~/.kube/config)", "read(~/**)"], &[]);
    project.check_paths(
        &policy.guarded_paths().hidden,
        "../home/.ssh ../home/.netrc ../home/.yarnrc.yml",
        "../home/.kube ../home/.npmrc",
    );
}

#[test]
fn what_deny_rules_name_is_hidden_or_read_only() {
    let project = Project::new();
    project.put_all("src/a.db target/b.db docs/c.db src/net/d.lock e.db/f.db ../outside/g.key");
    let deny =
        ["read(*.db)", "read(../outside/*.key)", "read(new/x)", "edit(docs)", "edit(*.lock)"];
    let policy = project.builder(Mode::Auto).deny(rules(&deny)).private("../vault").build();
    let paths = policy.guarded_paths();
    project.check_paths(
        &paths.hidden,
        "src/a.db target/b.db docs/c.db e.db ../outside/g.key new/x ../vault",
        "e.db/f.db docs src ../outside/notes.txt",
    );
    project.check_paths(&paths.read_only, "docs src/net/d.lock", "docs/guide.md src README.md");
    assert_eq!(paths.readable, [project.absolute("../home/agent/output")]);
    assert!(!paths.is_partial);

    policy.deny("read(~/agent)".parse().unwrap());
    assert!(policy.guarded_paths().readable.is_empty());
}

#[test]
fn protected_paths_are_read_only_at_any_depth_and_behind_links() {
    let project = Project::new();
    project.put_all("src/.mcp.json src/net/.agents/x node_modules/x/.mcp.json .git/x/.mcp.json");
    project.link(".mcp.json", "docs/servers.json");
    for deny in [&[][..], &["read(*.db)"]] {
        let policy = project.builder(Mode::Auto).protect("").deny(rules(deny)).build();
        project.check_paths(
            &policy.guarded_paths().read_only,
            ".agents .mcp.json docs/servers.json src/.mcp.json src/net/.agents ../home/agent
             ../home/.gitconfig",
            ". src node_modules/x/.mcp.json .git/x/.mcp.json",
        );
    }
}

#[test]
fn of_a_repository_only_what_runs_programs_is_read_only() {
    let project = Project::new();
    project.put(".git/config", "hooksPath = .husky\npath = ../team.conf\nworktreeConfig = true\n");
    project.put_all(".git/modules/libs/a/HEAD .git/worktrees/w/commondir docs/.git/HEAD");
    project.check_paths(
        &project.policy(Mode::Auto, &[], &[]).guarded_paths().read_only,
        ".git/config .git/config.worktree .git/hooks .git/commondir .husky team.conf
         .git/modules/libs/a/hooks .git/worktrees/w/commondir docs/.git/config",
        ".git .git/modules/libs/hooks docs/.git/config.worktree",
    );
    let policy = project.policy(Mode::Auto, &[], &["edit(.git)"]);
    project.check_paths(&policy.guarded_paths().read_only, ".git docs/.git", "");
}

#[test]
fn the_repository_of_a_worktree_or_a_subfolder_is_guarded_too() {
    let project = Project::new();
    project.add_worktree("../linked");
    let read_only =
        |folder| Policy::builder(project.path(folder)).build().guarded_paths().read_only;
    project.check_paths(&read_only("../linked"), "../linked/.git ../main/.git/hooks", "");
    project.check_paths(&read_only("src"), ".git/config .git/hooks", "");
}

#[test]
fn a_git_folder_outside_is_opened_only_if_it_belongs_to_the_workspace() {
    let project = Project::new();
    project.add_worktree("../linked");
    project.put_all(".git/HEAD .git/modules/docs/HEAD ../home/.git/HEAD ../home/notes/a");
    project.put("docs/.git", "gitdir: ../.git/modules/docs\n");
    project.put("../outside/.git", "gitdir: ../main/.git/worktrees/w\n");
    for (workspace, opened) in [
        ("", None),
        ("src", Some(".git")),
        ("docs", Some(".git/modules/docs")),
        ("../linked", Some("../main/.git")),
        ("../outside", None),
        ("../home/notes", None),
    ] {
        let policy = Policy::builder(project.path(workspace)).home(project.absolute("../home"));
        let opened = Vec::from_iter(opened.map(|it| project.absolute(it)));
        assert_eq!(policy.build().git_folders(), opened, "{workspace}");
    }
}

#[test]
fn each_look_sees_the_files_and_rules_of_that_moment() {
    let project = Project::new();
    let policy = project.policy(Mode::Auto, &[], &["read(*.db)"]);
    project.check_paths(&policy.guarded_paths().hidden, "", "src/a.db src/lib.rs");
    fs::write(project.path("src/a.db"), "").unwrap();
    project.check_paths(&policy.guarded_paths().hidden, "src/a.db", "src/lib.rs");
    policy.deny("read(*.rs)".parse().unwrap());
    project.check_paths(&policy.guarded_paths().hidden, "src/a.db src/lib.rs", "");
}

#[test]
fn a_folder_that_was_replaced_by_another_old_one_is_read_again() {
    // Only old folders are cached, and none can be made old, so this links to the crate's own.
    // It must change if these source files are renamed.
    let project = Project::new();
    let policy = project.policy(Mode::Auto, &[], &["read(../link/*.rs)"]);
    for (folder, listed) in [("judge", "../link/files.rs"), ("pattern", "../link/host.rs")] {
        project.link("../link", &format!("{}/src/{folder}", env!("CARGO_MANIFEST_DIR")));
        project.check_paths(&policy.guarded_paths().hidden, listed, "");
        fs::remove_file(project.path("../link")).unwrap();
    }
}

#[test]
fn a_denied_file_is_guarded_in_a_folder_that_cannot_be_listed() {
    let project = Project::new();
    project.put("locked/a.db", "");
    let set_mode = |mode| fs::set_permissions(project.path("locked"), Permissions::from_mode(mode));
    set_mode(0).unwrap();
    let paths = project.policy(Mode::Auto, &[], &["read(*.db)"]).guarded_paths();
    set_mode(0o700).unwrap();
    // Root can list any folder, and so finds the file itself.
    assert!(
        paths.read_only.contains(&project.path("locked"))
            || paths.hidden.contains(&project.path("locked/a.db"))
    );
}
