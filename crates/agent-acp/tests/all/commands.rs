//! Slash commands that the user or an MCP server has added.

use agent_coder::Settings;
use agent_coder::providers::Step;
use serde_json::json;

use crate::editor::{Editor, Place, is_question, shows};

/// Its one prompt asks for a name. It then asks again, to tell whether that was cancelled, and so
/// never answers.
const SERVER: &str = r#"
ask() {
  echo '{"jsonrpc":"2.0","id":"'$1'","method":"elicitation/create","params":{"message":"'$1'","requestedSchema":{"type":"object","properties":{"name":{"type":"string"}}}}}'
}
while read -r line; do
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"prompts":{}},"serverInfo":{"name":"","version":""}}' ;;
    *prompts/list*) result='{"prompts":[{"name":"greet"}]}' ;;
    *prompts/get*) ask who; continue ;;
    *'"action":"cancel"'*) ask was-cancelled; continue ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'"$(echo "$line" | sed 's/.*"id":\([0-9]*\).*/\1/')"',"result":'"$result}"
done"#;

#[tokio::test]
async fn a_users_command_is_offered_and_run_and_its_shell_line_asks() {
    let place = Place::new();
    let file = "---\ndescription: Fix it\nargument-hint: NUMBER\n---\nFix ticket $ARGUMENTS.";
    place.put(".agents/commands/fix.md", file);
    place.put("../home/.agents/commands/mark.md", "See !`echo $((6 * 7))x | tee mark`");
    let steps = [Step::say("ok"), Step::say("ok")];
    let mut editor = Editor::start(&place, Settings::default(), steps).await;
    let session = editor.open().await;

    assert_eq!(editor.prompt(&session, "/fix 123").await["stopReason"], "end_turn");
    assert!(editor.sent().contains("Fix ticket 123."));
    let offered = editor.updates("available_commands")[0]["availableCommands"].as_array().unwrap();
    let fix = json!({ "name": "fix", "description": "Fix it", "input": { "hint": "NUMBER" } });
    assert!(offered.contains(&fix), "{offered:?}");

    editor.choices.push_back("allow_once");
    assert_eq!(editor.prompt(&session, "/mark").await["stopReason"], "end_turn");
    assert!(editor.choices.is_empty() && editor.sent().contains("42x"));
}

#[tokio::test]
async fn a_form_that_needs_typing_is_cancelled_with_a_note_while_its_command_waits() {
    let place = Place::new();
    let mut editor = Editor::start(&place, Settings::default(), []).await;
    let server = json!({ "name": "ide", "command": "sh", "args": ["-c", SERVER] });
    let opened =
        editor.ask("session/new", json!({ "cwd": place.work(), "mcpServers": [server] })).await;
    editor.choices.push_back("1");
    let running = editor.begin(&opened["sessionId"], "/mcp__ide__greet").await;
    editor.until(shows("only the terminal can take a typed answer")).await;
    editor.until(|it| is_question(it) && it.to_string().contains("was-cancelled")).await;
    editor.cancel(&opened["sessionId"]).await;
    assert_eq!(editor.response(running).await["stopReason"], "cancelled");
}
