//! Programs that run another command: `timeout`, `xargs`, `bash -c`, `eval`.

use super::analysis::{Analysis, Stream};
use super::arguments::is_option;
use super::changes::changes_placeholder;
use super::programs::WrapperState;
use super::tables::{Wrapper, XARGS};
use super::{Part, Word, is_listed};

impl Wrapper {
    /// The command that it runs, if each of its own arguments is understood.
    pub(super) fn unwrap<'a>(&self, mut words: &'a [Word]) -> Option<&'a [Word]> {
        while let Some(option) = words.first()?.known().filter(|text| is_option(text)) {
            let attached = |name: &str| match name.starts_with("--") {
                true => option.starts_with(&format!("{name}=")),
                false => option.starts_with(name),
            };
            words = &words[1..];
            if option == "--" {
                break;
            } else if is_listed(self.options_with_value, option) {
                words = skip_known(words, 1)?;
            } else if !is_listed(self.plain, option)
                && !self.options_with_value.split_whitespace().any(attached)
            {
                return None;
            }
        }
        skip_known(words, self.operands).filter(|command| !command.is_empty())
    }
}

/// An unknown word may turn into several, and so move the start of the command.
fn skip_known(words: &[Word], count: usize) -> Option<&[Word]> {
    let (skipped, rest) = words.split_at_checked(count)?;
    skipped.iter().all(|word| word.known().is_some()).then_some(rest)
}

impl Analysis<'_> {
    pub(super) fn shell(&mut self, name: &str, arguments: &[Word], wrapping: WrapperState) {
        let is_dash_c = |word: &Word| {
            is_option(&word.text) && !word.text.starts_with("--") && word.text.contains('c')
        };
        let Some(at) = arguments.iter().position(is_dash_c) else {
            // With no script file to run, it runs its standard input.
            let is_file = |word: &Word| word.known().is_some_and(|text| self.is_script_file(text));
            let has = |option| arguments.iter().any(|word| word.is(option));
            let runs_input = has("-s") || !arguments.iter().any(is_file) && !has("--version");
            // A lone shell's input is empty, or is typed and then judged line by line.
            let has_only_options = arguments.iter().all(|word| is_option(&word.text));
            if runs_input && !(self.is_lone_command && has_only_options) {
                self.mark_unknown_command();
            }
            return self.other_program(name, arguments, wrapping);
        };
        let (options, rest) = arguments.split_at(at + 1);
        let is_usual = |word: &Word| {
            let letters = word.known().and_then(|text| text.strip_prefix('-'));
            letters.is_some_and(|letters| letters.chars().all(|c| "celux".contains(c)))
        };
        let script = rest.iter().find(|word| !word.text.starts_with(['-', '+']));
        let Some(script) = script.and_then(Word::known) else {
            self.mark_unknown_command();
            return self.other_program(name, arguments, wrapping);
        };
        // `sh` may be dash, which reads these in another way.
        let is_portable = !["&>", "$'", "[[", "|&"].iter().any(|bashism| script.contains(bashism));
        let is_bash = name == "bash" || name == "sh" && is_portable;
        if is_bash && rest.len() == 1 && options.iter().all(is_usual) {
            self.push_command(wrapping, true, Vec::new());
        } else {
            self.has_unknown_commands = true;
            self.other_program(name, arguments, wrapping);
        }
        self.within(self.folders.clone(), |this| this.script(script));
    }

    fn is_script_file(&self, text: &str) -> bool {
        !is_option(text)
            && !text.starts_with("/dev/")
            && (text.contains(['.', '/']) || self.exists(text))
    }

    pub(super) fn eval(&mut self, name: &str, arguments: &[Word], wrapping: WrapperState) {
        let code = arguments.iter().skip_while(|word| word.is("--"));
        let count = if name == "trap" { 1 } else { arguments.len() };
        match code.take(count).map(Word::known).collect::<Option<Vec<_>>>() {
            Some(texts) => self.script(&texts.join(" ")),
            None => self.mark_unknown_command(),
        }
        self.push_command(wrapping, false, Vec::new());
    }

    pub(super) fn xargs(&mut self, arguments: &[Word], wrapping: WrapperState, input: Stream) {
        if arguments.is_empty() {
            return self.push_command(wrapping, true, Vec::new());
        }
        let Some(inner) = XARGS.unwrap(arguments) else {
            self.has_unknown_paths = true;
            return self.other_program("xargs", arguments, wrapping);
        };
        let options = &arguments[..arguments.len() - inner.len()];
        let mut words = inner.to_vec();
        match options.iter().rposition(|word| word.text.starts_with("-I")) {
            Some(at)
                if options[at].is("-I{}") || options.get(at + 1).is_some_and(|w| w.is("{}")) => {}
            Some(_) => return self.other_program("xargs", arguments, wrapping),
            None => words.push(Word::new("{}")),
        }
        let keeps_spaces = options.first().is_some_and(|word| word.is("-0") || word.is("--null"));
        self.run_on_names(
            &words,
            wrapping,
            if keeps_spaces { input.passed_whole() } else { input },
        );
    }

    /// Takes a command in which each `{}` stands for names from `input`.
    pub(super) fn run_on_names(&mut self, words: &[Word], wrapping: WrapperState, input: Stream) {
        let holds_names = |word: &Word| word.text.contains("{}");
        let unknown = |word: &Word| if holds_names(word) { Word::unknown() } else { word.clone() };
        let filled: Vec<_> = words.iter().map(unknown).collect();
        if changes_placeholder(words) {
            self.change_all(&input);
        }
        if let Stream::Names(searches) = input
            && let Some(accesses) = self.reads_of_found_names(words, searches)
        {
            self.push(Part::MayRun(filled));
            return self.push_command(wrapping, true, accesses);
        }
        // `sh -c 'rm {}'` shows what it runs, even though it is not all known.
        for word in words.iter().filter(|word| holds_names(word) && !word.is("{}")) {
            self.guess_commands(&word.text);
        }
        self.run_wrapped(&filled, wrapping, Stream::Other);
    }
}
