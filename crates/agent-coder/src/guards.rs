//! The guards that a session ran under. They are noted in its log, so that a later run can keep
//! them, or say that it has fewer. A log can only restrict: it never allows anything.

use std::sync::Arc;

use agent_loop::{Entry, Hook, HookError, Toolset, Turn, async_trait};
use agent_permissions::{Mode, Policy, PolicyBuilder, Rule};
use agent_session::Notes;
use agent_session::store::SessionId;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::tools::ToolChoice;
use crate::warnings::Warnings;
use crate::{CoderError, Person, SavedSessions, WarningKind, WhichSession};

const NOTE: &str = "guards";

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Guards {
    pub(crate) mode: Mode,
    deny: Vec<Rule>,
    ask: Vec<Rule>,
    /// The `tools` setting.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) strict: bool,
}

impl Guards {
    /// Those that the session last ran under, if it noted any.
    pub(crate) async fn noted_in(
        saved: &SavedSessions,
        which: &WhichSession,
    ) -> Result<Option<Self>, CoderError> {
        saved.last_note(which, NOTE).await?.map(Self::deserialize).transpose().map_err(|error| {
            CoderError::invalid(format!(
                "the session's guards cannot be read ({error}); go on with a new prompt"
            ))
        })
    }

    /// Adds these guards to a policy, but for the rules that it has.
    pub(crate) fn add_to(&self, mut policy: PolicyBuilder, person: &dyn Person) -> PolicyBuilder {
        let own = policy.clone().build();
        if is_looser(own.mode(), self.mode) {
            person.warn(&format!(
                "this session keeps its {} mode; a new prompt can have another",
                self.mode
            ));
            policy = policy.mode(self.mode);
        }
        policy.deny(not_in(&self.deny, &own.deny_rules())).ask(not_in(&self.ask, &own.ask_rules()))
    }

    /// Each of these guards that `now` lacks, the mode aside.
    fn missing_from(&self, now: &Self) -> Vec<String> {
        let deny = not_in(&self.deny, &now.deny).into_iter().map(|it| format!("deny {it}"));
        let ask = not_in(&self.ask, &now.ask).into_iter().map(|it| format!("ask about {it}"));
        let tools =
            self.tools.as_ref().filter(|it| !ToolChoice::is_within(now.tools.as_deref(), it));
        let tools = tools.map(|names| format!("only the tools `{}`", names.join(",")));
        let strict = (self.strict && !now.strict).then(|| "strict".into());
        deny.chain(ask).chain(tools).chain(strict).collect()
    }
}

fn is_looser(mode: Mode, than: Mode) -> bool {
    let rank = |mode| Mode::ALL.iter().position(|&known| known == mode);
    rank(mode) > rank(than)
}

fn not_in(rules: &[Rule], others: &[Rule]) -> Vec<Rule> {
    rules.iter().filter(|rule| !others.contains(rule)).cloned().collect()
}

/// The hook that notes the guards whenever they change, and compares them with a session's earlier
/// ones.
#[derive(Clone)]
pub(crate) struct RememberGuards {
    pub(crate) policy: Policy,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) is_strict: bool,
    /// The mode was asked for in this run, so a looser one than before is meant.
    pub(crate) has_chosen_mode: bool,
    pub(crate) warnings: Warnings,
    pub(crate) person: Arc<dyn Person>,
    pub(crate) noted: Arc<Mutex<Noted>>,
}

/// What the log of the open session says, so that it is searched only once.
#[derive(Default)]
pub(crate) struct Noted {
    session: Option<SessionId>,
    guards: Option<Guards>,
}

impl RememberGuards {
    fn current(&self) -> Guards {
        Guards {
            mode: self.policy.mode(),
            deny: self.policy.deny_rules(),
            ask: self.policy.ask_rules(),
            tools: self.tools.clone(),
            strict: self.is_strict,
        }
    }

    /// Says, once for a session, which of its earlier guards are gone.
    pub(crate) fn compare(&self, notes: &Notes) {
        let session = Some(notes.session_id());
        if self.noted.lock().session == session {
            return;
        }
        let earlier = notes.last(NOTE).map(Guards::deserialize);
        let guards = earlier.as_ref().and_then(|it| it.as_ref().ok().cloned());
        *self.noted.lock() = Noted { session, guards };
        match earlier {
            Some(Ok(earlier)) => self.tell_what_is_gone(&earlier),
            Some(Err(error)) => self.warnings.warn(
                WarningKind::Guards,
                &format!("this session's earlier guards cannot be read, and may be gone: {error}"),
            ),
            None => {}
        }
    }

    fn tell_what_is_gone(&self, earlier: &Guards) {
        let now = self.current();
        let mut gone = earlier.missing_from(&now);
        if is_looser(now.mode, earlier.mode) {
            let change = format!("{} mode, which is now {}", earlier.mode, now.mode);
            match self.has_chosen_mode {
                true => self.person.warn(&format!("this session last ran in {change}")),
                false => gone.insert(0, change),
            }
        }
        if !gone.is_empty() {
            let message = format!(
                "this session goes on with fewer guards; to keep them, set them again: {}",
                gone.join("; ")
            );
            self.warnings.warn(WarningKind::Guards, &message);
        }
    }
}

#[async_trait]
impl Hook for RememberGuards {
    /// `/resume` may have put another session in place of the first.
    async fn on_start(&self, turn: &Turn) -> Result<Toolset, HookError> {
        turn.get::<Notes>().into_iter().for_each(|notes| self.compare(notes));
        Ok(Toolset::new())
    }

    /// They are noted with a message, so that a refused prompt leaves the earlier ones in place.
    async fn on_entry(&self, turn: &Turn, entry: &Entry) -> Result<(), HookError> {
        let (Entry::Message(_), Some(notes)) = (entry, turn.get::<Notes>()) else { return Ok(()) };
        let now = Some(self.current());
        if std::mem::replace(&mut self.noted.lock().guards, now.clone()) != now {
            notes.save(NOTE, json!(now)).await?;
        }
        Ok(())
    }
}
