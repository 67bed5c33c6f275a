//! Moving a session to another turn together with its files.

use super::notes::{Route, end_killed_run};
use super::{Checkpoints, Restore};
use crate::{Session, SessionError};

/// Files. Without [`checkpoints`](crate::SessionBuilder::checkpoints), these find none to change.
impl Session {
    /// What [`Self::rewind_with_files`] would do to the files on the way to the end of `turn`.
    pub async fn plan_rewind(&self, turn: u32) -> Result<Restore, SessionError> {
        let Some((checkpoints, route)) = self.route(self.current_turn(), turn).await? else {
            return Ok(Restore::default());
        };
        let mut plan = checkpoints.plan(&route.steps).await.map_err(SessionError::Checkpoint)?;
        plan.left_alone.extend(route.unsaved);
        plan.left_alone.sort();
        plan.left_alone.dedup_by(|a, b| a.0 == b.0);
        plan.warnings = route.warnings;
        Ok(plan)
    }

    /// Like [`Self::rewind`], but first carries out a `plan` from [`Self::plan_rewind`]. Returns
    /// what was done to the files.
    pub async fn rewind_with_files(
        &self,
        turn: u32,
        plan: Restore,
    ) -> Result<Restore, SessionError> {
        let _changing = self.between_turns().await?;
        self.check_has_turn(turn)?;
        // Files come first: after a crash between the two, the same rewind finishes the job.
        let done = match self.checkpoints() {
            Some(checkpoints) if plan.changed().next().is_some() => {
                checkpoints.apply(plan).await.map_err(SessionError::Checkpoint)?
            }
            _ => plan,
        };
        self.move_to(turn).await?;
        Ok(done)
    }

    /// What the turns after `turn` changed in the files, up to the current one, as a unified diff.
    pub async fn diff_since(&self, turn: u32) -> Result<String, SessionError> {
        match self.route(turn, self.current_turn()).await? {
            Some((checkpoints, route)) => {
                checkpoints.diff(&route.steps).await.map_err(SessionError::Checkpoint)
            }
            None => Ok(String::new()),
        }
    }

    async fn route(
        &self,
        from: u32,
        to: u32,
    ) -> Result<Option<(&Checkpoints, Route)>, SessionError> {
        let _changing = self.between_turns().await?;
        self.check_has_turn(from.max(to))?;
        let Some(checkpoints) = self.checkpoints() else { return Ok(None) };
        let journal = self.journal();
        end_killed_run(checkpoints, &journal).await?;
        Ok(Some((checkpoints, journal.with_log(|log| Route::between(log, from, to)))))
    }

    fn check_has_turn(&self, turn: u32) -> Result<(), SessionError> {
        match turn as usize <= self.turns().len() {
            true => Ok(()),
            false => Err(SessionError::NoSuchTurn(turn)),
        }
    }
}
