//! Judges reads and writes of files, by a tool or by a command.

use std::path::Path;

use super::{Grant, Judge, READ_ONLY_REASON};
use crate::places::PathForms;
use crate::rule::Kind;
use crate::ruling::Suggestion;
use crate::search::Search;
use crate::secrets::is_secret;
use crate::settings::Settings;
use crate::{Mode, suggest};

const PRIVATE: &str = "the agent's private files, which no mode or rule opens";

impl Judge<'_> {
    pub(super) fn read(&mut self, path: &Path, grant: Grant) {
        let path = self.settings.places.locate(path);
        self.check_denied(Kind::Read, &path);
        self.check_secret(Kind::Read, &path, grant);
        self.check_readable(&path, grant);
    }

    /// Listing shows only names and sizes, so it needs no check for secrets.
    pub(super) fn list(&mut self, path: &Path, grant: Grant) {
        let path = self.settings.places.locate(path);
        // `ls *` may show that a denied file exists, as `ls` does, but not what a folder holds.
        if path.real.is_dir() {
            self.check_denied(Kind::Read, &path);
        }
        self.check_readable(&path, grant);
    }

    /// An argument of a program that might read it or write to it, if it is a path at all.
    pub(super) fn mention(&mut self, path: &Path, grant: Grant) {
        let path = self.settings.places.locate(path);
        if path.real.exists() {
            self.check_denied(Kind::Read, &path);
            self.check_secret(Kind::Read, &path, grant);
        }
        // Not asked about: `.git` itself, which commands nearly always name to exclude it, and
        // files in a readable folder, such as a skill's script that is named to run it.
        if !path.real.ends_with(".git") && !self.settings.places.is_in_readable_folder(&path.real) {
            self.check_protected(&path, "may change");
        }
    }

    pub(super) fn read_by_tool(&mut self, path: &Path, grant: Grant) {
        let by_mode = self.settings.sandbox_in_force().is_some_and(|sandbox| {
            let path = self.settings.places.locate(path);
            self.may_read(&path.real) || sandbox.can_read(&path)
        });
        self.read(path, if by_mode { grant.max(Grant::Anywhere) } else { grant });
    }

    pub(super) fn write_by_tool(&mut self, path: &Path, grant: Grant) {
        let Settings { places, mode, .. } = self.settings;
        let forms = places.locate(path);
        let by_mode = matches!(mode, Mode::Edits | Mode::Auto) && places.is_inside(&forms.real)
            || self.settings.sandbox_in_force().is_some_and(|sandbox| sandbox.can_write(&forms));
        self.write(path, if by_mode { grant.max(Grant::Anywhere) } else { grant });
    }

    pub(super) fn write(&mut self, path: &Path, grant: Grant) {
        let settings = self.settings;
        let path = settings.places.locate(path);
        // An edit shows the lines around it, so what may not be read may not be changed.
        self.check_denied(Kind::Read, &path);
        self.check_denied(Kind::Edit, &path);
        self.deny_if_planning();
        self.check_protected(&path, "changes");
        if path.real.exists() {
            self.check_secret(Kind::Edit, &path, grant);
        }
        if grant == Grant::Nothing && !settings.allows(Kind::Edit, &path.real) {
            let is_inside = settings.places.is_inside(&path.real);
            let place = if is_inside { "" } else { ", outside the workspace" };
            let reason = format!("it writes to {}{place}", settings.places.show(&path.real));
            self.findings.ask(reason, suggest::for_path(Kind::Edit, &path.real, &settings.places));
        }
    }

    /// A command cannot be made to leave files out, so each one that it would read is judged.
    pub(super) fn search(&mut self, root: &Path, search: &Search, grant: Grant) {
        let settings = self.settings;
        self.read(root, grant);
        let root = settings.places.locate(root).real;
        if settings.places.private.iter().any(|folder| search.reaches(&root, folder)) {
            return self.findings.deny(format!(
                "the search would read {PRIVATE}. Use the grep tool, or search a narrower folder."
            ));
        }
        let asks_anyway = grant == Grant::Nothing && !self.may_read(&root);
        let needs_no_walk = asks_anyway || settings.mode == Mode::Bypass && !search.opens_links();
        if !root.is_dir() || needs_no_walk && settings.deny.is_empty() {
            return;
        }
        let shown = settings.places.show(&root);
        for entry in search.walk(&root) {
            if self.walk_entries_left == 0 {
                let reason = format!("it searches {shown}, which has too many files to check");
                return self.ask_unless_approved(reason, grant);
            }
            self.walk_entries_left -= 1;
            if grant == Grant::Nothing && search.may_misread_name(&entry) {
                let reason = format!("a name in {shown} could be taken for other arguments");
                self.ask_unless_approved(reason, grant);
            }
            let Some(file) = search.file_read(&entry) else { continue };
            self.check_private(&file);
            if let Some(rule) = file.forms().find_map(|path| settings.denies_reading(path)) {
                return self.findings.deny(format!(
                    "the search would read files that the user's rule {rule} forbids. \
                     Use the grep tool, which leaves them out, or search a narrower folder."
                ));
            }
            if file.forms().any(|path| settings.is_unallowed_secret(path))
                && search.may_show(&file.real)
            {
                let file = settings.places.show(&file.written);
                let reason =
                    format!("it may print from the secret file {file}, unlike the grep tool");
                self.ask_unless_approved(reason, grant);
            }
            if file.real != file.written {
                self.check_readable(&file, grant);
            }
        }
    }

    /// Denies a command that takes a whole folder, if a rule of one of these kinds names a part.
    pub(super) fn check_denied_within(
        &mut self,
        root: &Path,
        search: &Search,
        kinds: &[Kind],
        grant: Grant,
    ) {
        let Settings { deny, places, .. } = self.settings;
        let root = places.locate(root).real;
        if kinds.iter().all(|kind| deny.paths(*kind).next().is_none()) {
            return;
        }
        for entry in search.walk(&root) {
            if self.walk_entries_left == 0 {
                let reason = format!(
                    "{} has too many files to check against the deny rules",
                    places.show(&root)
                );
                return self.ask_unless_approved(reason, grant);
            }
            self.walk_entries_left -= 1;
            let denying =
                |kind: &Kind| deny.for_path(*kind, entry.path(), &places.workspace).next();
            if let Some((rule, _)) =
                kinds.iter().find_map(denying).filter(|_| search.covers(&entry))
            {
                return self.deny_by(rule, &places.show(entry.path()));
            }
        }
    }

    pub(super) fn ask_unless_approved(&mut self, reason: String, grant: Grant) {
        if grant < Grant::Everything {
            self.findings.ask(reason, Suggestion::WholeLine);
        }
    }

    fn check_private(&mut self, path: &PathForms) {
        if self.settings.places.is_private(path) {
            let shown = self.settings.places.show(&path.written);
            self.findings.deny(format!("{shown} is among {PRIVATE}. Go on without it."));
        }
    }

    fn check_denied(&mut self, kind: Kind, path: &PathForms) {
        self.check_private(path);
        let Settings { deny, places, .. } = self.settings;
        let denying = |form| deny.for_path(kind, form, &places.workspace).next();
        if let Some((rule, _)) = path.forms().find_map(denying) {
            self.deny_by(rule, &places.show(&path.written));
        }
    }

    fn check_secret(&mut self, kind: Kind, path: &PathForms, grant: Grant) {
        let settings = self.settings;
        // The real form comes last, and is the one that a rule should name.
        let Some(secret) = path.forms().filter(|form| is_secret(form)).last() else { return };
        if grant < Grant::Everything && !settings.allows_secret(kind, secret) {
            let reason = format!("{} usually holds secrets", settings.places.show(secret));
            self.findings.ask(reason, suggest::for_path(kind, secret, &settings.places));
        }
    }

    fn may_read(&self, real: &Path) -> bool {
        self.settings.places.is_readable(real) || self.settings.allows(Kind::Read, real)
    }

    fn check_readable(&mut self, path: &PathForms, grant: Grant) {
        if grant > Grant::Nothing || self.may_read(&path.real) {
            return;
        }
        if self.settings.mode == Mode::ReadOnly {
            return self.findings.deny(READ_ONLY_REASON.into());
        }
        let reason = format!("it reads {}, outside the workspace", path.real.display());
        self.findings.ask(reason, suggest::for_path(Kind::Read, &path.real, &self.settings.places));
    }

    fn check_protected(&mut self, path: &PathForms, verb: &str) {
        let Settings { places, mode, .. } = self.settings;
        if *mode == Mode::Bypass {
            return;
        }
        let protected = self.protected_paths.get_or_init(|| places.protected_paths());
        if path.forms().any(|form| places.has_protected_name(form))
            || protected.iter().any(|place| path.real.starts_with(place))
        {
            let shown = places.show(&path.written);
            let reason = format!("it {verb} {shown}, which controls what git or the agent runs");
            self.findings.ask_protected(reason);
        }
    }
}
