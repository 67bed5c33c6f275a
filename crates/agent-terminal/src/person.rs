//! The terminal as the person whom a coder asks and warns.

use agent_coder::{Approval, ApprovalRequest, Person, Picked};
use async_trait::async_trait;

use crate::Terminal;
use crate::plain::Console;
use crate::question::{Answer, Question};

impl Terminal {
    /// Shows `details` and asks a yes-or-no question. With nobody to ask, the answer is no.
    pub async fn confirm(&self, question: &str, details: &str) -> bool {
        self.ask(Question::yes_or_no(question, details)).await == Some(Answer::Yes)
    }

    /// `None` if nobody can be asked. While an app runs, its loop puts the question.
    async fn ask(&self, question: Question) -> Option<Answer> {
        match (self.can_ask(), self.has_screen_owner()) {
            (false, _) => None,
            (true, true) => Some(self.asker().ask(question).await),
            (true, false) => Some(Console::new(self).ask(&question).await),
        }
    }
}

#[async_trait]
impl Person for Terminal {
    async fn approve(&self, request: &ApprovalRequest) -> Approval {
        match self.ask(Question::approval(request)).await {
            Some(answer) => answer.into(),
            None => Approval::CannotAsk,
        }
    }

    async fn confirm(&self, question: &str, details: &str) -> bool {
        Terminal::confirm(self, question, details).await
    }

    async fn pick(&self, title: &str, choices: &[String]) -> Picked {
        match self.ask(Question::choice(title, choices)).await {
            Some(Answer::Choice(at)) => Picked::Choice(at),
            Some(_) => Picked::Cancelled,
            None => Picked::CannotAsk,
        }
    }

    async fn secret(&self, question: &str) -> Option<String> {
        match self.ask(Question::secret(question)).await? {
            Answer::Secret(text) => Some(text),
            _ => None,
        }
    }

    async fn text(&self, question: &str, details: &str) -> Option<String> {
        match self.ask(Question::text(question, details)).await? {
            Answer::Text(text) => Some(text),
            _ => Some(String::new()),
        }
    }

    fn warn(&self, text: &str) {
        Terminal::warn(self, text);
    }
}
