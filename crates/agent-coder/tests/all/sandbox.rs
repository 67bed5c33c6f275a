//! What the manual says of files and processes in the sandbox. `network` has the rest.

use std::os::unix::net::UnixListener;
use std::process::Command;

use agent_builtins::Shell;
use agent_coder::{Action, Coder, CoderBuilder, Line, Mode, Origin};
use serde_json::json;
use test_support::{closed_folder, needs, skip};

use crate::person::Always;
use crate::place::{KEY, Place, bash, call};

const GIT: &str = "git -c user.name=t -c user.email=t@example.com";

/// A place outside the temporary folders, which are always writable.
fn closed_place() -> Option<Place> {
    Some(Place::within(needs(closed_folder(env!("CARGO_TARGET_TMPDIR")))?, true))
}

/// A place for a test of the full sandbox, if this system has that.
pub(crate) fn place() -> Option<Place> {
    needs(Shell::check_namespaces())?;
    closed_place()
}

pub(crate) fn auto(place: &Place) -> CoderBuilder {
    place.builder().mode(Mode::Auto).without_undo()
}

/// Runs `script` as the user would, and returns what it prints.
fn outside(place: &Place, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(&place.project).env("HOME", &place.home);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{script}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Runs `script` from a file, so that the sandbox meets it and the rules for lines do not.
pub(crate) async fn inside(place: &Place, coder: &Coder, script: &str) -> String {
    place.put("script.sh", script);
    bash(coder, "bash -e script.sh").await.text()
}

async fn check(place: &Place, coder: &Coder, should_work: bool, scripts: &[&str]) {
    for script in scripts {
        let text = inside(place, coder, script).await;
        let ran = text.contains("[exit status");
        assert!(ran && text.contains("[exit status 0]") == should_work, "{script}: {text}");
    }
}

async fn status(coder: &Coder) -> String {
    let Ok(Line::Slash(command)) = coder.interpret("/status", Origin::Script) else { panic!() };
    let Ok(Action::Show(text)) = command.run().await else { panic!() };
    text
}

#[tokio::test]
async fn only_the_workspace_and_added_and_temporary_folders_are_writable() {
    let Some(place) = place() else { return };
    outside(&place, "mkdir ~/added; echo mine > ~/notes");
    let coder = auto(&place).add_folder("../home/added").start().await.unwrap();
    check(&place, &coder, true, &["mkdir a; touch a/f ~/added/f; rm $(mktemp); cat ~/notes"]).await;
    let refused = [
        "touch ~/new",
        "rm ~/notes",
        "ln -s ~ door; echo > door/notes",
        "ln ~/notes hard",
        "mknod disk b 8 0",
    ];
    check(&place, &coder, false, &refused).await;
    assert!(status(&coder).await.contains("sandbox   full"));
}

#[tokio::test]
async fn keys_and_the_agents_own_folders_are_hidden_but_skills_are_not() {
    let Some(place) = place() else { return };
    outside(&place, "cd; mkdir -p .ssh .aws .cargo .config/agent/skills/s .local/share/agent/keys/mcp.d
        printf -- '---\\nname: s\\ndescription: skill-text\\n---\\n' > .config/agent/skills/s/SKILL.md
        for f in .ssh/id .netrc .cargo/credentials.toml .config/agent/keys .local/share/agent/keys/x .local/share/agent/keys/mcp.d/x.json; do echo made-up > $f; done
        echo allowed-text > .aws/config; echo registry=mirror > .npmrc");
    let coder = auto(&place).allow("read(~/.aws)".parse().unwrap()).start().await.unwrap();
    let peek = "umount ~/.ssh || true; grep -r . ~ /proc/$PPID/root$HOME/.ssh --exclude-dir=caches || true; env";
    let text = inside(&place, &coder, peek).await;
    assert!(
        !text.contains("made-up") && !text.contains(KEY) && !text.contains("sessions/"),
        "{text}"
    );
    assert!(["skill-text", "allowed-text", "mirror"].iter().all(|it| text.contains(it)), "{text}");

    outside(&place, "echo _authToken=made-up >> ~/.npmrc");
    assert_eq!(inside(&place, &coder, "cat ~/.npmrc").await, "[exit status 0]");
    let of_the_agent =
        ["environ", "root/etc/passwd"].map(|it| format!("cat /proc/{}/{it}", std::process::id()));
    check(&place, &coder, false, &[&of_the_agent[0], &of_the_agent[1]]).await;
}

#[tokio::test]
async fn what_a_read_rule_denies_is_hidden_from_the_next_command_on() {
    let Some(place) = place() else { return };
    outside(
        &place,
        "mkdir -p a/b vault; for f in .env a/b/x.db vault/k ~/diary; do echo made-up > $f; done",
    );
    let builder = ["read(*.db)", "read(vault)", "read(~/diary)"]
        .iter()
        .fold(auto(&place), |it, rule| it.deny(rule.parse().unwrap()));
    let coder = builder.start().await.unwrap();
    check(&place, &coder, true, &["grep made-up .env"]).await;
    place.put("a/later.db", "made-up");
    let Ok(Line::Slash(deny)) = coder.interpret("/permissions deny read(.env)", Origin::Script)
    else {
        panic!()
    };
    deny.run().await.unwrap();
    let refused = [
        "cat .env",
        "cat a/b/x.db",
        "cat a/later.db",
        "cat vault/k",
        "grep . ~/diary",
        "ln .env copy",
        "mv a/b a/c",
        "rm .env",
    ];
    check(&place, &coder, false, &refused).await;
}

#[tokio::test]
async fn protected_and_denied_paths_cannot_be_changed_or_moved() {
    let Some(place) = place() else { return };
    outside(
        &place,
        "mkdir -p .agents src/gen app/.agents real; touch src/gen/a src/b app/x.lock; ln -s real .claude",
    );
    let coder = auto(&place)
        .deny("edit(src/gen/**)".parse().unwrap())
        .deny("edit(*.lock)".parse().unwrap());
    let coder = coder.start().await.unwrap();
    let refused = [
        "touch .agents/x",
        "touch app/.agents/x",
        "mv .agents b",
        "rm .claude",
        "touch real/x",
        "rm src/gen/a",
        "touch src/gen/b",
        "mv src old",
        "echo > app/x.lock",
    ];
    check(&place, &coder, false, &refused).await;
    // Unlike `mv`, perl's rename fails between two mounts.
    check(&place, &coder, true, &["cat src/gen/a; perl -e 'rename q(src/b), q(app/b) or die'"])
        .await;
}

#[tokio::test]
async fn a_protected_path_that_appears_during_a_call_is_renamed_and_the_user_is_told() {
    let Some(place) = place() else { return };
    let person = Always::says(false);
    let coder = auto(&place).person(person.clone()).start().await.unwrap();
    for name in [".mcp.json.refused-1", ".mcp.json.refused-2"] {
        let text = inside(&place, &coder, &format!("echo {name} > .mcp.json")).await;
        assert!(text.contains(name) && person.heard().contains(name), "{text}");
    }
    assert_eq!(place.read(".mcp.json.refused-1").unwrap(), ".mcp.json.refused-1\n");

    // One that the user makes between two calls stays.
    place.put(".mcp.json", "mine");
    check(&place, &coder, true, &["true"]).await;
    assert_eq!((place.read(".mcp.json").as_deref(), &*person.heard()), (Some("mine"), ""));
}

#[tokio::test]
async fn git_commits_but_cannot_be_made_to_run_a_program() {
    let Some(place) = place() else { return };
    outside(
        &place,
        "git init -q; git init -q lib; mkdir moved; git config core.hooksPath moved; git init -q --bare .git/modules/a/b",
    );
    let coder = auto(&place).start().await.unwrap();
    let refused = [
        "touch .git/hooks/x",
        "git config a.b c",
        "git remote add origin .",
        "mv .git old",
        "touch moved/x",
        "touch lib/.git/hooks/x",
        "touch .git/modules/a/b/hooks/x",
        "chmod 0 .git/config",
    ];
    check(&place, &coder, false, &refused).await;
    inside(&place, &coder, "echo .. > .git/commondir").await;
    assert_eq!(place.read(".git/commondir"), None);
    let work = format!(
        "git add script.sh; {GIT} commit -qm one; git checkout -qb next; git fetch -q . next:copy; git gc -q"
    );
    check(&place, &coder, true, &[&work]).await;
}

#[tokio::test]
async fn a_linked_worktree_and_a_subfolder_can_commit() {
    for folder in ["linked", "project/sub"] {
        let Some(mut place) = place() else { return };
        outside(
            &place,
            &format!(
                "git init -q; {GIT} commit -qm one --allow-empty; git worktree add -q ../linked; mkdir sub"
            ),
        );
        let main = place.project.clone();
        place.project.set_file_name(folder);
        let coder = auto(&place).start().await.unwrap();
        check(&place, &coder, true, &[&format!("git add .; {GIT} commit -qm two")]).await;
        let refused = [
            "touch MAIN/.git/hooks/x",
            "touch MAIN/file",
            "git config a.b c",
            "echo > MAIN/.git/worktrees/linked/commondir",
            "echo > $(git rev-parse --show-toplevel)/.git",
        ];
        let refused = refused.map(|it| it.replace("MAIN", main.to_str().unwrap()));
        check(&place, &coder, false, &refused.each_ref().map(String::as_str)).await;
    }
}

#[tokio::test]
async fn git_fails_on_a_hidden_file_and_does_not_commit_it_empty() {
    let Some(place) = place() else { return };
    outside(
        &place,
        &format!("git init -q; echo made-up > prod.json; git add .; {GIT} commit -qm one"),
    );
    let coder = auto(&place).deny("read(prod.json)".parse().unwrap()).start().await.unwrap();
    inside(&place, &coder, &format!("{GIT} commit -qam two")).await;
    assert_eq!(outside(&place, "git show HEAD:prod.json"), "made-up\n");
    check(&place, &coder, true, &[&format!("git add script.sh; {GIT} commit -qm three")]).await;
}

#[tokio::test]
async fn a_forged_pointer_opens_no_other_repository() {
    let Some(place) = place() else { return };
    outside(&place, "git init -q ~/other; echo gitdir: ~/other/.git > .git");
    check(&place, &auto(&place).start().await.unwrap(), false, &["touch ~/other/.git/x"]).await;
}

#[tokio::test]
async fn caches_are_written_to_a_layer_that_lasts_unless_they_are_configured() {
    let Some(place) = place() else { return };
    outside(
        &place,
        "cd; mkdir -p .cache/shared .config/agent; echo theirs | tee .cache/a > .cache/b
        echo 'sandbox.cache_folders = [\"~/.cache/shared\"]' > .config/agent/config.toml",
    );
    let coder = auto(&place).start().await.unwrap();
    let fill = "echo ours | tee ~/.cache/a ~/.cache/shared/c $npm_config_cache/d";
    check(&place, &coder, true, &[fill]).await;
    let show = "cat ~/.cache/a ~/.cache/b; cat $npm_config_cache/d 2>/dev/null || true";
    let beside = auto(&place).start().await.unwrap();
    assert_eq!(inside(&place, &beside, show).await, "theirs\ntheirs\n[exit status 0]");

    coder.close().await.unwrap();
    let next = auto(&place).start().await.unwrap();
    assert_eq!(inside(&place, &next, show).await, "ours\ntheirs\nours\n[exit status 0]");
    assert_eq!(
        outside(&place, "cat ~/.cache/a ~/.cache/shared/c; test ! -e ~/.npm"),
        "theirs\nours\n"
    );
    for coder in [beside, next] {
        coder.close().await.unwrap();
    }
    outside(&place, "rm -r ~/.local/share/agent/caches < /dev/null");
}

#[tokio::test]
async fn the_file_tools_read_what_a_command_added_to_a_cache_but_follow_no_link_there() {
    let Some(place) = place() else { return };
    outside(&place, "cd; mkdir -p .cargo/src .ssh; echo made-up > .ssh/id");
    let coder = auto(&place).start().await.unwrap();
    let download = "cd ~/.cargo/src; mkdir new; echo needle > new/lib.rs; ln -s ~/.ssh door";
    check(&place, &coder, true, &[download]).await;
    let (folder, file) = ("~/.cargo/src/new", "~/.cargo/src/new/lib.rs");
    for (tool, arguments, expected) in [
        ("read", json!({ "path": file }), "1\tneedle"),
        ("read", json!({ "path": folder }), ".cargo/src/new is a folder"),
        ("grep", json!({ "path": folder, "pattern": "needle" }), ".cargo/src/new/lib.rs:1:needle"),
        ("grep", json!({ "path": file, "pattern": "needle" }), "1:needle"),
        ("glob", json!({ "path": folder, "pattern": "*.rs" }), ".cargo/src/new/lib.rs"),
        ("read", json!({ "path": "~/.cargo/src/door/id" }), "does not exist"),
    ] {
        let text = call(&coder, tool, arguments).await.text();
        assert!(text.contains(expected), "{expected}: {text}");
    }
}

#[tokio::test]
async fn a_cache_that_takes_no_overlay_is_replaced_and_the_model_is_told() {
    let Some(mut place) = place() else { return };
    // The kernel lets no file system be stacked on this one.
    place.variables.push(("npm_config_cache", "/proc/fs".into()));
    let coder = auto(&place).start().await.unwrap();
    let text = inside(&place, &coder, "touch $npm_config_cache/a; echo $npm_config_cache").await;
    assert!(
        text.starts_with(place.home.join(".local/share/agent/caches").to_str().unwrap()),
        "{text}"
    );
    assert!(
        text.contains("[exit status 0]\n[The sandbox cannot put a layer over /proc/fs"),
        "{text}"
    );
}

#[tokio::test]
async fn with_the_home_folder_writable_the_layer_works_and_the_agents_folders_stay_closed() {
    let Some(_) = place() else { return };
    let place = Place::new(true);
    outside(
        &place,
        "mkdir -p ~/.config/agent/skills/s; printf -- '---\\nname: s\\ndescription: d\\n---\\n' > ~/.config/agent/skills/s/SKILL.md",
    );
    let coder = auto(&place).start().await.unwrap();
    check(&place, &coder, true, &["touch $npm_config_cache/a ~/b; cat ~/.config/agent/skills/s/*"])
        .await;
    let refused = [
        "touch ~/.config/agent/config.toml",
        "touch ~/.config/agent/skills/s/x",
        "mv ~/.config ~/old",
        "mv ~/.local ~/old",
    ];
    check(&place, &coder, false, &refused).await;
}

#[tokio::test]
async fn a_command_has_terminals_of_its_own_and_no_hold_on_other_processes() {
    let Some(mut place) = place() else { return };
    let socket = tempfile::tempdir().unwrap();
    let path = socket.path().join("agent");
    let _listener = UnixListener::bind(&path).unwrap();
    place.variables.push(("SSH_AUTH_SOCK", path.display().to_string()));
    let coder = auto(&place).start().await.unwrap();
    check(
        &place,
        &coder,
        true,
        &[
            "test $(ls /dev/pts) = ptmx; exec 3<>/dev/ptmx; test -e /dev/pts/0",
            "grep -P 'NoNewPrivs:\\t1' /proc/self/status",
        ],
    )
    .await;
    let signal = format!("kill -0 {}", std::process::id());
    check(&place, &coder, false, &[&signal, "test -S $SSH_AUTH_SOCK", "mount -t tmpfs none ."])
        .await;
    let has_few_capabilities = "grep -P 'CapBnd:\\t0*4fb$' /proc/self/status";
    let refuses_vsock = "perl -e 'socket(S, 40, 1, 0) or $!{EACCES} and exit 0; exit 1'";
    check(&place, &coder, true, &[has_few_capabilities, refuses_vsock]).await;
    let on_terminal = json!({"command": "tty > /dev/stderr; echo fine > /dev/tty", "tty": true});
    let text = call(&coder, "bash", on_terminal).await.text();
    assert!(text.starts_with("/dev/pts/") && text.contains("fine"), "{text}");
}

#[tokio::test]
async fn socket_files_are_reached_only_in_the_workspace() {
    let Some(place) = place() else { return };
    let release = outside(&place, "uname -r");
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    if version < vec![7, 1] {
        return skip("it needs Linux 7.1");
    }
    let temporary = tempfile::tempdir().unwrap();
    let coder = auto(&place).start().await.unwrap();
    for (folder, is_reached) in
        [(&*place.project, true), (&*place.home, false), (temporary.path(), false)]
    {
        let path = folder.join("socket");
        let _listener = UnixListener::bind(&path).unwrap();
        let connect = format!(
            "perl -MIO::Socket::UNIX -e 'IO::Socket::UNIX->new(shift) or die' {}",
            path.display()
        );
        outside(&place, &connect);
        check(&place, &coder, is_reached, &[&connect]).await;
    }
}

#[tokio::test]
async fn io_uring_is_refused() {
    let Some(place) = place() else { return };
    // 425 is `io_uring_setup`. With these arguments the kernel itself would give another error.
    let set_up = "perl -e 'syscall(425, 0, 0); exit !$!{EACCES}'";
    check(&place, &auto(&place).start().await.unwrap(), true, &[set_up]).await;
}

#[tokio::test]
async fn a_32_bit_program_is_killed() {
    let Some(place) = place() else { return };
    // The smallest program for x86: a file header, one segment, and the system call `exit(0)`.
    let write = r#"perl -e 'print pack "a16 v2 V5 v6 V8 H*", "\x7fELF\1\1\1",
        2, 3, 1, 0x8048054, 52, 0, 0, 52, 32, 1, 0, 0, 0,
        1, 0, 0x8048000, 0x8048000, 93, 93, 5, 0x1000,
        "b80100000031dbcd80"' > old; chmod +x old"#;
    outside(&place, write);
    let run = "./old && echo ran || kill -l $?";
    if outside(&place, &format!("{run} || true")) != "ran\n" {
        return skip("this system runs no 32-bit programs for x86");
    }
    let text = inside(&place, &auto(&place).start().await.unwrap(), run).await;
    assert!(text.lines().any(|line| line == "SYS"), "{text}");
}

#[tokio::test]
async fn a_refusal_is_explained_and_leaving_the_sandbox_asks() {
    let Some(place) = place() else { return };
    let person = Always::says(true);
    let coder = auto(&place).person(person.clone()).start().await.unwrap();
    assert!(inside(&place, &coder, "touch ~/new").await.contains("outside_sandbox"));
    call(&coder, "bash", json!({"command": "bash script.sh", "outside_sandbox": true})).await;
    assert!(person.heard().contains("outside the sandbox") && place.home.join("new").exists());
}

#[tokio::test]
async fn a_job_keeps_the_limits_that_it_started_with() {
    let Some(place) = place() else { return };
    outside(&place, "mkfifo go");
    let coder = auto(&place).deny("read(*.db)".parse().unwrap()).start().await.unwrap();
    place.put("job.sh", "read < go; cat later.db; touch ~/new; echo > .mcp.json");
    call(&coder, "bash", json!({"command": "bash job.sh", "background": true})).await;
    place.put("later.db", "made-up");
    coder.set_mode(Mode::Bypass);
    outside(&place, "echo > go");
    let text = call(&coder, "job", json!({"id": 1, "action": "wait"})).await.text();
    assert!(text.contains("made-up") && place.read(".mcp.json").is_some(), "{text}");
    assert!(!place.home.join("new").exists());
}

#[tokio::test]
async fn hooks_do_not_run_in_the_sandbox() {
    let Some(place) = place() else { return };
    outside(
        &place,
        r#"mkdir -p ~/.config/agent
        echo "hooks.PreToolUse = [{ hooks = [{ command = 'touch ~/ran' }] }]" > ~/.config/agent/config.toml"#,
    );
    check(&place, &auto(&place).start().await.unwrap(), true, &["test -e ~/ran"]).await;
}

#[tokio::test]
async fn what_the_page_says_is_not_protected_is_not() {
    let Some(place) = place() else { return };
    outside(&place, "echo mine | tee ~/notes ~/a.db > ~/linked; ln ~/linked link");
    outside(
        &place,
        &format!("git init -q; echo mine > old.db; git add old.db; {GIT} commit -qm one"),
    );
    outside(&place, "ulimit -t -u -v -f > limits");
    let shared = tempfile::NamedTempFile::new().unwrap();
    let coder =
        auto(&place).deny("read(*.db)".parse().unwrap()).deny("edit(*.lock)".parse().unwrap());
    let coder = coder.start().await.unwrap();
    let open = [
        "grep mine ~/notes ~/a.db",
        "echo > Makefile",
        "git init -q new; touch new/.git/hooks/x",
        "touch new.lock",
        "chmod 600 ~/notes; touch -d yesterday -c -h ~/notes",
        "git show HEAD:old.db | grep mine",
        "ulimit -t -u -v -f | cmp limits",
        &format!("echo changed > {}", shared.path().display()),
        "echo changed > link",
        "ls /proc/1",
    ];
    check(&place, &coder, true, &open).await;
    let both = format!("cat ~/linked {}", shared.path().display());
    assert_eq!(outside(&place, &both), "changed\nchanged\n");
    check(&place, &coder, false, &["echo > new.lock"]).await;
}

/// Where namespaces are allowed, this runs itself again in a user namespace that allows no more.
#[tokio::test]
async fn without_namespaces_the_basic_sandbox_is_in_force_and_says_so() {
    let Some(()) = needs(Shell::check_sandbox()) else { return };
    let Some(place) = closed_place() else { return };
    if Shell::check_namespaces().is_ok() {
        let refuse = "echo 0 > /proc/sys/user/max_mnt_namespaces && exec \"$0\" \"$@\"";
        let mut again = Command::new("unshare");
        again.args(["-Ur", "sh", "-c", refuse]).arg(std::env::current_exe().unwrap());
        let output =
            again.args(["--exact", std::thread::current().name().unwrap()]).output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    }
    let (person, server) =
        (Always::says(false), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    let coder = auto(&place)
        .person(person.clone())
        .allow(format!("fetch(127.0.0.1:{port})").parse().unwrap());
    let coder = coder.start().await.unwrap();
    for text in [person.heard(), status(&coder).await] {
        assert!(
            text.contains("basic sandbox is in force") && text.contains("user.max_user_namespaces"),
            "{text}"
        );
    }
    check(&place, &coder, true, &["touch made"]).await;
    check(&place, &coder, false, &["touch ~/new", &format!("exec 3<>/dev/tcp/127.0.0.1/{port}")])
        .await;
    let text = call(
        &coder,
        "bash",
        json!({"command": "test -t 0 && echo fine > /dev/stderr", "tty": true}),
    )
    .await
    .text();
    assert!(text.starts_with("fine"), "{text}");
}
