//! Programs on a terminal, driven over several calls.

use agent_tools::Effect;
use serde_json::{Value, json};

use crate::scratch_shell::ScratchShell;

fn typing(input: &str) -> Value {
    json!({"id": 1, "action": "send", "input": input})
}

async fn start(line: &str) -> (ScratchShell, String) {
    let shell = ScratchShell::new();
    let text = shell.call("bash", json!({"command": line, "tty": true})).await.text();
    (shell, text)
}

#[tokio::test]
async fn a_program_returns_at_each_question_with_clean_text() {
    let line = r#"printf '1%%\r\e[1m100%%\e[m\n'; read -p 'name? ' a; read -sp 'word? ' b < /dev/tty; echo "$a ${#b}""#;
    let (shell, text) = start(line).await;
    assert!(text.starts_with("100%\nname?\n[Job 1 is running"), "{text}");
    assert_eq!(
        *shell.prepare("job", typing("me\n")).effects(),
        [Effect::Command(line.into()), Effect::Input("me\n".into())].into_iter().collect()
    );
    let text = shell.call("job", typing("me\n")).await.text();
    assert!(text.starts_with("name? me\nword?\n[Job 1 is running"), "{text}");
    let text = shell.call("job", typing("secret\n")).await.text();
    assert!(text.starts_with("word? me 6\n[Job 1 ended: exit status 0"), "{text}");
    assert!(shell.call("job", typing("more\n")).await.text().starts_with("Not sent"));
}

#[tokio::test]
async fn one_that_never_asks_ends_as_any_command_does() {
    let (_shell, text) =
        start("test -t 1 && printf working; sleep 0.4; echo ' done'; exit 3").await;
    assert_eq!(text, "working done\n[exit status 3]");
}

#[tokio::test]
async fn ctrl_c_interrupts() {
    let (shell, _) = start("cat").await;
    let text = shell.call("job", typing("\x03")).await.text();
    assert!(text.contains("killed by signal 2"), "{text}");
}

#[tokio::test]
async fn a_job_without_a_terminal_takes_no_input() {
    let shell = ScratchShell::new();
    shell.call("bash", json!({"command": "sleep 300", "background": true})).await;
    assert!(shell.call("job", typing("y\n")).await.text().contains("`tty`"));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_shells_input_is_a_command_in_the_folder_that_the_shell_is_in() {
    let (shell, _) = start("sh").await;
    assert_eq!(
        *shell.prepare("job", typing("ls\n")).effects(),
        Effect::Command("ls".into()).into()
    );
    shell.call("job", typing("cd /\n")).await;
    assert_eq!(
        *shell.prepare("job", typing("ls\n")).effects(),
        [Effect::Command("ls".into()), Effect::WorkingFolder("/".into())].into_iter().collect()
    );
}
