//! What a soak did, and what it found.

use std::collections::BTreeMap;
use std::fmt;

/// How many faults of each kind are described. All are counted.
const MAX_SHOWN: usize = 5;

pub(super) const ABORTS: &str = "aborts";
pub(super) const KILLS: &str = "kills";
pub(super) const FULL_DISKS: &str = "full disks";
pub(super) const COMPACTIONS: &str = "compactions";
pub(super) const MISSPELT_CALLS: &str = "misspelt calls";
pub(super) const OUTAGES: &str = "outages waited out";
pub(super) const FINISHED_TURNS: &str = "cut turns completed by --finish";
pub(super) const UNDOS: &str = "undos beside a second agent";
pub(super) const PROBES: &str = "probes of the sandbox";
pub(super) const APPROVALS: &str = "approvals by an editor";
/// What a run must have tried, on any machine.
pub(super) const EXPECTED: [&str; 9] = [
    ABORTS,
    KILLS,
    FULL_DISKS,
    COMPACTIONS,
    MISSPELT_CALLS,
    OUTAGES,
    FINISHED_TURNS,
    UNDOS,
    APPROVALS,
];

/// A broken promise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    InvalidRequest,
    LostEntry,
    RepeatedEffect,
    /// A call with one clear meaning was turned down for its spelling.
    MisreadCall,
    Survivor,
    /// A turn hung, or ended in a way that its plan does not explain.
    WrongEnding,
    /// Memory or file handles grew.
    Leak,
    /// The agent gave up on a provider that it should have waited for.
    AbandonedTurn,
    WrongFinish,
    /// An undo or a redo left other files than it should.
    WrongUndo,
    /// A sandboxed command reached what it must not.
    Escape,
    /// The agent broke a rule of the editor's protocol.
    BadMessage,
    /// Something never happened, so the count of its faults proves nothing.
    Untried,
}

const FAULTS: [(Fault, &str); 13] = [
    (Fault::InvalidRequest, "invalid requests"),
    (Fault::LostEntry, "lost entries"),
    (Fault::RepeatedEffect, "repeated side effects"),
    (Fault::MisreadCall, "misread calls"),
    (Fault::Survivor, "surviving processes"),
    (Fault::WrongEnding, "wrong endings"),
    (Fault::Leak, "leaks"),
    (Fault::AbandonedTurn, "abandoned turns"),
    (Fault::WrongFinish, "wrong finishes"),
    (Fault::WrongUndo, "wrong undos"),
    (Fault::Escape, "escapes from the sandbox"),
    (Fault::BadMessage, "bad messages to an editor"),
    (Fault::Untried, "untried features"),
];

#[derive(Default)]
pub(super) struct Tally {
    /// Where the worker is, to say where a fault was found.
    pub(super) place: String,
    counts: BTreeMap<&'static str, usize>,
    measurements: Vec<String>,
    faults: Vec<(Fault, String)>,
}

impl Tally {
    pub(super) fn count(&mut self, what: &'static str, more: usize) {
        *self.counts.entry(what).or_default() += more;
    }

    pub(super) fn expect_some(&mut self, what: &str) {
        if self.counts.get(what).is_none_or(|count| *count == 0) {
            self.faults.push((Fault::Untried, format!("there were no {what}")));
        }
    }

    pub(super) fn measured(&mut self, line: String) {
        self.measurements.push(line);
    }

    pub(super) fn fault(&mut self, fault: Fault, detail: impl fmt::Display) {
        self.faults.push((fault, format!("{}: {detail}", self.place)));
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(what, more)| self.count(what, more));
        self.measurements.extend(other.measurements);
        self.faults.extend(other.faults);
    }

    pub(super) fn is_clean(&self) -> bool {
        self.faults.is_empty()
    }

    pub(super) fn found(&self, wanted: Fault) -> Vec<&str> {
        let of_that_kind = self.faults.iter().filter(|(fault, _)| *fault == wanted);
        of_that_kind.map(|(_, detail)| detail.as_str()).collect()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (what, count) in &self.counts {
            writeln!(f, "{count:>8}  {what}")?;
        }
        writeln!(f, "\n{}\n", self.measurements.join("\n"))?;
        for (fault, name) in FAULTS {
            let found = self.found(fault);
            writeln!(f, "{:>8}  {name}", found.len())?;
            for detail in found.iter().take(MAX_SHOWN) {
                writeln!(f, "            {detail}")?;
            }
        }
        Ok(())
    }
}
