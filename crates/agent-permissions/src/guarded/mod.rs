//! The rules as lists of paths, for a sandbox, which knows files and not patterns.

mod git;
mod index;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) use git::folders_outside as git_folders_outside;
pub(crate) use index::Index;

use crate::places::resolve;
use crate::rule::Kind;
use crate::secrets::CREDENTIAL_STORES;
use crate::settings::Settings;

/// The paths that a sandbox must keep from commands. They need not exist.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct GuardedPaths {
    /// The user's keys and credentials, private folders, and what `read` deny rules name.
    pub hidden: Vec<PathBuf>,
    /// Protected paths, and what `edit` deny rules name. Of `.git`, only what makes git run a program.
    pub read_only: Vec<PathBuf>,
    /// The folders that may be read as if they were in the workspace.
    pub readable: Vec<PathBuf>,
    /// Whether there were too many folders to look in them all.
    pub is_partial: bool,
}

pub(crate) fn paths(settings: &Settings) -> GuardedPaths {
    let places = &settings.places;
    let named = |kind| settings.deny.paths(kind).flat_map(|pattern| pattern.literals()).cloned();
    let mut hidden: BTreeSet<_> = named(Kind::Read).chain(credentials(settings)).collect();
    hidden.extend(places.private.iter().cloned());
    let mut read_only: BTreeSet<_> = named(Kind::Edit).collect();
    // A protected folder that holds the workspace would leave nothing to work on.
    let holds_root = |path: &PathBuf| places.roots().any(|root| root.starts_with(path));
    read_only.extend(places.protected_apart_from_git().filter(|path| !holds_root(path)));

    let (found, is_partial) = settings.index.find(settings);
    let enclosing =
        places.roots().filter_map(|root| git::entry_above(root, places.home.as_deref()));
    for path in found.into_iter().chain(enclosing) {
        if settings.denies_reading(&path).is_some() {
            hidden.insert(path);
        } else if path.ends_with(".git") && !settings.denies_editing(&path) {
            read_only.extend(
                git::paths_that_run_programs(&path).into_iter().filter(|it| !holds_root(it)),
            );
        } else {
            read_only.insert(path);
        }
    }
    // Both a link and what it leads to must stay as they are.
    read_only.extend(read_only.iter().map(|path| resolve(path)).collect::<Vec<_>>());
    let readable = places.readable.iter().filter(|it| settings.denies_reading(it).is_none());
    GuardedPaths {
        hidden: hidden.into_iter().collect(),
        read_only: read_only.into_iter().collect(),
        readable: readable.cloned().collect(),
        is_partial,
    }
}

/// The stores in the home folder that no allow rule spells out.
fn credentials(settings: &Settings) -> impl Iterator<Item = PathBuf> {
    let homes = settings.places.home.iter();
    let stores = homes.flat_map(|home| CREDENTIAL_STORES.iter().map(|store| home.join(store)));
    stores.filter(|store| {
        let is_named = |path: &PathBuf| path.starts_with(store);
        let is_allowed =
            settings.allow.paths(Kind::Read).any(|it| it.literals().iter().any(is_named));
        !is_allowed && !holds_only_settings(store)
    })
}

/// These files also say which registry to use, so they are hidden only with a secret in them.
fn holds_only_settings(store: &Path) -> bool {
    let has_secret =
        |text: String| ["auth", "password"].iter().any(|it| text.to_lowercase().contains(it));
    let is_mixed = [".npmrc", ".yarnrc.yml", "gradle.properties", "settings.xml"]
        .iter()
        .any(|it| store.ends_with(it));
    is_mixed && store.is_file() && fs::read_to_string(store).is_ok_and(|text| !has_secret(text))
}
