//! Reads and changes the states of conversations. All access goes through the tenant check here.

use std::sync::Arc;

use agent_session::store::{SessionId, StoreError};

use crate::engine::{Change, Engine, Row};
use crate::error::{Result, ServiceError};
use crate::signals::{Signal, Signals};
use crate::state::State;

/// How often a change is tried while others keep coming first.
pub(crate) const MAX_CONFLICTS: u32 = 100;

pub(crate) struct Conversation {
    pub(crate) row: Row,
    pub(crate) state: State,
}

impl Conversation {
    pub(crate) fn parse(row: Row) -> Result<Self> {
        let json = if row.state.is_empty() { "{}" } else { &row.state };
        let state = serde_json::from_str(json).map_err(|error| {
            let id = &row.summary.header.id;
            StoreError::Unreadable(format!("cannot read the state of conversation {id}: {error}"))
        })?;
        Ok(Self { row, state })
    }

    pub(crate) fn id(&self) -> &SessionId {
        &self.row.summary.header.id
    }

    /// The change that stores `self.state`.
    pub(crate) fn to_change(&self) -> Change {
        Change {
            id: self.id().clone(),
            tenant: self.row.summary.header.owner.clone(),
            version: self.row.version + 1,
            state: serde_json::to_string(&self.state).expect("every key in a state is a string"),
            turn: self.state.turn_id(),
            is_waiting: self.state.is_waiting(),
        }
    }

    /// Whether a program that knows no states, such as an older release, may have added to the log.
    fn is_behind_its_log(&self) -> bool {
        let Row { records, version, is_held, .. } = self.row;
        let differs = records.map_or(version == 0, |records| records != self.state.records);
        differs && !is_held && self.state.turn.is_none()
    }
}

pub(crate) struct Conversations {
    pub(crate) engine: Arc<dyn Engine>,
    pub(crate) signals: Arc<Signals>,
}

impl Conversations {
    pub(crate) async fn load(&self, tenant: &str, id: &SessionId) -> Result<Conversation> {
        let row = self.engine.load(id).await?;
        if row.summary.header.owner != tenant {
            return Err(ServiceError::NotFound);
        }
        self.caught_up(row).await
    }

    /// The conversation of `row`, with the pending calls that its log has.
    pub(crate) async fn caught_up(&self, row: Row) -> Result<Conversation> {
        let mut conversation = Conversation::parse(row)?;
        if !conversation.is_behind_its_log() {
            return Ok(conversation);
        }
        let log = match self.engine.store().read(conversation.id()).await {
            // One damaged log must not hide a whole list. Its next turn reports the damage.
            Err(StoreError::Unreadable(_)) => return Ok(conversation),
            log => log?,
        };
        if !log.records.is_empty() {
            conversation.state.set_pending(log.history().pending(), log.records.len() as u64);
            // If another change came first, that one has caught up too.
            self.save(&mut conversation).await?;
        }
        Ok(conversation)
    }

    /// Stores `conversation.state`, unless another change came first. Returns whether it did.
    pub(crate) async fn save(&self, conversation: &mut Conversation) -> Result<bool> {
        let is_saved = self.engine.save(&conversation.to_change()).await?;
        conversation.row.version += u64::from(is_saved);
        Ok(is_saved)
    }

    /// Applies `change` to the latest state, stores the result, and tells whoever must act on it.
    pub(crate) async fn update(
        &self,
        tenant: &str,
        id: &SessionId,
        change: impl Fn(&mut State) -> Result<()>,
    ) -> Result<()> {
        for _ in 0..MAX_CONFLICTS {
            let mut conversation = self.load(tenant, id).await?;
            let turn_before = conversation.state.turn_id();
            change(&mut conversation.state)?;
            if self.save(&mut conversation).await? {
                let is_same_turn = conversation.state.turn_id() == turn_before;
                self.signals.send(id, if is_same_turn { Signal::Changed } else { Signal::Queued });
                return Ok(());
            }
        }
        Err(too_many_conflicts(id))
    }
}

pub(crate) fn too_many_conflicts(id: &SessionId) -> ServiceError {
    StoreError::Failed(format!("too many requests change conversation {id} at once; try again"))
        .into()
}
