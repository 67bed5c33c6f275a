//! The offline demo model. It follows a few fixed rules, but uses real tools and a real history.

use agent_protocol::{Message, Model, Provider, ReplyStream, Request, Source};
use serde_json::json;

use crate::Step;

/// Each command word, the tool that it calls, and the argument that takes the rest of the line.
const COMMANDS: [(&str, &str, &str); 5] = [
    ("echo", "echo", "text"),
    ("read", "read", "path"),
    ("grep", "grep", "pattern"),
    ("glob", "glob", "pattern"),
    ("run", "bash", "command"),
];

const HELP: &str = "I am a demo, not a real model. I use real tools when you type `echo TEXT`, \
    `read PATH`, `grep PATTERN`, `glob PATTERN` or `run COMMAND`. I also recall earlier turns: \
    try `my name is Ada`, then `what is my name?`.";

const QUESTION_WORDS: [&str; 7] = ["what", "which", "who", "where", "when", "recall", "do"];

/// Words too common to tell what a question is about.
const FILLER: [&str; 28] = [
    "a", "again", "an", "and", "are", "before", "did", "earlier", "i", "is", "it", "just", "know",
    "last", "me", "my", "now", "of", "remember", "s", "said", "say", "tell", "that", "the", "to",
    "was", "you",
];

/// How much of an earlier turn is quoted, in characters.
const MAX_QUOTE: usize = 300;

/// A stand-in for a model that needs no key and no network, and labels each answer `[demo]`.
///
/// It keeps no state: like a real model, it decides from the history alone. `echo TEXT`,
/// `read PATH`, `grep PATTERN`, `glob PATTERN` and `run COMMAND` call the tool of that name
/// (`bash` for `run`), and the answer shows the result. `NAME TEXT` does the same for any other
/// tool that needs just one string. A question is answered with the earlier turn
/// that shares the most words with it.
#[derive(Clone, Debug)]
pub struct Demo {
    model: Model,
}

impl Demo {
    /// The demo model.
    pub fn new() -> Self {
        Self { model: Model::new("mock", "demo") }
    }
}

impl Default for Demo {
    fn default() -> Self {
        Self::new()
    }
}

impl Provider for Demo {
    fn model(&self) -> &Model {
        &self.model
    }

    fn stream(&self, request: Request) -> ReplyStream {
        decide(&request).into_stream()
    }
}

fn decide(request: &Request) -> Step {
    let mut newest_first = request
        .messages()
        .iter()
        .rev()
        .filter(|message| !matches!(message.source(), Source::Notice { .. }));
    match newest_first.next() {
        Some(results) if *results.source() == Source::Tools => report(newest_first.next(), results),
        Some(prompt) if *prompt.source() == Source::User => {
            let prompt = prompt.text();
            let earlier = newest_first.filter(|message| *message.source() == Source::User);
            command(request, prompt.trim()).unwrap_or_else(|| converse(prompt.trim(), earlier))
        }
        _ => say(HELP),
    }
}

fn say(text: &str) -> Step {
    Step::say(format!("[demo] {text}"))
}

/// The call that `prompt` asks for, if it starts with a command word.
fn command(request: &Request, prompt: &str) -> Option<Step> {
    let (word, rest) = prompt.split_once(char::is_whitespace)?;
    let built_in = COMMANDS.iter().find(|row| row.0.eq_ignore_ascii_case(word));
    let (tool, argument) =
        built_in.map(|row| (row.1, row.2)).or_else(|| own_tool(request, word))?;
    Some(if request.tools().iter().any(|spec| spec.name == tool) {
        Step::call(tool, json!({ argument: rest.trim() }))
    } else {
        say(&format!("That needs the `{tool}` tool, which I have not been offered."))
    })
}

/// The embedder's tool of this name and its argument, if it needs exactly one, a string.
fn own_tool<'a>(request: &'a Request, name: &str) -> Option<(&'a str, &'a str)> {
    let spec = request.tools().iter().find(|spec| spec.name == name)?;
    let [argument] = spec.parameters["required"].as_array()?.as_slice() else { return None };
    let argument = argument.as_str()?;
    (spec.parameters["properties"][argument]["type"] == "string").then_some((&spec.name, argument))
}

fn report(calls: Option<&Message>, results: &Message) -> Step {
    let calls = calls.into_iter().flat_map(Message::calls);
    let reports = calls.zip(results.results()).map(|(call, result)| {
        let verb = if result.is_error() { "did not succeed" } else { "returned" };
        format!("`{}` {verb}:\n{}", call.name, fenced(result.text().trim_end()))
    });
    say(&reports.collect::<Vec<_>>().join("\n"))
}

/// `text` in a Markdown fence that nothing inside it can close.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}\n{text}\n{fence}")
}

fn converse<'a>(prompt: &str, earlier: impl Iterator<Item = &'a Message>) -> Step {
    if is_question(prompt) {
        return match recall(prompt, earlier) {
            Some(turn) => say(&format!("Earlier you said: \"{}\"", quote(&turn))),
            None => say(&format!("Nothing in this conversation answers that. {HELP}")),
        };
    }
    let is_fact = words(prompt).any(|word| ["is", "am", "are", "remember"].contains(&&*word));
    if is_fact { say(&format!("Noted: \"{}\"", quote(prompt))) } else { say(HELP) }
}

fn is_question(text: &str) -> bool {
    text.trim_end().ends_with(['?', '？'])
        || words(text).next().is_some_and(|first| QUESTION_WORDS.contains(&&*first))
}

/// The statement that shares the most words with `question`; of equals, the newest. A question
/// with no subject, such as "what did I say?", gets the newest statement.
fn recall<'a>(question: &str, newest_first: impl Iterator<Item = &'a Message>) -> Option<String> {
    let subject: Vec<String> = words(question)
        .filter(|word| !FILLER.contains(&&**word) && !QUESTION_WORDS.contains(&&**word))
        .take(MAX_QUOTE)
        .collect();
    let shared = |turn: &str| subject.iter().filter(|s| words(turn).any(|w| w == **s)).count();
    newest_first
        .map(Message::text)
        .filter(|turn| !is_question(turn))
        .map(|turn| (shared(&turn), turn))
        .filter(|(score, _)| *score > 0 || subject.is_empty())
        .min_by_key(|(score, _)| std::cmp::Reverse(*score))
        .map(|(_, turn)| turn)
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty()).map(str::to_lowercase)
}

fn quote(text: &str) -> String {
    match text.trim().char_indices().nth(MAX_QUOTE) {
        Some((end, _)) => format!("{}…", &text.trim()[..end]),
        None => text.trim().to_owned(),
    }
}
