use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use agent_session::Context;

use super::*;

fn put(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn git(folder: &Path, arguments: &str) {
    let mut git = Command::new("git");
    git.env_clear().envs(path()).current_dir(folder).args([
        "-c",
        "user.name=t",
        "-c",
        "user.email=t@example.com",
    ]);
    assert!(git.args(arguments.split(' ')).output().unwrap().status.success());
}

fn path() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    std::env::vars_os().filter(|(name, _)| name == "PATH")
}

fn context(folder: &Path) -> Context {
    Context::new(folder).git_environment(path()).today(|| "day one".into())
}

/// The system prompt of a first turn, and the notices that the user was shown.
async fn first_turn(context: Context) -> (String, Vec<String>) {
    let model = agreeable();
    let mut run = Session::builder(model.clone())
        .prompt_context(context)
        .build()
        .unwrap()
        .run_turn("go")
        .unwrap();
    let mut notices = Vec::new();
    while let Some(event) = run.next().await {
        if let Event::Notice { text, .. } = event {
            notices.push(text);
        }
    }
    assert_eq!(texts(last_request(&model).messages()), ["go"]);
    (last_request(&model).system().into(), notices)
}

#[tokio::test]
async fn rules_come_from_the_user_then_the_root_down_each_once() {
    let top = tempfile::tempdir().unwrap();
    let (root, own) = (top.path().join("repo"), top.path().join("own.md"));
    put(&own, "rule-own");
    put(top.path().join("AGENTS.md"), "rule-outside");
    put(root.join("AGENTS.md"), "\u{feff}rule-root\r\nsecond line\r\n");
    std::os::unix::fs::symlink("AGENTS.md", root.join("CLAUDE.md")).unwrap();
    put(
        root.join("a/b/CLAUDE.md"),
        "\u{feff}规则-near".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    put(root.join("other/AGENTS.md"), "rule-sibling");
    git(&root, "init -q -b topic");
    git(&root, "commit -q --allow-empty -m subject");

    let (system, _) = first_turn(context(&root.join("a/b")).user_rules(own)).await;
    let mut rest = system.as_str();
    for expected in
        ["day one", "## topic", "subject", "rule-own", "\nrule-root\nsecond line", "规则-near"]
    {
        rest = rest.split_once(expected).unwrap_or_else(|| panic!("{expected} in {system}")).1;
    }
    assert_eq!(
        ["rule-root", "rule-outside", "rule-sibling"].map(|rule| system.matches(rule).count()),
        [1, 0, 0]
    );

    let (bare, _) =
        first_turn(context(&root).base("Base.").append("More.").without_project()).await;
    assert!(
        bare.starts_with("Base.\n\nMore.") && !bare.contains("rule-") && !bare.contains("topic")
    );
}

#[tokio::test]
async fn git_may_be_empty_broken_or_very_dirty() {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), "init -q -b unborn");
    (0..500).for_each(|n| put(folder.path().join(format!("file-{n}")), ""));
    let (system, _) = first_turn(context(folder.path())).await;
    assert!(
        system.contains("unborn") && system.contains("(and more)") && system.len() < 2000,
        "{system}"
    );

    put(folder.path().join(".git/HEAD"), "garbage");
    assert!(!first_turn(context(folder.path())).await.0.contains("<git>"));
}

#[tokio::test]
async fn odd_rules_files_are_bounded_and_named() {
    let top = tempfile::tempdir().unwrap();
    let folder = top.path().join("project");
    put(top.path().join("id_key"), "very secret");
    put(folder.join("AGENTS.md"), "long ".repeat(100_000));
    std::os::unix::fs::symlink("../id_key", folder.join("CLAUDE.md")).unwrap();
    let fifo = top.path().join("own.md");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());

    let (system, notices) = first_turn(context(&folder).user_rules(fifo)).await;
    assert!(system.len() < 35_000 && !system.contains("very secret"));
    for (notice, name) in notices.iter().zip(["own.md", "CLAUDE.md", "AGENTS.md"]) {
        assert!(notice.contains(name), "{notices:?}");
    }
    assert_eq!(notices.len(), 3);
}

#[tokio::test]
async fn rules_files_share_their_room_and_the_warning_says_so() {
    let top = tempfile::tempdir().unwrap();
    git(top.path(), "init -q");
    for name in ["AGENTS.md", "a/AGENTS.md", "a/b/AGENTS.md", "a/b/CLAUDE.md"] {
        put(top.path().join(name), format!("{name}{}", ".".repeat(30_000)));
    }
    let (system, notices) = first_turn(context(&top.path().join("a/b"))).await;
    assert!(system.len() < 101_000, "{}", system.len());
    assert!(notices.len() == 1 && notices[0].contains("share 96 KiB"), "{notices:?}");
}

#[tokio::test]
async fn after_a_resume_changes_arrive_as_messages_and_only_once() {
    let folder = tempfile::tempdir().unwrap();
    let (model, date) = (agreeable(), Arc::new(Mutex::new("day one")));
    let today = date.clone();
    let context = context(folder.path()).today(move || today.lock().unwrap().to_string());
    put(folder.path().join("AGENTS.md"), "old rule");
    let sessions = stored(&model);
    let session = sessions.clone().prompt_context(context.clone().base("Chosen.")).build().unwrap();
    say(&session, "one").await;
    session.close().await.unwrap();

    *date.lock().unwrap() = "day two";
    fs::remove_file(folder.path().join("AGENTS.md")).unwrap();
    let session = sessions.prompt_context(context).open(&session.id()).await.unwrap();
    say(&session, "two").await;
    say(&session, "three").await;

    let requests = model.requests();
    assert!(extends(&requests[1], &requests[0]) && extends(&requests[2], &requests[1]));
    let said = texts(requests[2].messages());
    assert!(said[2].contains("day two") && said[3].contains("<rules>\n(none)"), "{said:?}");
    assert_eq!(said[4..], ["two", "ok", "three"]);
}
