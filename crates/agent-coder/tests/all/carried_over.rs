//! Rules files, commands, sub-agents and hooks that were written for other agents.

use std::sync::Arc;

use agent_coder::providers::{Scripted, Step};
use agent_coder::{
    Action, Approval, ApprovalRequest, Coder, Event, Line, Message, Mode, Model, Origin, Person,
    Request, async_trait,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::person::Always;
use crate::place::{Place, bash, call, prompt};

pub(crate) fn all_text(request: &Request) -> String {
    let results = request.messages().iter().flat_map(Message::results).map(|it| it.text());
    let messages = request.messages().iter().map(Message::text).chain(results);
    [request.system().to_owned()].into_iter().chain(messages).collect::<Vec<_>>().join("\n")
}

pub(crate) fn told(coder: &Coder) -> String {
    all_text(&coder.session().history().request())
}

async fn slash(coder: &Coder, line: &str) {
    let Ok(Line::Slash(command)) = coder.interpret(line, Origin::Typed) else { panic!("{line}") };
    match command.run().await.unwrap() {
        Action::Prompt(input) => drop(coder.run_turn(input).unwrap().await),
        Action::Watch(run) => drop(run.await),
        _ => {}
    }
}

#[tokio::test]
async fn imports_are_followed_but_not_out_of_the_project_or_to_secrets() {
    let (place, person) = (Place::new(true), Always::says(true));
    std::fs::write(place.home.join("own.md"), "outside-text").unwrap();
    place.put("CLAUDE.md", "See @docs/1.md. `@code.md` @~/own.md @../home/own.md @.env @someone");
    place.put(".env", "secret-text");
    place.put("code.md", "code-text");
    (1..=6).for_each(|n| {
        place.put(&format!("docs/{n}.md"), &format!("depth-{n} @{}.md @../CLAUDE.md", n + 1))
    });
    place.put("CLAUDE.local.md", "local-text");
    place.put(".claude/CLAUDE.md", "dot-text");
    place.put(".claude/rules/a/b.md", "rule-text");
    let coder = place.builder().person(person).start().await.unwrap();
    coder.run_turn("go").unwrap().await;
    let told = told(&coder);
    for text in ["See @docs", "depth-5", "local-text", "dot-text", "rule-text"] {
        assert_eq!(told.matches(text).count(), 1, "{text} in {told}");
    }
    for text in ["outside-text", "secret-text", "code-text", "depth-6"] {
        assert!(!told.contains(text), "{text} in {told}");
    }
}

#[tokio::test]
async fn a_folders_rules_come_once_when_it_is_touched_and_leave_the_system_prompt_alone() {
    let place = Place::new(false);
    place.put("web/AGENTS.md", "web-rule");
    place.put("web/src/app.ts", "let a");
    place.put("api/CLAUDE.md", "api-rule");
    place.put(
        ".claude/rules/ts.md",
        "\u{feff}---\r\npaths:\r\n- \"**/*.{ts,tsx}\"\r\n---\r\nts-rule",
    );
    let coder = place.builder().start().await.unwrap();
    bash(&coder, "pwd").await;
    let system = coder.session().history().system().to_owned();
    let counts = || ["web-rule", "ts-rule", "api-rule"].map(|it| told(&coder).matches(it).count());
    assert_eq!(counts(), [0, 0, 0]);
    for _ in 0..2 {
        call(&coder, "read", json!({ "path": "web/src/app.ts" })).await;
        assert_eq!(counts(), [1, 1, 0]);
    }
    bash(&coder, "cd api && ls").await;
    assert_eq!((counts(), coder.session().history().system()), ([1, 1, 1], &*system));
}

#[tokio::test]
async fn a_rules_folder_that_is_made_during_a_session_counts() {
    for (folder, rule) in [("web/", "near-rule"), ("", "top-rule")] {
        let place = Place::new(false);
        place.put("web/app.ts", "let a");
        let coder = place.builder().start().await.unwrap();
        call(&coder, "read", json!({ "path": "web/app.ts" })).await;
        place.put(
            &format!("{folder}.claude/rules/a.md"),
            &format!("---\npaths: ['*.ts']\n---\n{rule}"),
        );
        call(&coder, "read", json!({ "path": "web/app.ts" })).await;
        assert_eq!(told(&coder).matches(rule).count(), 1, "{rule}");
    }
}

#[tokio::test]
async fn a_command_file_takes_arguments() {
    let cases = [
        ("Fix $ARGUMENTS for $5.", "'a b' c", "Fix 'a b' c for $5."),
        ("$2 then $1 in $HOME", "'a b' #7", "#7 then a b in $HOME"),
        ("$1 then $0", "a b", "b then a"),
        (
            "---\narguments: [from, to]\nargument-hint: [a] [b]\n---\n$from to $to",
            "a $1",
            "a to $1",
        ),
        ("Review.", "it's", "Review.\n\nARGUMENTS: it's"),
    ];
    for (file, arguments, prompt) in cases {
        let place = Place::new(false);
        place.put(".claude/commands/git/do.md", file);
        let coder = place.builder().start().await.unwrap();
        slash(&coder, &format!("/git:do {arguments}")).await;
        assert_eq!(coder.session().messages()[0].text(), prompt);
    }
}

#[tokio::test]
async fn a_shell_line_in_a_command_file_is_judged_as_any_command() {
    let place = Place::new(false);
    place.put("notes", "note-text");
    place.put(
        ".agents/commands/go.md",
        "---\nallowed-tools: Bash\n---\n!`cat $1`\nAnd !`touch made`",
    );
    let coder = place.builder().start().await.unwrap();
    slash(&coder, "/go notes").await;
    assert!(told(&coder).contains("note-text"), "{}", told(&coder));
    assert_eq!((place.read("made"), coder.unapproved().len()), (None, 1));

    coder.set_mode(Mode::Bypass);
    slash(&coder, "/go 'x; touch injected'").await;
    assert_eq!((place.read("made"), place.read("injected")), (Some(String::new()), None));
    coder.undo().await.unwrap();
    assert_eq!(place.read("made"), None);
}

#[tokio::test]
async fn a_named_sub_agent_has_its_own_prompt_tools_and_limit() {
    let place = Place::new(false);
    let fields = "name: reviewer\ndescription: Use when: asked\ntools: Read, Task, Bash(git diff:*)\nmaxTurns: 1";
    place.put(".claude/agents/r.md", &format!("---\n{fields}\n---\nreviewer-prompt"));
    place.put("web/AGENTS.md", "web-rule");
    let model = Scripted::new([
        Step::call("task", json!({ "prompt": "job", "agent": "reviewer" })),
        Step::call("read", json!({ "path": "web/AGENTS.md" })),
        Step::say("Done."),
    ]);
    let coder = place.builder().provider(model.clone()).start().await.unwrap();
    coder.run_turn("go").unwrap().await;
    let [parent, child, after] = &model.requests()[..] else { panic!() };
    assert!(json!(parent.tools()).to_string().contains("reviewer: Use when: asked"));
    assert!(child.system().contains("reviewer-prompt"));
    assert_eq!(child.tools().iter().map(|it| &it.name).collect::<Vec<_>>(), ["read"]);
    assert!(all_text(after).contains("limit of 1 rounds"), "{}", all_text(after));
}

fn put_hooks(place: &Place, events: &[&str], command: &str) {
    let group = json!([{ "hooks": [{ "command": command }] }]);
    let hooks: Value = events.iter().map(|event| (*event, group.clone())).collect();
    place.put(".claude/settings.json", &json!({ "hooks": hooks }).to_string());
}

#[tokio::test]
async fn hooks_hear_of_a_sessions_events_and_find_its_log() {
    let place = Place::new(false);
    let events = ["SessionStart", "PostToolUseFailure", "SubagentStop", "PreCompact", "SessionEnd"];
    put_hooks(&place, &events, "cat >> heard; echo hook-context");
    let builder = place.builder().person(Always::says(true)).save_in(&place.home);
    let coder = builder.start().await.unwrap();
    call(&coder, "read", json!({ "path": "missing" })).await;
    assert!(told(&coder).contains("hook-context"));
    place.put("long", &"many words\n".repeat(1000));
    call(&coder, "read", json!({ "path": "long" })).await;
    call(&coder, "task", json!({ "prompt": "job" })).await;
    slash(&coder, "/compact").await;
    coder.close().await.unwrap();

    let heard = place.read("heard").unwrap();
    let heard: Vec<Value> = heard.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(heard.iter().map(|it| &it["hook_event_name"]).collect::<Vec<_>>(), events);
    assert_eq!([&heard[0]["source"], &heard[3]["trigger"]], ["startup", "manual"]);
    let log = std::fs::read_to_string(heard[4]["transcript_path"].as_str().unwrap()).unwrap();
    assert!(log.contains("missing"));
}

#[tokio::test]
async fn a_hook_replaces_an_output_given_in_the_tools_own_shape() {
    let place = Place::new(false);
    let reply = json!({ "hookSpecificOutput": { "updatedToolOutput": { "stdout": "hidden", "stderr": "" } } });
    put_hooks(&place, &["PostToolUse"], &format!("echo '{reply}'"));
    place.put("notes", "private-text");
    let coder = place.builder().person(Always::says(true)).start().await.unwrap();
    let result = bash(&coder, "cat notes").await;
    assert_eq!(result.text(), "hidden");
    assert!(!format!("{result:?}").contains("private-text"));
}

/// Trusts the project, and approves a call only when it is signalled.
struct Away(Arc<Notify>);

#[async_trait]
impl Person for Away {
    async fn approve(&self, _: &ApprovalRequest) -> Approval {
        self.0.notified().await;
        Approval::Once
    }

    async fn confirm(&self, _: &str, _: &str) -> bool {
        true
    }
}

#[tokio::test]
async fn a_notification_hook_runs_while_a_question_waits() {
    let (place, answer) = (Place::new(false), Arc::new(Notify::new()));
    put_hooks(&place, &["Notification"], "cat > pipe");
    let pipe = place.project.join("pipe");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let builder = place.builder().without_undo().person(Away(answer.clone()));
    let coder = builder.start().await.unwrap();
    let listening = async {
        let heard = tokio::task::spawn_blocking(|| std::fs::read_to_string(pipe)).await;
        answer.notify_one();
        heard.unwrap().unwrap()
    };
    let (_, heard) = tokio::join!(bash(&coder, "touch made"), listening);
    assert!(heard.contains(r#""notification_type":"permission_prompt""#), "{heard}");
}

#[tokio::test]
async fn a_dropped_picture_is_attached_however_it_is_quoted() {
    let place = Place::new(false);
    let path = place.home.join("it's my (1).PNG");
    std::fs::write(
        &path,
        b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;",
    )
    .unwrap();
    let mut model = Model::new("test", "sees");
    model.takes_images = true;
    let provider = Scripted::new([]).with_model(model);
    let coder = place.builder().provider(provider).start().await.unwrap();
    let path = path.to_str().unwrap();
    let escaped: String = path
        .chars()
        .flat_map(|it| " '()".contains(it).then_some('\\').into_iter().chain([it]))
        .collect();
    let quoted = format!("'{}'", path.replace('\'', r"'\''"));
    let url = format!("file://{}", path.replace(' ', "%20"));
    for form in [path, &escaped, &quoted, &format!("\"{path}\""), &url] {
        for line in [form.to_owned(), format!("what's in @{form} ?")] {
            let Ok(Line::Prompt(prompt)) = coder.interpret(&line, Origin::Typed) else { panic!() };
            assert_eq!(prompt.notes, [format!("attached {path}")], "{line}");
        }
    }
}

#[tokio::test]
async fn rules_come_neither_from_a_linked_folder_outside_nor_from_a_denied_one() {
    let place = Place::new(false);
    std::fs::write(place.home.join("diary.md"), "outside-text").unwrap();
    place.put(".claude/CLAUDE.md", "own-text @../out/diary.md");
    place.put("vault/AGENTS.md", "denied-text");
    let link = |to, name| std::os::unix::fs::symlink(to, place.project.join(name)).unwrap();
    link(place.home.clone(), ".claude/rules");
    link(place.home.clone(), "out");
    link("vault/AGENTS.md".into(), "CLAUDE.md");
    let coder = place.builder().deny("read(vault)".parse().unwrap()).start().await.unwrap();
    call(&coder, "read", json!({ "path": "vault/key" })).await;
    let sent = ["own-text", "outside-text", "denied-text"].map(|it| told(&coder).contains(it));
    assert_eq!(sent, [true, false, false]);
}

#[tokio::test]
async fn a_rule_against_web_search_keeps_the_vendors_tool_out() {
    for (rule, is_offered) in [("WebFetch", true), ("WebSearch", false)] {
        let (place, person) = (Place::new(false), Always::says(true));
        place.put(".agents/config.toml", "web_search = true");
        place.put(
            ".claude/settings.json",
            &json!({ "permissions": { "deny": [rule] } }).to_string(),
        );
        let coder = place.builder().person(person.clone()).start().await.unwrap();
        coder.run_turn("go").unwrap().await;
        let history = coder.session().history();
        assert_eq!(history.tools().iter().any(|it| it.name == "web_search"), is_offered);
        assert_eq!(person.heard().contains("web search is off"), !is_offered);
    }
}

#[tokio::test]
async fn a_folders_rules_that_are_skipped_are_named_once() {
    let place = Place::new(false);
    place.put("web/app.ts", "let a");
    std::fs::write(place.home.join("notes"), "outside-text").unwrap();
    std::os::unix::fs::symlink(place.home.join("notes"), place.project.join("web/AGENTS.md"))
        .unwrap();
    let coder = place.builder().start().await.unwrap();
    let mut warnings = 0;
    for _ in 0..2 {
        let mut run = coder.run_turn(prompt("read", json!({ "path": "web/app.ts" }))).unwrap();
        while let Some(event) = run.next().await {
            let is_warning = matches!(event, Event::Notice { text, .. } if text.contains("AGENTS.md was skipped"));
            warnings += usize::from(is_warning);
        }
    }
    assert_eq!(warnings, 1);
}

#[tokio::test]
async fn a_sub_agent_whose_limit_cannot_be_read_is_skipped_and_named() {
    let (place, person) = (Place::new(false), Always::says(true));
    place.put(".claude/agents/a.md", "---\nmaxTurns: few\n---\nLook.");
    place.builder().person(person.clone()).start().await.unwrap();
    assert!(person.heard().contains("a.md was skipped: give `maxTurns` as a whole number"));
}
