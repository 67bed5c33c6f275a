//! A small project, a home folder and a folder outside both.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use agent_permissions::{Mode, Policy, PolicyBuilder, Rule, Ruling};
use agent_tools::Effect;
use tempfile::TempDir;

/// A ruling without its details, the most lenient first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    Allow,
    Ask,
    Deny,
}

impl From<Ruling> for Level {
    fn from(ruling: Ruling) -> Self {
        match ruling {
            Ruling::Allow => Self::Allow,
            Ruling::Ask { .. } => Self::Ask,
            _ => Self::Deny,
        }
    }
}

pub(crate) struct Project {
    root: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        let project = Self { root: TempDir::new().unwrap() };
        let files = "Cargo.toml README.md package.json src/main.rs src/lib.rs src/net/tcp.rs \
            tests/all.rs docs/guide.md .git/config .git/hooks/pre-commit .gitignore \
            ../outside/notes.txt ../home/.ssh/id_rsa ../home/.bashrc ../home/agent/config.toml";
        files.split_whitespace().for_each(|file| project.put(file, ""));
        project
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join("work").join(relative)
    }

    pub(crate) fn put(&self, relative: &str, content: &str) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn link(&self, name: &str, target: &str) {
        symlink(target, self.path(name)).unwrap();
    }

    pub(crate) fn policy(&self, mode: Mode, allow: &[&str], deny: &[&str]) -> Policy {
        self.builder(mode).allow(rules(allow)).deny(rules(deny)).build()
    }

    pub(crate) fn builder(&self, mode: Mode) -> PolicyBuilder {
        let root = self.root.path().canonicalize().unwrap();
        Policy::builder(self.path(""))
            .home(root.join("home"))
            .protect(root.join("home/agent"))
            .readable(root.join("home/agent/output"))
            .mode(mode)
    }
}

pub(crate) fn rules(texts: &[&str]) -> Vec<Rule> {
    texts.iter().map(|text| text.parse().unwrap()).collect()
}

pub(crate) fn judge(policy: &Policy, line: &str) -> Ruling {
    policy.judge("bash", &Effect::Command(line.into()).into())
}

pub(crate) fn judge_sandboxed(policy: &Policy, line: &str) -> Ruling {
    policy.judge("bash", &Effect::SandboxedCommand(line.into()).into())
}

/// Checks every line, and reports all that differ at once.
#[track_caller]
pub(crate) fn check_with(judge: impl Fn(&str) -> Ruling, expected: Level, lines: &[&str]) {
    let rulings = lines.iter().map(|line| (line, judge(line)));
    let wrong = rulings.filter(|(_, ruling)| Level::from(ruling.clone()) != expected);
    let wrong: Vec<_> = wrong.map(|(line, ruling)| format!("{line:?}: {ruling:?}")).collect();
    assert!(wrong.is_empty(), "expected {expected:?}:\n{}", wrong.join("\n"));
}

#[track_caller]
pub(crate) fn check(policy: &Policy, expected: Level, lines: &[&str]) {
    check_with(|line| judge(policy, line), expected, lines);
}

pub(crate) fn offered(ruling: Ruling) -> Vec<String> {
    let Ruling::Ask { rules, .. } = ruling else { panic!("no question: {ruling:?}") };
    rules.iter().map(Rule::to_string).collect()
}
