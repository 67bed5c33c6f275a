//! Sorts a program's arguments into options and operands, as `getopt` does.

use super::{Origin, Word, is_listed};

pub(super) struct Arguments<'a> {
    words: &'a [Word],
    /// The options that take a value.
    options_with_value: &'a str,
    /// Each option, `-n` or `--name`, with its value or else an empty text.
    pub(super) options: Vec<(String, &'a str)>,
    pub(super) operands: Vec<&'a Word>,
    /// Possible values of unknown options, which may be paths: `x` in `--file=x` or `-fx`.
    pub(super) maybe_paths: Vec<&'a str>,
}

/// How many letters of a cluster such as `-abfx` may come before an attached value.
const MAX_CLUSTER_LETTERS: usize = 32;

impl<'a> Arguments<'a> {
    pub(super) fn new(words: &'a [Word], options_with_value: &'a str) -> Self {
        let mut sorted = Self {
            words,
            options_with_value,
            options: Vec::new(),
            operands: Vec::new(),
            maybe_paths: Vec::new(),
        };
        let mut rest = words.iter().peekable();
        let mut follows_long_option = false;
        while let Some(word) = rest.next() {
            let mut wants_value = false;
            match word.text.as_str() {
                "--" => sorted.operands.extend(&mut rest),
                text if text.starts_with("--") => wants_value = sorted.long_option(text),
                text if is_option(text) => wants_value = sorted.cluster(text),
                _ => sorted.operands.push(word),
            }
            if let Some(value) = rest.next_if(|next| wants_value && next.origin == Origin::Written)
            {
                if let Some((_, held)) = sorted.options.last_mut() {
                    *held = &value.text;
                }
                // In `--label -A x`, the `-A` may itself be a value, and `x` a file.
                sorted.maybe_paths.extend(follows_long_option.then_some(value.text.as_str()));
            }
            follows_long_option =
                !wants_value && word.text.starts_with("--") && !word.text.contains('=');
        }
        sorted
    }

    /// Returns whether the next word is its value.
    fn long_option(&mut self, text: &'a str) -> bool {
        let (name, value) = text.split_once('=').unwrap_or((text, ""));
        self.options.push((name.to_owned(), value));
        let is_valued = is_listed(self.options_with_value, name);
        self.maybe_paths.extend((!is_valued && !value.is_empty()).then_some(value));
        is_valued && !text.contains('=')
    }

    /// Returns whether the next word is the value of its last letter.
    fn cluster(&mut self, text: &'a str) -> bool {
        for (at, letter) in text.char_indices().skip(1) {
            let (name, rest) = (format!("-{letter}"), &text[at + letter.len_utf8()..]);
            if is_listed(self.options_with_value, &name) {
                self.options.push((name, rest));
                return rest.is_empty();
            }
            self.options.push((name, ""));
            self.maybe_paths
                .extend((at <= MAX_CLUSTER_LETTERS && !rest.is_empty()).then_some(rest));
        }
        false
    }

    /// Whether any word could be one of these options, abbreviated or in a cluster. It looks at
    /// values and past `--` too, since the table may not know every option that takes a value.
    pub(super) fn may_have(&self, options: &str) -> bool {
        let texts = self.words.iter().map(|word| word.text.as_str());
        texts.filter(|text| is_option(text) && *text != "--").any(|text| {
            if text.starts_with("--") {
                let name = text.split('=').next().unwrap_or(text);
                return options.split_ascii_whitespace().any(|option| option.starts_with(name));
            }
            let mut letters = text.chars().skip(1).map(|letter| format!("-{letter}"));
            let decisive = letters
                .find(|name| is_listed(options, name) || is_listed(self.options_with_value, name));
            decisive.is_some_and(|name| is_listed(options, &name))
        })
    }

    pub(super) fn has(&self, options: &str) -> bool {
        self.values(options).next().is_some()
    }

    pub(super) fn has_only(&self, options: &str) -> bool {
        self.options
            .iter()
            .all(|(name, _)| is_listed(options, name) || is_listed(self.options_with_value, name))
    }

    pub(super) fn has_glob(&self) -> bool {
        self.words.iter().any(|word| word.origin == Origin::Glob)
    }

    /// How many of the operands may really be the values of options: of `-f`, or of a long
    /// option that the table does not know.
    pub(super) fn possible_option_values(&self) -> usize {
        let may_take_value = |option: &str| match option.strip_prefix("--") {
            Some(name) => {
                !name.is_empty()
                    && !name.contains('=')
                    && !is_listed(self.options_with_value, option)
            }
            None => is_option(option) && option.ends_with('f'),
        };
        let pairs = self.words.windows(2);
        pairs.filter(|pair| may_take_value(&pair[0].text) && !is_option(&pair[1].text)).count()
    }

    pub(super) fn values(&self, options: &str) -> impl Iterator<Item = &'a str> {
        self.options
            .iter()
            .filter(move |(name, _)| is_listed(options, name))
            .map(|(_, value)| *value)
    }

    /// The first operand, unless it comes from a glob, whose order is not known.
    pub(super) fn first_operand(&self) -> Option<&str> {
        self.operands.first().filter(|word| word.origin == Origin::Written)?.known()
    }
}

pub(super) fn is_option(text: &str) -> bool {
    text.len() > 1 && text.starts_with('-')
}
