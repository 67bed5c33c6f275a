//! Runs tree-sitter, within bounds.

use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

/// The parser reports once in about a hundred steps. Its error recovery can take quadratic time.
const MAX_PROGRESS_REPORTS: usize = 2000;

/// A parser costs microseconds to make, so none is kept and a run without commands makes none.
pub(super) fn parse(text: &str) -> Option<Tree> {
    // The grammar's scanner passes characters to C's `isdigit`, which is undefined past 255. So
    // each non-ASCII byte becomes an `x`: bash treats them as letters too, and offsets stay the
    // same.
    let ascii: Vec<u8> = text.bytes().map(|b| if b.is_ascii() { b } else { b'x' }).collect();
    let mut reports = 0;
    let mut count = |_: &ParseState| {
        reports += 1;
        match reports > MAX_PROGRESS_REPORTS {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        }
    };
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let options = ParseOptions::new().progress_callback(&mut count);
    parser.parse_with_options(&mut |at, _| ascii.get(at..).unwrap_or(&[]), None, Some(options))
}

pub(super) fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.children(&mut node.walk()).collect()
}

/// The text from `start` to `end`; empty if the parser has cut a character in two.
pub(super) fn slice(text: &str, start: usize, end: usize) -> &str {
    text.get(start..end).unwrap_or_default()
}

pub(super) fn text_of<'a>(text: &'a str, node: Node<'_>) -> &'a str {
    slice(text, node.start_byte(), node.end_byte())
}

/// Whether bash too sees only space here. The grammar also skips `\ ` and carriage returns, and
/// takes a continued line for a break between words.
pub(super) fn is_blank(gap: &str) -> bool {
    let joined = gap.replace("\\\n", "");
    joined.chars().all(|c| " \t\n".contains(c)) && joined.is_empty() == gap.is_empty()
}
