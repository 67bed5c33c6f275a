//! `@path`, `!command` and slash commands, typed and from a script.

use agent_coder::{Action, Coder, Line, Mode, Origin, Prompt, ToolContext};

use crate::person::Always;
use crate::place::{Place, write};

fn prompt(coder: &Coder, line: &str, origin: Origin) -> Prompt {
    match coder.interpret(line, origin).unwrap() {
        Line::Prompt(prompt) => prompt,
        other => panic!("{line} is {other:?}"),
    }
}

async fn slash(coder: &Coder, line: &str, origin: Origin) -> String {
    let Line::Slash(command) = coder.interpret(line, origin).unwrap() else { panic!("{line}") };
    match command.run().await.unwrap() {
        Action::Show(text) | Action::Switched(text) => text,
        other => panic!("{line} gave {other:?}"),
    }
}

#[tokio::test]
async fn a_sentence_may_go_on_right_after_a_path() {
    let place = Place::new(false);
    place.put("说明a.md", "text");
    let coder = place.builder().start().await.unwrap();
    let notes = |typed| prompt(&coder, typed, Origin::Typed).notes;
    for typed in ["看看@说明a.md里的main函数", "@说明a.md:12", "(@说明a.md).", "@说明a.md's end"]
    {
        assert_eq!(notes(typed), ["attached 说明a.md"], "{typed}");
    }
    assert!(notes("@说明a.md.bak me@说明a.md").is_empty());
}

#[tokio::test]
async fn a_denied_file_is_not_attached_by_any_name() {
    let place = Place::new(false);
    place.put("private/plan.txt", "hidden");
    place.put(".env", "named by its owner");
    std::os::unix::fs::symlink("private/plan.txt", place.project.join("link")).unwrap();
    let coder = place.builder().deny("read(private/**)".parse().unwrap()).start().await.unwrap();
    for typed in ["@private/plan.txt", "@link", "@private/../private/plan.txt"] {
        let refused = prompt(&coder, typed, Origin::Typed);
        assert_eq!(refused.input.content().len(), 1);
        assert!(refused.notes[0].contains("the rule read(private/**) forbids it"), "{refused:?}");
    }
    assert_eq!(prompt(&coder, "@.env", Origin::Typed).notes, ["attached .env"]);
}

#[tokio::test]
async fn home_is_known_only_from_a_config() {
    let [without, with] = Place::both_ways();
    for (place, attached) in [(without, 0), (with, 1)] {
        std::fs::write(place.home.join("todo"), "text").unwrap();
        let coder = place.builder().start().await.unwrap();
        assert_eq!(prompt(&coder, "@~/todo", Origin::Typed).notes.len(), attached);
    }
}

#[tokio::test]
async fn only_a_typed_line_runs_a_command_or_attaches_a_file() {
    let place = Place::new(false);
    place.put("a.txt", "text");
    let coder = place.builder().mode(Mode::ReadOnly).start().await.unwrap();
    for line in ["!touch made", "@a.txt"] {
        assert_eq!(prompt(&coder, line, Origin::Script).input, line.into());
    }

    let typed = coder.interpret("! touch made; echo $((6 * 7))", Origin::Typed).unwrap();
    let Line::Shell(command) = typed else { panic!("{typed:?}") };
    command.run(ToolContext::new("own")).await.unwrap();
    assert_eq!(place.read("made").as_deref(), Some(""));
    assert!(coder.session().messages()[0].text().contains("\n42\n"));
}

#[tokio::test]
async fn a_typed_undo_needs_a_yes_and_a_scripts_does_not() {
    let place = Place::new(false);
    let builder = place.builder().mode(Mode::Auto);
    for (builder, origin, is_undone) in [
        (builder.clone().person(Always::says(true)), Origin::Typed, true),
        (builder.clone(), Origin::Script, true),
        (builder, Origin::Typed, false),
    ] {
        let coder = builder.start().await.unwrap();
        write(&coder, "a.txt").await;
        let report = slash(&coder, "/undo", origin).await;
        assert_eq!(place.read("a.txt").is_none(), is_undone, "{report}");
    }
}

#[tokio::test]
async fn status_names_the_programs_own_model_and_no_users_folder() {
    let place = Place::new(false);
    let coder = place.builder().start().await.unwrap();
    let (folder, id) = (place.project.display(), coder.session().id());
    let model = coder.session().provider().model().id.clone();
    let status = slash(&coder, "/status", Origin::Script).await;
    // Which sandbox there is depends on the machine.
    let rows: Vec<_> = status.lines().filter(|row| !row.starts_with("sandbox ")).collect();
    assert_eq!(
        rows.join("\n"),
        format!(
            "model     {model}\nfolder    {folder}\nmode      ask (rules: 0 allow, 0 deny)\n\
             limits    200 rounds a turn\nsession   {id} (nothing saved)"
        )
    );
}
