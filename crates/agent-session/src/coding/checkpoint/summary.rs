//! The net changes of a turn, with their line counts, for its receipt.

use std::io;
use std::path::PathBuf;

use agent_builtins::decode_text;
use agent_loop::ChangeKind;
use similar::{DiffTag, TextDiff};

use super::changes::{Author, State, changes, is_same};
use super::diff::TIME_LIMIT;
use super::listing::Node;
use super::notes::Route;
use super::record::is_users_file;
use super::{Checkpoints, Operation};
use crate::journal::Journal;

/// What the checkpoints know of the current turn.
#[derive(Default)]
pub(crate) struct Summary {
    /// Each with the lines added and removed.
    pub(crate) files: Vec<(PathBuf, ChangeKind, usize, usize)>,
    pub(crate) files_left_out: usize,
    pub(crate) changed_while_jobs_ran: Vec<PathBuf>,
    /// Whether every call has its checkpoint.
    pub(crate) is_whole: bool,
}

impl Checkpoints {
    pub(crate) async fn summarise(
        &self,
        journal: &Journal,
        max_files: usize,
    ) -> io::Result<Summary> {
        let route = journal.with_log(|log| Route::of_current_turn(log));
        let summary = Summary { is_whole: route.unrecorded.is_empty(), ..Summary::default() };
        if route.steps.is_empty() {
            return Ok(summary);
        }
        self.run(move |operation| summarise(operation, &route, max_files, summary)).await
    }
}

fn summarise(
    operation: &Operation,
    route: &Route,
    max_files: usize,
    mut summary: Summary,
) -> io::Result<Summary> {
    for (path, mut steps) in changes(operation, &route.steps)? {
        operation.check_cancelled()?;
        steps.retain(|step| is_users_file(&path, [step.from, step.to]));
        let is_in_job_time = steps.iter().any(|step| step.author == Author::Job);
        steps.retain(|step| step.author.is_the_agent());
        if steps.is_empty() && is_in_job_time {
            summary.changed_while_jobs_ran.push(path);
            continue;
        }
        // Consecutive steps count as one, unless somebody else changed the file between them.
        let runs = steps.chunk_by(|earlier, later| is_same(earlier.to, later.from));
        let runs = runs.map(|run| (run[0].from, run[run.len() - 1].to));
        let runs: Vec<_> = runs.filter(|&(from, to)| !is_same(from, to)).collect();
        let change = match (runs.first(), runs.last()) {
            (None, _) => continue,
            (_, Some((_, None))) => ChangeKind::Deleted,
            (Some((None, _)), _) => ChangeKind::Created,
            _ => ChangeKind::Modified,
        };
        if summary.files.len() == max_files {
            summary.files_left_out += 1;
            continue;
        }
        let counts = runs.into_iter().filter_map(|(from, to)| count_lines(operation, from, to));
        let (added, removed) = counts.fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
        summary.files.push((path, change, added, removed));
    }
    Ok(summary)
}

/// The lines added and removed, if both states are text that was saved.
fn count_lines(operation: &Operation, from: State, to: State) -> Option<(usize, usize)> {
    let text = |state: State| match state {
        Some(Node::File { content, .. }) => {
            Some(decode_text(&operation.objects.get(content).ok()?)).filter(|it| !it.contains('\0'))
        }
        Some(Node::LeftOut { .. }) => None,
        _ => Some(String::new()),
    };
    let (old, new) = (text(from)?, text(to)?);
    let diff = TextDiff::configure().timeout(TIME_LIMIT).diff_lines(&old, &new);
    let edits = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
    Some(edits.fold((0, 0), |sum, op| (sum.0 + op.new_range().len(), sum.1 + op.old_range().len())))
}
