//! `doctor`, help, completions and the manual page.

use crate::stage::{KEY, Stage, refuse_key};

#[test]
fn the_doctor_names_what_is_in_force_and_tests_it() {
    let stage = Stage::new();
    stage.put("agent/config.toml", "max_turns = 9");
    stage.put("work/.agents/skills/tidy/SKILL.md", "---\nname: tidy\ndescription: Tidy up\n---\n");
    let out = stage.run(&["doctor", "-m", "patient"]).ok().out;
    assert!(out.contains("skills/tidy\n"), "{out}");
    for words in
        ["agent/config.toml", "9 rounds", "patient", "OPENAI_API_KEY", &stage.url(), "answered"]
    {
        assert!(out.contains(words), "{out}");
    }
    assert!(!out.contains(KEY) && stage.requests().len() == 1 && stage.offered_tools().is_empty());

    stage.script([refuse_key()]);
    assert!(!stage.run(&["doctor"]).ends(1, "bad key").err.contains(KEY));
    assert!(
        stage
            .run(&["--provider", "groq", "doctor"])
            .ends(2, "GROQ_API_KEY")
            .out
            .contains("config.toml")
    );
}

#[test]
fn help_is_grouped_and_ends_with_examples() {
    let stage = Stage::new();
    let help = stage.run(&["--help"]).ok().out;
    assert!(
        ["\nModel:\n", "\nLimits:\n", "\nSessions:\n"].iter().all(|group| help.contains(group))
    );
    assert!(help.trim_end().rsplit("\n\n").next().unwrap().starts_with("Examples:"), "{help}");
    assert_eq!(
        stage.run(&["--version"]).ok().out,
        concat!("agent ", env!("CARGO_PKG_VERSION"), "\n")
    );
}

#[test]
fn completions_and_the_manual_need_no_settings() {
    let stage = Stage::without_provider();
    stage.put("agent/config.toml", "broken");
    for shell in ["bash", "zsh", "fish"] {
        assert!(stage.run(&["completions", shell]).ok().out.contains("read-only"), "{shell}");
    }
    let page = stage.run(&["--manual"]).ok().out;
    assert!(page.contains(".TH agent 1") && page.contains("\nagent doctor\n"), "{page}");
}
