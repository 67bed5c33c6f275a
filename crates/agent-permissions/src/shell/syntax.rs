//! Walks the syntax tree to find each simple command.
//!
//! The grammar is close to bash's but not the same, and it returns a tree for any input. So only
//! the kinds of node named here are trusted, and the text between nodes is checked too.

use std::mem;
use std::ops::Range;

use tree_sitter::Node;

use super::analysis::{Analysis, Stream};
use super::parse::{children, is_blank, parse, slice, text_of};
use super::redirects::is_redirect;
use super::{Access, Origin, Part, Word, is_listed};

/// A loop over more values than this is judged once, with its variable unknown.
const MAX_LOOP_VALUES: usize = 200;

/// Nodes that only arrange other statements.
const GROUPS: &str = "program list pipeline negated_command compound_statement do_group \
    if_statement elif_clause else_clause";

/// The parser hangs redirects on a whole list or pipeline; bash gives them to its last command.
pub(super) type Redirects<'a, 'tree> = &'a [Node<'tree>];

impl Analysis<'_> {
    /// Takes apart a whole line, or the text given to `bash -c`.
    pub(super) fn script(&mut self, text: &str) {
        let Some(tree) = parse(text) else { return self.mark_too_large() };
        let root = tree.root_node();
        let margins = [slice(text, 0, root.start_byte()), slice(text, root.end_byte(), text.len())];
        let has_control = text.contains(|c: char| c.is_ascii_control() && !"\t\n".contains(c));
        if root.has_error() || has_control || !margins.into_iter().all(is_blank) {
            self.mark_unclear();
        }
        let outer_variables = mem::take(&mut self.variables);
        self.statement(text, root, &[], Stream::Other);
        self.variables = outer_variables;
    }

    pub(super) fn statement<'tree>(
        &mut self,
        text: &str,
        node: Node<'tree>,
        redirects: Redirects<'_, 'tree>,
        input: Stream,
    ) -> Stream {
        let output = self.nested(|this| match node.kind() {
            "command" | "declaration_command" | "unset_command" | "test_command" => {
                this.simple_statement(text, node, redirects, input)
            }
            "redirected_statement" => this.redirected(text, node, redirects, input),
            "list" | "pipeline" | "negated_command" => this.group(text, node, redirects, input),
            _ => {
                this.compound_redirects(text, redirects);
                this.compound(text, node);
                this.after_success = None;
                Stream::Other
            }
        });
        output.unwrap_or(Stream::Other)
    }

    fn compound(&mut self, text: &str, node: Node<'_>) {
        let is_arithmetic = node.child(0).is_some_and(|first| first.kind() == "((");
        match node.kind() {
            "comment" => {
                let before = slice(text, 0, node.start_byte());
                if !before.is_empty() && !before.ends_with([' ', '\t', '\n', ';']) {
                    self.mark_unclear();
                }
            }
            "variable_assignment" => self.assignment(text, node),
            "for_statement" => self.for_loop(text, node),
            "subshell" | "command_substitution" | "process_substitution" => {
                self.within(self.folders.clone(), |this| {
                    this.group(text, node, &[], Stream::Other)
                });
            }
            "while_statement" => self.unbounded_loop(text, node),
            kind if is_listed(GROUPS, kind) && !is_arithmetic => {
                self.group(text, node, &[], Stream::Other);
            }
            _ => {
                self.mark_unclear();
                for child in children(node).into_iter().filter(Node::is_named) {
                    self.statement(text, child, &[], Stream::Other);
                }
            }
        }
    }

    /// Takes the statements of a node in order, passing each one's output on through a `|`.
    fn group<'tree>(
        &mut self,
        text: &str,
        node: Node<'tree>,
        redirects: Redirects<'_, 'tree>,
        mut stream: Stream,
    ) -> Stream {
        let nodes = children(node);
        self.check_gaps(text, &nodes);
        if let [first, operator, second] = nodes[..]
            && operator.kind() == "&&"
        {
            self.statement(text, first, &[], stream);
            return self
                .if_successful(|this| this.statement(text, second, redirects, Stream::Other));
        }
        for (index, child) in nodes.iter().enumerate() {
            let redirects = if index + 1 == nodes.len() { redirects } else { &[] };
            stream = match (child.kind(), stream) {
                (_, input) if child.is_named() => self.statement(text, *child, redirects, input),
                ("|", names @ Stream::Names(_)) => names,
                ("|" | "|&", _) => Stream::Pipe,
                _ => Stream::Other,
            };
        }
        self.after_success = None;
        stream
    }

    /// Takes what follows `&&`. It runs only if each `cd` earlier in the chain has worked.
    fn if_successful(&mut self, work: impl FnOnce(&mut Self) -> Stream) -> Stream {
        let Some(folders) = self.after_success.take() else { return work(self) };
        let otherwise = mem::replace(&mut self.folders, folders);
        let output = work(self);
        self.after_success.get_or_insert_with(|| self.folders.clone());
        self.may_be_in(otherwise);
        output
    }

    pub(super) fn check_gaps(&mut self, text: &str, nodes: &[Node<'_>]) {
        let gap = |pair: &[Node<'_>]| slice(text, pair[0].end_byte(), pair[1].start_byte());
        if !nodes.windows(2).map(gap).all(is_blank) {
            self.mark_unclear();
        }
    }

    fn redirected<'tree>(
        &mut self,
        text: &str,
        node: Node<'tree>,
        outer: Redirects<'_, 'tree>,
        input: Stream,
    ) -> Stream {
        let mut nodes = children(node);
        self.check_gaps(text, &nodes);
        nodes.extend(outer);
        match nodes.split_first() {
            Some((body, redirects)) if !is_redirect(*body) => {
                self.statement(text, *body, redirects, input)
            }
            _ => {
                self.compound_redirects(text, &nodes);
                self.after_success = None;
                Stream::Other
            }
        }
    }

    /// Redirects that belong to no simple command, so that no word may follow them.
    fn compound_redirects(&mut self, text: &str, redirects: Redirects<'_, '_>) {
        for redirect in redirects {
            let words = self.redirect(text, *redirect);
            if !words.is_empty() {
                self.mark_unclear();
            }
            self.after_heredoc(text, *redirect);
        }
    }

    fn simple_statement<'tree>(
        &mut self,
        text: &str,
        node: Node<'tree>,
        outer: Redirects<'_, 'tree>,
        input: Stream,
    ) -> Stream {
        let own: Vec<_> = children(node).into_iter().filter(|node| is_redirect(*node)).collect();
        let mut words = Vec::new();
        let mut start = node.start_byte();
        for redirect in &own {
            words.extend(self.words(text, node, start..redirect.start_byte()));
            words.extend(self.redirect(text, *redirect));
            start = redirect.end_byte();
        }
        words.extend(self.words(text, node, start..node.end_byte()));
        for redirect in outer {
            words.extend(self.redirect(text, *redirect));
        }

        let has_own_input = own.iter().chain(outer).any(|node| text_of(text, *node).contains('<'));
        let destinations = plain_cd_target(text, node, &words).map(|to| self.destinations(to));
        let output = self.run(&words, if has_own_input { Stream::Other } else { input });
        for redirect in outer {
            self.after_heredoc(text, *redirect);
        }
        self.after_success = destinations;
        output
    }

    fn assignment(&mut self, text: &str, node: Node<'_>) {
        let name = text_of(text, node).split('=').next().unwrap_or_default();
        self.check_variable(name);
        let words = self.lex(text, node, node.byte_range());
        if words.len() != 1 {
            self.mark_unclear();
        }
    }

    /// Programs take their settings, such as `PATH`, from variables with upper-case names.
    fn check_variable(&mut self, name: &str) {
        let is_local = name.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
            && !name.ends_with("_proxy")
            && !name.starts_with("npm_");
        if !is_local || self.variable(name).is_some() {
            self.push(Part::Unclear("it sets a variable that may change what commands do"));
        }
    }

    /// Judges the body once for each value, so that `for f in *.rs; do wc $f; done` only reads.
    fn for_loop(&mut self, text: &str, node: Node<'_>) {
        let nodes = children(node);
        self.check_gaps(text, &nodes);
        let [keyword, name, .., body] = nodes[..] else { return self.mark_unclear() };
        if keyword.kind() != "for" || nodes.iter().any(|node| node.kind() == "comment") {
            self.mark_unclear();
        }
        let name = text_of(text, name);
        self.check_variable(name);
        let listed: Vec<_> = node.children_by_field_name("value", &mut node.walk()).collect();
        let values = match (listed.first(), listed.last()) {
            (Some(first), Some(last)) => {
                self.words(text, node, first.start_byte()..last.end_byte())
            }
            _ => Vec::new(),
        };
        let known: Option<Vec<_>> = values.iter().map(Word::known).collect();
        let Some(values) = known.filter(|known| (1..=MAX_LOOP_VALUES).contains(&known.len()))
        else {
            for value in values.iter().filter_map(Word::known) {
                self.push_access(&Access::Mention, value);
            }
            return self.unbounded_loop(text, body);
        };
        for value in values {
            self.variables.push((name.to_owned(), value.to_owned()));
            self.statement(text, body, &[], Stream::Other);
            self.variables.pop();
        }
    }

    /// Statements that run an unknown number of times, so that a `cd` among them could go anywhere.
    fn unbounded_loop(&mut self, text: &str, node: Node<'_>) {
        let folders = self.folders.len();
        self.group(text, node, &[], Stream::Other);
        if self.folders.len() > folders {
            self.push(Part::Unclear("it changes folder in a loop"));
        }
    }

    /// The arguments that this part of `node` turns into.
    pub(super) fn words(&mut self, text: &str, node: Node<'_>, range: Range<usize>) -> Vec<Word> {
        let lexed = self.lex(text, node, range);
        lexed.iter().flat_map(|word| self.expand(word)).collect()
    }
}

/// The target of a `cd` that, if it succeeds, is sure to move this shell and not a subshell. This
/// is read from the text, since the grammar can group a pipe or a here-document's line unlike bash.
fn plain_cd_target<'a>(text: &str, node: Node<'_>, words: &'a [Word]) -> Option<&'a str> {
    let [program, target] = words else { return None };
    let before = slice(text, 0, node.start_byte()).trim_end_matches(' ');
    let starts_command =
        before.is_empty() || before.ends_with([';', '(']) || before.ends_with("&&");
    let is_plain = program.is("cd") && target.origin == Origin::Written && !text.contains("<<");
    target.known().filter(|path| starts_command && is_plain && !path.starts_with(['-', '+']))
}
