//! The files that a pair's workspace must hold, and the calls that change them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::soak::plan::LAST_LINE;

/// The one file that both agents change. Only file tools do, since two commands cannot be told apart.
const SHARED: &str = "shared.txt";

/// The text of each file, by its name.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Files(BTreeMap<String, String>);

/// What a turn found in each file that it changed, and what it left there. `None` is no file.
pub(super) type Changes = BTreeMap<String, [Option<String>; 2]>;

impl Files {
    pub(super) fn read(folder: &Path) -> io::Result<Self> {
        let read = |entry: io::Result<fs::DirEntry>| {
            let entry = entry?;
            Ok((entry.file_name().to_string_lossy().into(), fs::read_to_string(entry.path())?))
        };
        fs::read_dir(folder)?.map(read).collect::<io::Result<_>>().map(Self)
    }

    /// A call of a file tool that changes one of `owner`'s files, or the shared one.
    pub(super) fn change_by_tool(
        &mut self,
        owner: usize,
        mark: &str,
        rng: &mut Rng,
    ) -> (&'static str, Value) {
        let name = if rng.u8(..3) == 0 { SHARED.into() } else { own_file(owner, rng) };
        let new = format!("{mark}\n{LAST_LINE}");
        if let Some(text) = self.0.get_mut(&name) {
            *text = text.replace(LAST_LINE, &new);
            return ("edit", json!({"path": name, "old_string": LAST_LINE, "new_string": new}));
        }
        self.0.insert(name.clone(), new.clone());
        ("write", json!({"path": name, "content": new}))
    }

    /// A command that writes, moves or deletes one of `owner`'s files.
    pub(super) fn change_by_command(&mut self, owner: usize, mark: &str, rng: &mut Rng) -> String {
        let (name, other) = (own_file(owner, rng), own_file(owner, rng));
        match (self.0.remove(&name), rng.u8(..3)) {
            (Some(_), 0) => format!("rm {name}"),
            (Some(text), 1) if name != other => {
                self.0.insert(other.clone(), text);
                format!("mv {name} {other}")
            }
            _ => {
                self.0.insert(name.clone(), format!("{mark}\n{LAST_LINE}"));
                format!(r"printf '{mark}\n{LAST_LINE}' > {name}")
            }
        }
    }

    pub(super) fn changes_since(&self, before: &Self) -> Changes {
        let names: BTreeSet<_> = self.0.keys().chain(before.0.keys()).collect();
        let texts =
            |name: &String| (name.clone(), [before, self].map(|it| it.0.get(name).cloned()));
        names.into_iter().map(texts).filter(|(_, [before, after])| before != after).collect()
    }

    /// A file goes back only if it still holds what the turn left there.
    pub(super) fn undo(&mut self, changes: &Changes) {
        for (name, [before, after]) in changes {
            if self.0.get(name) == after.as_ref() {
                self.0.remove(name);
                self.0.extend(before.clone().map(|text| (name.clone(), text)));
            }
        }
    }
}

fn own_file(owner: usize, rng: &mut Rng) -> String {
    format!("agent{owner}-{}.txt", rng.u8(..3))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(texts: &[(&str, &str)]) -> Files {
        Files(texts.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect())
    }

    #[test]
    fn an_undo_spares_what_the_other_agent_changed() {
        let before = files(&[("deleted", "0"), ("shared", "0")]);
        let changes = files(&[("created", "1"), ("shared", "1")]).changes_since(&before);
        let mut now = files(&[("created", "1"), ("shared", "2"), ("theirs", "2")]);
        now.undo(&changes);
        assert_eq!(now, files(&[("deleted", "0"), ("shared", "2"), ("theirs", "2")]));
    }
}
