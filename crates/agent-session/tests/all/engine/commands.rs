use agent_session::commands::Command;

use super::*;

#[tokio::test]
async fn lines_are_sorted_into_commands_prompts_and_nothing() {
    let session = Session::builder(agreeable()).build().unwrap();
    for (line, expected) in [
        ("  ", "Nothing"),
        ("/exit", "Exit"),
        (" /quit now", "Exit"),
        ("/help", "/compact [FOCUS]"),
        ("/claer", "did you mean /clear?"),
        ("/nonsense", "error: there is no command /nonsense"),
        ("/etc/hosts is odd", "Prompt("),
        ("hello /clear", "Prompt("),
        ("/sessions", "not being saved"),
        ("/compact", "nothing to compact"),
    ] {
        let shown = command(&session, line).await;
        assert!(shown.contains(expected), "{line}: {shown}");
    }
}

#[test]
fn a_command_tells_a_front_end_when_it_may_run_and_how_to_show_it() {
    let commands = Commands::new();
    let names_where = |holds: fn(&Command) -> bool| {
        let list = commands.list();
        list.iter().filter(|it| holds(it)).map(Command::name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        names_where(|_| true),
        "help clear compact context tree undo redo rewind diff sessions resume name exit quit"
    );
    assert_eq!(
        names_where(Command::is_allowed_during_turn),
        "help context tree sessions name exit quit"
    );
    assert_eq!(names_where(Command::is_verbatim), "diff");
    assert_eq!(names_where(Command::shows_diff), "diff");

    assert_eq!(commands.for_line(" /diff last").unwrap().name(), "diff");
    for line in ["diff", "/diff/x", "/nonsense", ""] {
        assert!(commands.for_line(line).is_none(), "{line}");
    }
}

#[tokio::test]
async fn clear_starts_a_new_session_and_resume_returns_to_the_old() {
    let session = stored(&agreeable()).build().unwrap();
    say(&session, "the word is pineapple").await;
    command(&session, "/name fruit talk").await;
    let old = session.id();

    command(&session, "/clear").await;
    assert!(session.messages().is_empty() && session.id() != old);
    assert_eq!(command(&session, "/sessions").await, format!("{old}  just now     fruit talk"));

    command(&session, &format!("/resume {}", &old.as_str()[..6])).await;
    assert_eq!(texts(&session.messages()), ["the word is pineapple", "ok"]);
}

#[tokio::test]
async fn the_tree_indents_only_where_it_forks() {
    let session = stored(&agreeable()).build().unwrap();
    for prompt in ["one", "two", "three"] {
        say(&session, prompt).await;
    }
    session.rewind(1).await.unwrap();
    say(&session, "four\nlines").await;
    session.rewind(3).await.unwrap();
    let tree = "0. (start)\n1. one\n├─ 2. two\n│  3. three  <- you are here\n└─ 4. four lines";
    assert_eq!(command(&session, "/tree").await, tree);
    assert_eq!(texts(&session.messages()), ["one", "ok", "two", "ok", "three", "ok"]);
    assert!(session.rewind(5).await.is_err());
}

#[tokio::test]
async fn context_shows_the_window_the_cache_and_the_last_break() {
    let mut usage = Usage::new(200, 50);
    usage.cache_read = 150;
    let model = || Scripted::from_fn(move |_| Step::say("ok").usage(usage));
    let session = Session::builder(model()).build().unwrap();
    say(&session, "one").await;
    session.set_provider(with_window(model(), "small", 1000));
    say(&session, "two").await;
    let shown = command(&session, "/context").await;
    for expected in [
        "250 of 1000 tokens (25%)",
        "your messages",
        "Cache hits: 75%",
        "prefix: the model is now test/small",
    ] {
        assert!(shown.contains(expected), "{shown}");
    }
}

#[tokio::test]
async fn nothing_changes_under_a_live_turn() {
    let session = stored(&Scripted::new([Step::say("x").then_stall()])).build().unwrap();
    let _run = session.run_turn("go").unwrap();
    assert!(
        session.clear().await.is_err()
            && session.rewind(0).await.is_err()
            && session.compact("").is_err()
    );
}
