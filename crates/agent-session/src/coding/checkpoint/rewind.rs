//! Moving a session to another turn together with its files.

use super::notes::{KINDS, Route};
use super::tracker::Tracker;
use super::{Checkpoints, Restore, diff, restore};
use crate::tree::Outline;
use crate::{Session, SessionError};

/// Files. Without [`checkpoints`](crate::SessionBuilder::checkpoints), these find none to change.
impl Session {
    /// What [`Self::rewind_with_files`] would do to the files on the way to the end of `turn`.
    pub async fn plan_rewind(&self, turn: u32) -> Result<Restore, SessionError> {
        let Some((checkpoints, route)) = self.route(self.current_turn(), turn).await? else {
            return Ok(Restore::default());
        };
        let Route { steps, unsaved, cut_off, unrecorded } = route;
        let planning = checkpoints.run(move |operation| restore::plan(operation, &steps));
        let mut plan = planning.await.map_err(SessionError::Checkpoint)?;
        unsaved.into_iter().for_each(|(path, why)| plan.leave(path.as_ref(), why));
        plan.sort();
        plan.has_failed = !unrecorded.is_empty();
        plan.warnings.extend(cut_off.iter().map(|turn| {
            format!("Turn {turn} was cut off, so a change or deletion made after that may count as its own.")
        }));
        plan.warnings.extend(unrecorded.iter().map(|turn| {
            format!(
                "Turn {turn} made calls that have no checkpoint, so their changes to files stay."
            )
        }));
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
        if let Some(checkpoints) = self.checkpoints() {
            // The rewind is done, and at worst its changes are later named as a job's.
            _ = self.tracker(checkpoints).skip_own_changes().await;
        }
        Ok(done)
    }

    /// What the turns after `turn` changed in the files, up to the current one, as a unified diff.
    pub async fn diff_since(&self, turn: u32) -> Result<String, SessionError> {
        match self.route(turn, self.current_turn()).await? {
            Some((checkpoints, route)) => {
                let diffing = checkpoints.run(move |operation| diff::diff(operation, &route.steps));
                diffing.await.map_err(SessionError::Checkpoint)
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
        self.tracker(checkpoints).settle().await?;
        let has_both = |outline: &Outline| outline.reaches(from) && outline.reaches(to);
        let outline = self.journal().outline(KINDS, has_both).await?;
        Ok(Some((checkpoints, Route::between(&outline, from, to))))
    }

    fn tracker(&self, checkpoints: &Checkpoints) -> Tracker {
        Tracker { checkpoints: checkpoints.clone(), journal: self.journal() }
    }

    fn check_has_turn(&self, turn: u32) -> Result<(), SessionError> {
        match turn <= self.journal().with_log(|log| log.outline(&[]).turn_count()) {
            true => Ok(()),
            false => Err(SessionError::NoSuchTurn(turn)),
        }
    }
}
