//! Judges a command line, part by part.

use agent_tools::Effects;

use super::{Grant, Judge};
use crate::pattern::Match;
use crate::places::resolve;
use crate::rule::Kind;
use crate::ruling::Suggestion;
use crate::search::Search;
use crate::shell::{self, Access, Command, FileAccess, Part, Word};
use crate::suggest;

impl Judge<'_> {
    pub(super) fn command_line(&mut self, line: &str, effects: &Effects, grant: Grant) {
        let settings = self.settings;
        if let Some((rule, _)) = settings.deny.commands().find(|(_, p)| p.matches_line(line)) {
            return self.deny_by(rule, "this command");
        }
        // The same line does something else in another folder, so its approval names the folder.
        let whole_line = effects.line_with_folder(line);
        let is_approved = settings.allow.commands().any(|(_, it)| it.equals_line(&whole_line));
        let grant = if is_approved { Grant::Everything } else { grant };
        let mut folder = settings.places.workspace.clone();
        if let Some(other) = effects.working_folder() {
            self.list(other, grant);
            folder = resolve(other);
        }
        for part in shell::parts_of(line, folder, &settings.places) {
            if matches!(
                part,
                Part::Unclear(_)
                    | Part::TooLarge
                    | Part::Command(Command { only_reads: false, .. })
            ) {
                self.deny_if_planning();
            }
            match part {
                Part::Command(command) => self.command(&command, grant),
                Part::MayRun(words) => self.check_command_denied(&words, is_approved),
                Part::File(access) => self.file_access(&access, grant),
                Part::Unclear(why) if grant == Grant::Nothing => {
                    self.findings.ask(why.into(), Suggestion::WholeLine);
                }
                Part::Unclear(_) => {}
                // The unchecked rest could hold a denied command, so it needs an exact approval.
                Part::TooLarge if is_approved => {}
                Part::TooLarge => {
                    self.findings.ask("it is too large to check".into(), Suggestion::None);
                }
            }
        }
    }

    fn command(&mut self, command: &Command, grant: Grant) {
        let is_allowed = |words: &Vec<Word>| {
            self.settings.allow.commands().any(|(_, pattern)| pattern.allows(words))
        };
        let by_rule = command.spellings.iter().any(is_allowed);
        let grant = if by_rule { grant.max(Grant::Anywhere) } else { grant };
        let needs_rule = grant == Grant::Nothing && !command.only_reads;
        if let Some(words) = command.spellings.last().filter(|_| needs_rule) {
            let reason = format!("`{}` is not known to only read", suggest::abbreviate(words));
            self.findings.ask(reason, suggest::for_command(words));
        }
        // The rule for a command covers its arguments, so they need no rules of their own.
        let grant = if needs_rule { Grant::Anywhere } else { grant };
        for access in &command.accesses {
            self.file_access(access, grant);
        }
    }

    fn check_command_denied(&mut self, words: &[Word], is_approved: bool) {
        for (rule, pattern) in self.settings.deny.commands() {
            match pattern.denies(words) {
                Match::Yes => self.deny_by(rule, &format!("`{}`", suggest::abbreviate(words))),
                Match::Maybe if !is_approved => {
                    let reason = format!("what it runs is not spelled out, and {rule} is denied");
                    self.findings.ask(reason, Suggestion::WholeLine);
                }
                Match::Maybe | Match::No => {}
            }
        }
    }

    fn file_access(&mut self, FileAccess { access, path }: &FileAccess, grant: Grant) {
        match access {
            Access::List => self.list(path, grant),
            Access::Read => self.read(path, grant),
            Access::Search(search) => self.search(path, search, grant),
            Access::Mention => self.mention(path, grant),
            Access::ReadAll => {
                self.check_denied_within(path, &Search::default(), &[Kind::Read], grant)
            }
            Access::ChangeAll(search) => {
                self.check_denied_within(path, search, &[Kind::Read, Kind::Edit], grant)
            }
            Access::Write => self.write(path, grant),
        }
    }
}
