//! Reads the words of one simple command as bash does: quotes, backslashes and `$`.
//!
//! The tree is trusted only for where a substitution ends. Anything else that is not part of a
//! word shows that the parser and bash disagree about this command.

use std::collections::HashMap;
use std::ops::Range;

use tree_sitter::Node;

use super::analysis::{Analysis, Stream};
use super::parse::{children, slice, text_of};

/// One character of a word, before braces, `~` and globs are expanded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Symbol {
    Plain(char),
    Quoted(char),
    /// Where a quote opened. It makes `""` a word.
    Quote,
    /// Text that is only known when the line runs.
    Unknown,
}

impl Analysis<'_> {
    /// The words in this part of `node`. The commands of its substitutions are taken apart too.
    pub(super) fn lex(
        &mut self,
        text: &str,
        node: Node<'_>,
        range: Range<usize>,
    ) -> Vec<Vec<Symbol>> {
        let mut lexer = Lexer {
            substitutions: substitutions_in(text, node, &range),
            analysis: self,
            text,
            rest: slice(text, range.start, range.end),
            end: range.end,
            word: Vec::new(),
        };
        let words = lexer.words();
        let mut missed: Vec<_> = lexer.substitutions.into_values().collect();
        missed.sort_by_key(Node::start_byte);
        for node in missed {
            self.mark_unclear();
            self.statement(text, node, &[], Stream::Other);
        }
        words
    }
}

/// The outermost substitutions in the range, by where they start.
fn substitutions_in<'tree>(
    text: &str,
    node: Node<'tree>,
    range: &Range<usize>,
) -> HashMap<usize, Node<'tree>> {
    let mut found = HashMap::new();
    let mut pending = children(node);
    while let Some(node) = pending.pop() {
        if node.end_byte() <= range.start || node.start_byte() >= range.end {
            continue;
        }
        if matches!(node.kind(), "command_substitution" | "process_substitution") {
            // Inside a string, the node takes in the spaces before it.
            found.insert(node.end_byte() - text_of(text, node).trim_start().len(), node);
        } else {
            pending.extend(children(node));
        }
    }
    found
}

struct Lexer<'a, 'places, 'tree> {
    analysis: &'a mut Analysis<'places>,
    text: &'a str,
    /// What is still to be read. It ends at `end` in `text`.
    rest: &'a str,
    end: usize,
    substitutions: HashMap<usize, Node<'tree>>,
    word: Vec<Symbol>,
}

impl<'a> Lexer<'a, '_, '_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    /// Takes the text before `closer`, and drops `closer`.
    fn take_until(&mut self, closer: &str) -> &'a str {
        let (taken, rest) = self.rest.split_once(closer).unwrap_or_else(|| {
            self.analysis.mark_unclear();
            (self.rest, "")
        });
        self.rest = rest;
        taken
    }

    fn push_quoted(&mut self, text: &str) {
        self.word.push(Symbol::Quote);
        self.word.extend(text.chars().map(Symbol::Quoted));
    }

    fn words(&mut self) -> Vec<Vec<Symbol>> {
        let mut words = Vec::new();
        while let Some(c) = self.next() {
            match c {
                ' ' | '\t' => words.push(std::mem::take(&mut self.word)),
                '\\' => match self.next() {
                    Some('\n') => {}
                    Some(c) => self.word.push(Symbol::Quoted(c)),
                    None => self.analysis.mark_unclear(),
                },
                '\'' => {
                    let quoted = self.take_until("'");
                    self.push_quoted(quoted);
                }
                '"' => self.double_quoted(),
                '$' => self.dollar(false),
                '`' => self.substitution(),
                '<' | '>' if self.rest.starts_with('(') => self.substitution(),
                '\n' | ';' | '&' | '|' | '<' | '>' | '(' | ')' => {
                    self.analysis.mark_unclear();
                    words.push(std::mem::take(&mut self.word));
                }
                '#' if self.word.is_empty() => self.analysis.mark_unclear(),
                _ => self.word.push(Symbol::Plain(c)),
            }
        }
        words.push(std::mem::take(&mut self.word));
        words.retain(|word| !word.is_empty());
        words
    }

    fn double_quoted(&mut self) {
        self.word.push(Symbol::Quote);
        while let Some(c) = self.next() {
            match c {
                '"' => return,
                '\\' if self.rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                    let escaped = self.next().filter(|c| *c != '\n');
                    self.word.extend(escaped.map(Symbol::Quoted));
                }
                '$' => self.dollar(true),
                '`' => self.substitution(),
                _ => self.word.push(Symbol::Quoted(c)),
            }
        }
        self.analysis.mark_unclear();
    }

    /// Reads what follows a `$`.
    fn dollar(&mut self, is_quoted: bool) {
        match self.rest.chars().next() {
            Some('(') if self.rest.starts_with("((") => self.arithmetic(),
            Some('(') => self.substitution(),
            Some('{') => {
                self.next();
                let inside = self.take_until("}");
                self.braced(inside, is_quoted);
            }
            Some('\'') if !is_quoted => {
                self.next();
                let quoted = self.take_until("'");
                self.ansi_c(quoted);
            }
            Some(c) if c.is_ascii_alphabetic() || c == '_' => {
                let (name, rest) = split_name(self.rest);
                self.rest = rest;
                self.variable(name, is_quoted);
            }
            Some(c) if c.is_ascii_digit() || "?#@*!$-".contains(c) => {
                self.next();
                self.word.push(Symbol::Unknown);
            }
            // `$[1]` is arithmetic and `$"x"` a translation; a continued line could hide a `(`.
            Some(c) if c == '[' || c == '"' && !is_quoted || self.rest.starts_with("\\\n") => {
                self.analysis.mark_unclear();
            }
            _ => self.word.push(Symbol::Quoted('$')),
        }
    }

    fn variable(&mut self, name: &str, is_quoted: bool) {
        let splits =
            |value: &str| value.is_empty() || value.contains([' ', '\t', '\n', '*', '?', '[']);
        let value = self.analysis.variable(name).filter(|value| is_quoted || !splits(value));
        match value.map(str::to_owned) {
            Some(value) => self.push_quoted(&value),
            None => self.word.push(Symbol::Unknown),
        }
    }

    /// Some forms of `${...}` assign, and some evaluate a variable's value as code.
    fn braced(&mut self, inside: &str, is_quoted: bool) {
        let (name, operation) = split_name(inside);
        if operation.is_empty() {
            return self.variable(name, is_quoted);
        }
        let is_harmless = [":-", ":+", "#", "%", "/"].iter().any(|op| operation.starts_with(op))
            && operation.chars().all(|c| c.is_alphanumeric() || "_-+:#%/.* ".contains(c));
        if !is_harmless {
            self.analysis.mark_unclear();
        }
        self.word.push(Symbol::Unknown);
    }

    /// A name in arithmetic is evaluated as code, so only numbers are harmless.
    fn arithmetic(&mut self) {
        let inside = &self.take_until("))")[2..];
        if !inside.chars().all(|c| c.is_ascii_digit() || " +-*/%".contains(c)) {
            self.analysis.mark_unclear();
        }
        self.word.push(Symbol::Unknown);
    }

    /// `$'...'`. Escapes by number could spell anything.
    fn ansi_c(&mut self, quoted: &str) {
        let decoded = quoted.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
        if !decoded.contains('\\') {
            return self.push_quoted(&decoded);
        }
        self.analysis.mark_unclear();
        self.word.push(Symbol::Unknown);
    }

    /// Reads a substitution whose first character has just been taken.
    fn substitution(&mut self) {
        let start = self.end - self.rest.len() - 1;
        let Some(node) = self.substitutions.remove(&start) else {
            self.word.push(Symbol::Unknown);
            return self.analysis.mark_unclear();
        };
        let source = slice(self.text, start, node.end_byte());
        // Bash finds the closing backtick, and removes backslashes, before it parses the inside.
        if source.starts_with('`') && source.matches(['`', '\\']).count() != 2 {
            self.analysis.mark_unclear();
        }
        self.analysis.statement(self.text, node, &[], Stream::Other);
        self.rest = slice(self.text, node.end_byte(), self.end);

        let is_whole_word =
            self.word.is_empty() && self.rest.chars().next().is_none_or(|c| c == ' ');
        match (source, self.analysis.variable("PWD").map(str::to_owned)) {
            ("$(pwd)", Some(folder)) if !folder.contains([' ', '*', '?', '[']) => {
                self.push_quoted(&folder);
            }
            // It stands for a pipe, not for a file.
            _ if source.starts_with(['<', '>']) && is_whole_word => self.push_quoted("/dev/null"),
            _ => self.word.push(Symbol::Unknown),
        }
    }
}

fn split_name(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
}
