//! Redirects and here-documents.

use tree_sitter::Node;

use super::analysis::{Analysis, Stream};
use super::parse::{children, slice, text_of};
use super::{Access, Part, Word};

pub(super) fn is_redirect(node: Node<'_>) -> bool {
    matches!(node.kind(), "file_redirect" | "herestring_redirect" | "heredoc_redirect")
}

impl Analysis<'_> {
    /// Returns the words after the target. They are arguments, as `-o x` is in `sort >y -o x`,
    /// though the grammar makes them part of the redirect.
    pub(super) fn redirect(&mut self, text: &str, node: Node<'_>) -> Vec<Word> {
        let nodes = children(node);
        let operator = nodes.iter().find(|node| !node.is_named()).filter(|_| is_redirect(node));
        let Some(operator) = operator else {
            self.mark_unclear();
            return Vec::new();
        };
        // `{name}>file` assigns to a variable, and only digits name a descriptor.
        let descriptor = slice(text, node.start_byte(), operator.start_byte());
        if slice(text, 0, node.start_byte()).ends_with('}') || !is_number(descriptor) {
            self.mark_unclear();
        }
        // After `1<file`, a write to `/dev/stdout` goes to that file.
        if operator.kind() == "<" && !descriptor.is_empty() {
            self.mark_unclear();
        }
        if node.kind() == "heredoc_redirect" {
            return self.heredoc(text, &nodes);
        }

        let mut lexed = self.lex(text, node, operator.end_byte()..node.end_byte()).into_iter();
        if !matches!(operator.kind(), "<&-" | ">&-") {
            let targets = lexed.next().map(|word| self.expand(&word)).unwrap_or_default();
            targets.iter().for_each(|target| self.target(operator.kind(), target));
        }
        lexed.flat_map(|word| self.expand(&word)).collect()
    }

    fn target(&mut self, operator: &str, target: &Word) {
        match (operator, target.known()) {
            ("<<<", _) => {}
            (">&" | "<&", Some("1" | "2" | "-")) => {}
            (">&" | "<&", Some(target)) if is_number(target) => {
                self.push(Part::Unclear("it redirects to a file descriptor of its own"));
            }
            (_, Some(path)) if path.starts_with("/dev/tcp/") || path.starts_with("/dev/udp/") => {
                self.push(Part::Unclear("it opens a network connection"));
            }
            ("<", Some(path)) => self.push_access(&Access::Read, path),
            (_, Some(path)) => self.push_access(&Access::Write, path),
            (_, None) => {
                self.has_unknown_paths = true;
                self.push(Part::Unclear("it redirects to a file that is not spelled out"));
            }
        }
    }

    fn heredoc(&mut self, text: &str, nodes: &[Node<'_>]) -> Vec<Word> {
        let find = |kind| nodes.iter().copied().find(|node| node.kind() == kind);
        let (Some(start), Some(end)) = (find("heredoc_start"), find("heredoc_end")) else {
            self.mark_unclear();
            return Vec::new();
        };
        let opening = text_of(text, start);
        let rest = slice(text, start.end_byte(), text.len());
        let body_start = start.end_byte() + rest.find('\n').map_or(rest.len(), |at| at + 1);
        let strips_tabs = find("<<-").is_some();
        if closing_line_end(text, body_start, opening, strips_tabs) != Some(end.end_byte()) {
            self.mark_unclear();
        }

        let body = slice(text, body_start, end.start_byte());
        let is_quoted = opening.starts_with(['\'', '"']);
        if !is_quoted && ["$(", "${", "$[", "`", "\\\n"].iter().any(|code| body.contains(code)) {
            self.mark_unclear();
        }

        // The grammar puts the rest of the opening line inside this node.
        let is_on_opening_line =
            |node: &&Node| (start.end_byte()..body_start).contains(&node.start_byte());
        let on_opening_line: Vec<_> = nodes.iter().filter(is_on_opening_line).copied().collect();
        let mut words = Vec::new();
        let mut seen_to = start.end_byte();
        for node in on_opening_line.iter().filter(|node| !node.kind().starts_with("heredoc_")) {
            if is_redirect(*node) {
                words.extend(self.redirect(text, *node));
            } else if node.is_named() && !follows_heredoc(*node) {
                self.mark_unclear();
            }
            self.check_spaces(slice(text, seen_to, node.start_byte()));
            seen_to = node.end_byte();
        }
        match text.get(seen_to..body_start) {
            Some(gap) => self.check_spaces(gap),
            None => self.mark_unclear(),
        }
        words
    }

    fn check_spaces(&mut self, gap: &str) {
        if !gap.trim_ascii().is_empty() {
            self.mark_unclear();
        }
    }

    /// Takes the commands that follow on a here-document's opening line, as in `cat <<E | wc`.
    pub(super) fn after_heredoc(&mut self, text: &str, redirect: Node<'_>) {
        if redirect.kind() == "heredoc_redirect" {
            for node in children(redirect).into_iter().filter(|node| follows_heredoc(*node)) {
                self.statement(text, node, &[], Stream::Other);
            }
        }
    }
}

fn follows_heredoc(node: Node<'_>) -> bool {
    let after_operator = node.prev_sibling().is_some_and(|n| matches!(n.kind(), "&&" | "||"));
    after_operator || node.kind() == "pipeline"
}

/// Where bash ends the here-document. The grammar may end it at a line that only starts alike.
fn closing_line_end(
    text: &str,
    body_start: usize,
    opening: &str,
    strips_tabs: bool,
) -> Option<usize> {
    let unquoted = |quote| opening.strip_prefix(quote)?.strip_suffix(quote);
    let delimiter = unquoted('\'').or_else(|| unquoted('"')).unwrap_or(opening);
    if !delimiter.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return None;
    }
    let mut at = body_start;
    for line in text.get(body_start..)?.split('\n') {
        at += line.len();
        if delimiter == if strips_tabs { line.trim_start_matches('\t') } else { line } {
            return Some(at);
        }
        at += 1;
    }
    None
}

fn is_number(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit())
}
