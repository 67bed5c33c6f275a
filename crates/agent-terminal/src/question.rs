//! Questions for the user: approvals, confirmations and lists.
//!
//! They come from other tasks, and travel to whichever loop owns the terminal. That loop first
//! shows the events that came before, so a question never lands in the middle of other output.

use agent_loop::CallId;
use agent_session::approval::{Approval, ApprovalRequest, Approver, Subject};
use async_trait::async_trait;
use tokio::sync::{mpsc, oneshot};

use crate::text::{DiffColours, Line, Style, safe};

/// How many requests may wait. An asker past that waits for room, and a warning is written at once.
pub(crate) const WAITING_REQUESTS: usize = 256;

/// What another task wants of the terminal.
pub(crate) enum Request {
    Warn(String),
    Ask(Question, oneshot::Sender<Answer>),
}

pub(crate) struct Question {
    /// What to read before answering.
    pub(crate) preview: Vec<Line>,
    pub(crate) title: String,
    pub(crate) kind: Kind,
}

pub(crate) enum Kind {
    /// `always` holds the rules that "always" would save, if it is on offer.
    Approval {
        call: CallId,
        always: Option<String>,
    },
    YesOrNo,
    Text,
    Choice(Vec<String>),
    /// A line that is not shown as it is typed.
    Secret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    Yes,
    Always,
    No(String),
    Text(String),
    Choice(usize),
    Secret(String),
}

impl Answer {
    pub(crate) const NO: Self = Self::No(String::new());
}

impl Question {
    pub(crate) fn yes_or_no(title: &str, preview: &str) -> Self {
        let line = |line| Line::new(&safe::show_invisible(line), Style::PLAIN);
        let preview = preview.split_terminator('\n').map(line).collect();
        Self { preview, title: title.into(), kind: Kind::YesOrNo }
    }

    pub(crate) fn text(title: &str, preview: &str) -> Self {
        Self { kind: Kind::Text, ..Self::yes_or_no(title, preview) }
    }

    pub(crate) fn choice(title: &str, choices: &[String]) -> Self {
        Self { preview: Vec::new(), title: title.into(), kind: Kind::Choice(choices.to_vec()) }
    }

    pub(crate) fn secret(title: &str) -> Self {
        Self { preview: Vec::new(), title: title.into(), kind: Kind::Secret }
    }

    pub(crate) fn approval(request: &ApprovalRequest) -> Self {
        let arguments = request.call.arguments.to_string();
        let (text, style) = match &request.subject {
            Subject::Command(command) => (command, Style::BOLD),
            Subject::Diff(text) | Subject::Other(text) => (text, Style::PLAIN),
            _ => (&arguments, Style::PLAIN),
        };
        let mut diff = matches!(request.subject, Subject::Diff(_))
            .then(|| DiffColours::new(request.facts.paths.first().map(|path| &**path)));
        // The bar shows where the subject begins and ends, whatever it holds.
        let barred = |text| {
            let text = safe::show_invisible(text);
            let line = diff.as_mut().map_or_else(|| Line::new(&text, style), |it| it.line(&text));
            Line::new("│ ", Style::DIM).and_line(&line)
        };
        let rules: Vec<String> = request.rules.iter().map(ToString::to_string).collect();
        let tip = request.tip.iter().map(|tip| Line::new(&safe::show_invisible(tip), Style::DIM));
        Self {
            preview: text.split_terminator('\n').map(barred).chain(tip).collect(),
            title: safe::show_invisible(&format!(
                "Allow {}? It asks because {}.",
                request.call.name, request.reason
            )),
            kind: Kind::Approval {
                call: request.call.id.clone(),
                always: (!rules.is_empty()).then(|| safe::show_invisible(&rules.join(", "))),
            },
        }
    }

    /// Each thing that can be typed, with what it means.
    pub(crate) fn options(&self) -> Vec<(String, String)> {
        let option = |key: &str, meaning: &str| (key.to_owned(), meaning.to_owned());
        match &self.kind {
            Kind::Approval { always, .. } => {
                let always =
                    always.iter().map(|rules| option("a", &format!("always allow {rules}")));
                let no = option("n", "no; a reason may follow");
                [option("y", "yes, this once")].into_iter().chain(always).chain([no]).collect()
            }
            Kind::Text | Kind::Secret => Vec::new(),
            Kind::YesOrNo => vec![option("y", "yes"), option("n", "no")],
            Kind::Choice(choices) => {
                (1..).zip(choices).map(|(number, it)| option(&number.to_string(), it)).collect()
            }
        }
    }

    /// The answer that a typed line gives, if it is one. Only a lone word can say yes.
    pub(crate) fn read(&self, line: &str) -> Option<Answer> {
        let line = line.trim();
        let (word, rest) = line.split_once([' ', ',', ':', '，']).unwrap_or((line, ""));
        match (&self.kind, word.to_lowercase().as_str(), rest.trim()) {
            (Kind::Secret, ..) if line.is_empty() => Some(Answer::NO),
            (Kind::Secret, ..) => Some(Answer::Secret(line.into())),
            (Kind::Text, ..) => Some(Answer::Text(line.into())),
            (_, "n" | "no", reason) => Some(Answer::No(reason.into())),
            (Kind::Choice(_) | Kind::YesOrNo, "", "") => Some(Answer::NO),
            (Kind::Choice(choices), number, "") => {
                let at = number.parse::<usize>().ok()?.checked_sub(1)?;
                (at < choices.len()).then_some(Answer::Choice(at))
            }
            (Kind::Approval { .. } | Kind::YesOrNo, "y" | "yes", "") => Some(Answer::Yes),
            (Kind::Approval { always: Some(_), .. }, "a" | "always", "") => Some(Answer::Always),
            _ => None,
        }
    }

    /// What to type, in short.
    pub(crate) fn hint(&self) -> &'static str {
        match self.kind {
            Kind::Approval { always: Some(_), .. } => "y/a/n",
            Kind::Approval { always: None, .. } | Kind::YesOrNo => "y/n",
            Kind::Text => "text",
            Kind::Choice(_) => "number",
            Kind::Secret => "hidden",
        }
    }
}

/// Sends questions to the loop that owns the terminal.
#[derive(Clone)]
pub(crate) struct Asker(pub(crate) mpsc::Sender<Request>);

impl Asker {
    /// A question that is dropped unanswered is answered with no.
    pub(crate) async fn ask(&self, question: Question) -> Answer {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Request::Ask(question, reply)).await;
        answer.await.unwrap_or(Answer::NO)
    }
}

#[async_trait]
impl Approver for Asker {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        self.ask(Question::approval(request)).await.into()
    }
}

impl From<Answer> for Approval {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Yes => Self::Once,
            Answer::Always => Self::Always,
            Answer::No(reason) => Self::No(reason),
            Answer::Choice(_) | Answer::Text(_) | Answer::Secret(_) => Self::No(String::new()),
        }
    }
}
