//! Skills, `/init` and `/remember`.

use std::fs;
use std::path::Path;

use agent_loop::RunOptions;
use agent_loop::providers::{Scripted, Step};
use agent_session::commands::Commands;
use agent_session::skills::{Skills, init_command, remember_command};
use agent_session::{Context, Session};
use serde_json::json;
use tempfile::TempDir;

use super::{assert_has, command, everything_in, results, say};

fn put(folder: &Path, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(folder.join(name)).unwrap();
    fs::write(folder.join(name).join("SKILL.md"), bytes).unwrap();
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn session(model: &Scripted, skills: &Skills) -> Session {
    let context = skills.add_to(Context::new("/").without_project());
    let options = RunOptions::new().tools(&skills.tools());
    Session::builder(model.clone()).prompt_context(context).options(options).build().unwrap()
}

async fn system_prompt(skills: &Skills) -> String {
    let model = Scripted::new([Step::say("ok")]);
    say(&session(&model, skills), "hi").await;
    model.requests()[0].system().into()
}

#[tokio::test]
async fn a_body_is_loaded_only_on_demand() {
    let folder = TempDir::new().unwrap();
    put(
        folder.path(),
        "release",
        "---\nname: release\ndescription: Cut one\n---\nTag $ARGUMENTS.\n",
    );
    put(
        folder.path(),
        "help",
        "---\ndescription: Shadow\ndisable-model-invocation: true\n---\nBoo",
    );
    let skills = Skills::load([folder.path(), Path::new("/no/such/folder")]);
    let load = |name| json!({ "name": name, "arguments": "2.0" });
    let model = Scripted::new([
        Step::call("skill", load("release")).and_call("skill", load("help")),
        Step::say("ok"),
    ]);
    let session = session(&model, &skills);
    say(&session, "go").await;

    let first = everything_in(&model.requests()[0]);
    assert!(
        first.contains("- release: Cut one\n")
            && !first.contains("Tag")
            && !first.contains("Shadow")
    );
    assert_has(
        &results(&session)[0].text(),
        &format!("{}/release\n\nTag 2.0.", folder.path().display()),
    );
    assert_eq!(results(&session)[1].text(), "There is no skill `help`. The skills are: release.");

    let commands = Commands::new();
    skills.add_commands(&commands);
    assert_has(&command(&commands, &session, "/release 1.2").await, "Tag 1.2.");
    assert_has(&command(&commands, &session, "/help").await, "/release [ARGS]");
    assert_eq!(skills.warnings(), [""; 0]);
}

#[tokio::test]
async fn without_skills_nothing_is_sent() {
    let skills = Skills::load(["/no/such/folder"]);
    assert!(skills.tools().specs().is_empty() && !system_prompt(&skills).await.contains("skill"));
}

#[tokio::test]
async fn files_load_as_people_save_them() {
    let plain = "---\nname: pdf\ndescription: \"Café: forms\"\n---\nBody\n";
    let with = |description: &str| plain.replace("\"Café: forms\"", description).into_bytes();
    for (bytes, warnings) in [
        (format!("\u{feff}{plain}").into_bytes(), 0),
        (plain.replace('\n', "\r\n").into_bytes(), 0),
        (utf16(&plain.replace('\n', "\r\n")), 0),
        (format!("\n{}", plain.replace('\n', " \n")).into_bytes(), 0),
        (plain.replace("name: pdf", "name: PDF Forms").into_bytes(), 0),
        (with(">-\n  Café:\n  forms\nargument-hint: [a] [b]\nmetadata:\n  name: no"), 0),
        (with("Café: forms"), 1),
    ] {
        let folder = TempDir::new().unwrap();
        put(folder.path(), "pdf", &bytes);
        let skills = Skills::load([folder.path()]);
        assert_has(&system_prompt(&skills).await, "\n- pdf: Café: forms\n");
        assert_eq!(skills.warnings().len(), warnings, "{:?}", skills.warnings());
    }
}

#[test]
fn a_broken_skill_is_a_warning_that_names_the_file() {
    for (text, why) in [
        ("", "must start with a `---` line"),
        ("---\ndescription: open", "not closed"),
        ("---\nname: a\n---\n", "no `description`"),
        ("---\ndescription: [open\n---\n", "not valid YAML"),
    ] {
        let folder = TempDir::new().unwrap();
        put(folder.path(), "bad", text);
        put(folder.path(), "good", "---\ndescription: Fine\n---");
        let skills = Skills::load([folder.path()]);
        assert_has(&skills.warnings()[0], "bad/SKILL.md was skipped");
        assert_has(&skills.warnings()[0], why);
        assert_eq!(skills.folders().collect::<Vec<_>>(), [folder.path().join("good")]);
    }
}

#[tokio::test]
async fn the_list_is_bounded_and_the_first_of_a_name_wins() {
    let (near, far) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    put(near.path(), "s000", "---\ndescription: Near\n---\n");
    for n in 0..210 {
        put(
            far.path(),
            &format!("s{n:03}"),
            format!("---\ndescription: {}\n---\n", "x".repeat(5000)),
        );
    }
    let skills = Skills::load([near.path(), far.path()]);
    let prompt = system_prompt(&skills).await;
    assert!(
        prompt.len() < 21_000 && prompt.contains("- s000: Near\n") && prompt.contains("- s199\n")
    );
    assert_has(&skills.warnings()[0], "s200/SKILL.md and the skills after it");
}

#[tokio::test]
async fn remember_keeps_the_encoding_and_line_endings() {
    let folder = TempDir::new().unwrap();
    let (file, commands) = (folder.path().join("AGENTS.md"), Commands::new());
    commands.add(remember_command(folder.path()));
    commands.add(init_command(folder.path()));
    let session = Session::builder(Scripted::new([])).build().unwrap();
    assert_has(
        &command(&commands, &session, "/init").await,
        &format!("prompt: Write {}", file.display()),
    );
    assert_has(&command(&commands, &session, "/remember").await, "error: say what");
    command(&commands, &session, "/remember use\ntabs").await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "- use tabs\n");

    for (before, after) in [
        (b"a\r\nb".to_vec(), "a\r\nb\r\n- é\r\n".as_bytes().to_vec()),
        (utf16("a\r\n"), utf16("a\r\n- é\r\n")),
        (b"caf\xe9\n".to_vec(), b"caf\xe9\n".to_vec()),
    ] {
        fs::write(&file, &before).unwrap();
        let shown = command(&commands, &session, "/remember é").await;
        assert_eq!(shown.starts_with("error"), before == after);
        assert_eq!(fs::read(&file).unwrap(), after);
    }

    fs::rename(&file, folder.path().join("profile")).unwrap();
    std::os::unix::fs::symlink("profile", &file).unwrap();
    assert_has(&command(&commands, &session, "/remember x").await, "not to a .md file");
}

#[tokio::test]
async fn in_a_subfolder_the_repositorys_file_is_meant_unless_a_nearer_one_exists() {
    let (root, commands) = (TempDir::new().unwrap(), Commands::new());
    let below = root.path().join("src");
    fs::create_dir(&below).and(fs::create_dir(root.path().join(".git"))).unwrap();
    commands.add(remember_command(&below));
    let session = Session::builder(Scripted::new([])).build().unwrap();
    command(&commands, &session, "/remember far").await;
    fs::write(below.join("AGENTS.md"), "").unwrap();
    command(&commands, &session, "/remember near").await;
    let rules = |folder: &Path| fs::read_to_string(folder.join("AGENTS.md")).unwrap();
    assert_eq!([rules(root.path()), rules(&below)], ["- far\n", "- near\n"]);
}
