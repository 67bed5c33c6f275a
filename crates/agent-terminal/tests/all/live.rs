//! A person at a terminal.

use std::fs;

use rustix::process::Signal;

use crate::pty::Pty;

const ESC: &str = "\x1b";
const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const LEFT: &str = "\x1b[D";

fn wait_until_idle(pty: &mut Pty, turns: usize) {
    pty.wait_until("the turn's end", |pty| {
        pty.text().matches(" out · ").count() + pty.text().matches("reported · ").count() == turns
    });
}

#[test]
fn enter_steers_and_tab_queues() {
    let mut pty = Pty::live(80, &[]);
    pty.say("hold", "\n  tick");
    pty.press("later\t");
    pty.wait_for("queued: later");
    pty.say("换个方案", "steering: 换个方案");
    fs::write(pty.folder.path().join("go"), "").unwrap();
    wait_until_idle(&mut pty, 1);
    let text = pty.text();
    let order = ["✓ bash", "> 换个方案", "]+换个方案.", "> later", "heard later."]
        .map(|it| text.find(it).unwrap());
    assert!(order.is_sorted() && !text.contains("steering:"), "{text}");
}

#[test]
fn shift_tab_changes_the_mode_and_one_key_accepts_a_plan() {
    for (key, mode) in [("\r", "ask mode ·"), ("\x05", "edits mode ·"), ("\x01", "auto mode ·")]
    {
        let mut pty = Pty::live(120, &[]);
        for next in ["edits mode", "auto mode", "plan mode"] {
            pty.press("\x1b[Z");
            pty.wait_for(next);
        }
        pty.say("how?", "Accept the plan");
        pty.press(key);
        wait_until_idle(&mut pty, 2);
        let text = pty.text();
        assert!(text.contains("> Go ahead with the plan.") && text.contains(mode), "{text}");
        assert!(!text.contains("Accept the plan"), "{text}");
    }
}

#[test]
fn calls_look_the_same_however_their_results_are_worded() {
    let wanted = [
        "✓ edit notes",
        "  @@ -4,4 +4,4 @@\n   4\n   5\n   6\n  -7\n  +8",
        "✓ bash cat notes",
        "  … 2 lines (/last)\n  3\n  4\n  5\n  6\n  8",
        "✗ bash echo no; test -e absent",
        "  no\n  [exit status 1]",
    ];
    for (marker, heard) in [("as-it-is", "heard Edited notes."), ("reword", "heard Other words.")] {
        let mut pty = Pty::live(80, &[]);
        fs::write(pty.folder.path().join("notes"), "1\n2\n3\n4\n5\n6\n7\n").unwrap();
        fs::write(pty.folder.path().join(marker), "").unwrap();
        pty.say("work", heard);
        let text = pty.text();
        let calls =
            text.lines().skip_while(|row| !row.starts_with('✓')).take_while(|row| !row.is_empty());
        let without_times = calls.map(|row| row.split(" · ").next().unwrap());
        assert_eq!(Vec::from_iter(without_times).join("\n"), wanted.join("\n"));
    }
}

#[test]
fn last_draws_an_edit_from_its_details() {
    let mut pty = Pty::live(80, &[]);
    fs::write(pty.folder.path().join("notes"), "6\n7\n").unwrap();
    fs::write(pty.folder.path().join("reword"), "").unwrap();
    pty.say("edit", "heard Other words.");
    pty.say("/last", "/notes\n@@ -1,2 +1,2 @@\n 6\n-7\n+8\n");
}

#[test]
fn an_abort_gives_undelivered_messages_back() {
    for key in [ESC, "\x03"] {
        let mut pty = Pty::live(80, &[]);
        pty.say("hold", "\n  tick");
        pty.say("first", "steering: first");
        pty.press("draft");
        pty.press(key);
        wait_until_idle(&mut pty, 1);
        assert!(pty.text().contains("> first\n  draft\n"), "{}", pty.text());
        pty.say("", "first/draft.");
    }
}

#[test]
fn ctrl_c_clears_the_draft_and_then_leaves() {
    let mut pty = Pty::live(80, &[]);
    pty.press("draft");
    pty.wait_for_row("> draft");
    pty.press("\x03");
    pty.wait_for_row(">");
    pty.press("\x03");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn a_signal_restores_the_terminal_and_keeps_what_was_said() {
    let mut pty = Pty::live(80, &[]);
    pty.say("stall", "half said");
    pty.signal(Signal::TERM);
    assert_eq!(pty.exit_code(), 143);
    assert_eq!(pty.text().matches("half said").count(), 1);
}

fn tab_to_the_question(pty: &mut Pty) {
    pty.wait_for("Tab answers");
    pty.press("\t");
    pty.wait_for_row("[y/a/n]");
}

#[test]
fn an_approval_shows_all_and_takes_no_key_meant_for_the_draft() {
    let mut pty = Pty::live(80, &[]);
    let file = pty.folder.path().join("new.txt");
    pty.say("change", "+seen<U+200B>line");
    pty.press("y\r");
    // However long the user pauses, the draft keeps the keys until Tab.
    pty.wait_for("Tab answers");
    pty.press("\x15y\r\x1b[C!");
    pty.wait_for_row("> y!");
    pty.press("\x7f");
    pty.wait_for_row("> y");
    tab_to_the_question(&mut pty);
    assert!(!file.exists() && pty.written.contains(&0x07));
    pty.say("yes and", "> yyes and");
    tab_to_the_question(&mut pty);
    pty.say("n too soon", "the user said no: too soon.");
    assert!(!file.exists());
    wait_until_idle(&mut pty, 1);
    pty.wait_for_row("> yyes and");

    pty.press("\x15change\r");
    pty.wait_for_row("[y/a/n]");
    pty.say("y", "✓ write new.txt");
    assert!(file.exists());
}

#[test]
fn the_line_mode_asks_too_and_draws_nothing() {
    for (mode, environment) in [("plain", &[][..]), ("repl", &[("TERM", "dumb")]), ("change", &[])]
    {
        let mut pty = Pty::start(mode, 80, environment);
        if mode != "change" {
            pty.wait_for_row(">");
            pty.press("change\ry\r");
        }
        pty.wait_for_row("[y/a/n]");
        assert!(pty.text().contains("+seen<U+200B>line") && pty.written.contains(&0x07));
        pty.say("n not now", "heard Denied: the user said no: not now.");
        assert!(!pty.written.contains(&0x1b) || mode == "change", "{:?}", pty.written);
    }
}

#[test]
fn a_paste_is_one_message() {
    for paste in ["\x1b[200~one\rtwo\r\x1b[201~", "one\rtwo\r"] {
        let mut pty = Pty::live(80, &[]);
        pty.press(paste);
        pty.wait_for("> one\n  two\n");
        pty.press(LEFT);
        pty.wait_for_row("  two");
        pty.press("\x05\r");
        pty.wait_for("heard one/two.");
    }
}

#[test]
fn the_cursor_counts_wide_characters_as_two_cells() {
    let mut pty = Pty::live(20, &[]);
    pty.press("a中文e\u{301}");
    pty.wait_until("the cursor", |pty| pty.cursor().1 == 8);
    pty.press(&LEFT.repeat(2));
    pty.wait_until("the cursor", |pty| pty.cursor().1 == 5);
    pty.press("一二三四五六七");
    pty.wait_for_row("  七文e\u{301}");
    assert_eq!(pty.cursor().1, 4);
}

#[test]
fn a_long_answer_lands_in_the_scrollback_once_at_any_width() {
    let mut pty = Pty::live(80, &[]);
    pty.press("a draft that is wider than twenty");
    pty.wait_for("twenty");
    pty.resize(20);
    pty.wait_for("> a draft that is");
    pty.wait_for_row("  y");
    pty.say("\x15list", "0 out");
    let text = pty.text();
    assert!((0..200).all(|n| text.matches(&format!("• item-{n:03} 中文")).count() == 1), "{text}");
    assert_eq!(text.matches("ask mode").count(), 1, "{text}");
}

#[test]
fn control_sequences_are_shown_and_no_color_is_kept() {
    let mut pty = Pty::live(80, &[("NO_COLOR", "1")]);
    pty.say("escape", "a␛[2J␛]0;title␇b");
    wait_until_idle(&mut pty, 1);
    pty.say("fail", "bad␛[31m key");
    let written = String::from_utf8_lossy(&pty.written);
    assert!(!(31..=36).any(|colour| written.contains(&format!("\x1b[{colour}m"))));
}

#[test]
fn reasoning_can_be_hidden() {
    let mut pty = Pty::live(80, &[]);
    pty.say("think", "tokens in");
    pty.press("/rea\t");
    pty.say("", "now hidden");
    pty.press("think\r");
    wait_until_idle(&mut pty, 2);
    assert_eq!(pty.text().matches("pondering").count(), 1);
}

#[test]
fn files_and_commands_reach_the_model() {
    let mut pty = Pty::live(200, &[]);
    fs::write(pty.folder.path().join("my notes.txt"), "tangerine").unwrap();
    pty.say("!echo $((6*7))", "\n42\n");
    pty.press("see @no\t");
    pty.wait_for_row("> see @\"my notes.txt\"");
    pty.say("", "tangerine");
    let text = pty.text();
    assert!(text.contains("/42/") && !text.contains("history changed"), "{text}");
}

#[test]
fn history_is_saved_and_searched() {
    let mut pty = Pty::live(80, &[]);
    for (turns, line) in (1..).zip(["apple", "pear"]) {
        pty.press(&format!("{line}\r"));
        wait_until_idle(&mut pty, turns);
    }
    pty.press(&format!("new{UP}"));
    pty.wait_for_row("> pear");
    pty.press(DOWN);
    pty.wait_for_row("> new");
    pty.press(&format!("{UP}s{UP}{DOWN}"));
    pty.wait_for_row("> pears");
    pty.press("\x12PP\r");
    pty.wait_for_row("> apple");
    assert_eq!(
        fs::read_to_string(pty.folder.path().join(".history")).unwrap(),
        "\"apple\"\n\"pear\"\n"
    );
}

#[test]
fn a_list_is_filtered_and_picked_from() {
    let mut pty = Pty::live(80, &[]);
    pty.say("/fruit", "› apple");
    pty.say(&format!("l{DOWN}"), "picked Choice(2)");
    pty.say("/fruit", "› apple");
    pty.press(ESC);
    pty.wait_for("picked Cancelled");
}

#[test]
fn the_draft_survives_the_editor_and_a_suspend() {
    let mut pty = Pty::live(80, &[("VISUAL", "sh -c 'echo \" edited\" >> \"$0\"'")]);
    pty.press("draft\x07");
    pty.wait_for_row("> draft edited");
    pty.press("\x18\x05");
    pty.wait_for_row("> draft edited edited");
    // No shell controls this job, so the system lets it go straight on.
    pty.press("\x1a!");
    pty.wait_for_row("> draft edited edited!");
    pty.press("\x15\x04");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn an_approved_command_shows_its_output_and_always_is_remembered() {
    let mut pty = Pty::live(80, &[]);
    pty.press("touch\r");
    pty.wait_for_row("[y/a/n]");
    pty.say("a", "always allowed: bash(touch");
    wait_until_idle(&mut pty, 1);
    pty.press("touch\r");
    wait_until_idle(&mut pty, 2);
    assert_eq!(pty.text().matches("\n  made-0\n").count(), 2, "{}", pty.text());
}

#[test]
fn a_panic_in_a_turn_leaves_the_prompt_working() {
    let mut pty = Pty::live(80, &[]);
    pty.say("panic", "error: the run crashed: the model broke");
    pty.say("again", "again.");
    assert_eq!(pty.text().matches("ask mode").count(), 1, "{}", pty.text());
}

#[test]
fn a_panic_of_the_program_restores_the_terminal_and_spares_the_draft() {
    let mut pty = Pty::start("crash", 80, &[("RUST_BACKTRACE", "0")]);
    pty.wait_for("ask mode");
    pty.press("draft");
    pty.wait_for_row("> draft");
    fs::write(pty.folder.path().join("go"), "").unwrap();
    assert_eq!(pty.exit_code(), 101);
    let text = pty.text();
    assert!(text.contains("> draft\n") && text.contains("\nthe program broke"), "{text}");
}

#[test]
fn a_second_signal_forces_the_exit_and_restores_the_terminal() {
    for (signal, code) in [(Signal::INT, 130), (Signal::TERM, 143)] {
        let mut pty = Pty::live(80, &[]);
        fs::write(pty.folder.path().join("slow"), "").unwrap();
        pty.say("stall", "half said");
        pty.signal(signal);
        pty.wait_for("stopping");
        pty.signal(signal);
        assert_eq!(pty.exit_code(), code);
        assert!(!pty.text().contains("interrupted"), "it waited for the turn's end");
    }
}

#[test]
fn a_turn_goes_on_in_the_background() {
    let mut pty = Pty::in_shell();
    pty.say("hold", "\n  tick");
    pty.press("draft\x1a");
    pty.wait_for_row("shell$");
    pty.say("bg; touch go; sleep 0.3; jobs", "Running");
    pty.say("fg", "heard tick");
    pty.wait_for_row("> draft");
}

#[test]
fn a_stopped_job_can_be_continued_or_killed() {
    let mut pty = Pty::in_shell();
    pty.press("draft");
    pty.wait_for_row("> draft");
    pty.stop_job();
    pty.wait_for_row("shell$");
    pty.press("fg\r");
    pty.wait_for_row("> draft");
    pty.press("\x1a");
    pty.wait_for_row("shell$");
    // An idle bash can miss the end of a job, so it is kept busy.
    pty.say("kill %1; while kill -0 %1; do sleep 0.02; done", "Exit 143");
}

#[test]
fn a_json_answer_is_not_taken_for_markdown() {
    let mut pty = Pty::start("json", 80, &[]);
    pty.wait_for("ask mode");
    pty.say("data", "tokens in");
    let text = pty.text();
    assert!(text.contains("{\n  \"note\": \"*a* \\\"b\\\"\"\n}"), "{text}");
    assert_eq!(text.matches("note").count(), 1);
}
