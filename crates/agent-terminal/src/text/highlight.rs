//! Colours code and diffs with the terminal's own colours. The grammars are loaded at first use.

use std::path::Path;
use std::sync::LazyLock;

use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::{Line, Style};

/// A grammar's time can grow faster than its line, so a longer one ends the colouring.
const MAX_LINE_BYTES: usize = 1000;
/// The lines of one block or file that are coloured.
const MAX_LINES: usize = 500;

static GRAMMARS: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_newlines);

/// The first of these that a scope starts with gives its style.
static STYLES: LazyLock<Vec<(Scope, Style)>> = LazyLock::new(|| {
    let styles = [
        ("comment", Style::DIM),
        ("string", Style::GREEN),
        ("constant", Style::CYAN),
        ("keyword.operator", Style::PLAIN),
        ("keyword", Style::MAGENTA),
        ("storage", Style::MAGENTA),
        ("support.type", Style::CYAN),
        ("entity.name", Style::BOLD),
        ("markup.heading", Style::BOLD),
    ];
    styles.into_iter().filter_map(|(name, style)| Some((Scope::new(name).ok()?, style))).collect()
});

/// Colours the lines of one block, in order. The default leaves them plain.
#[derive(Clone, Default)]
pub(crate) struct CodeColours {
    parser: Option<(ParseState, ScopeStack)>,
    lines: usize,
}

impl CodeColours {
    /// `language` is a name or a file's extension.
    pub(crate) fn new(language: &str) -> Self {
        let language = language.to_ascii_lowercase();
        let token = match language.as_str() {
            "" | "text" | "txt" => return Self::default(),
            "ts" | "tsx" | "typescript" | "jsx" | "mjs" | "cjs" => "js",
            "shell" | "console" => "sh",
            "jsonc" | "jsonl" => "json",
            "csharp" => "cs",
            "golang" => "go",
            other => other,
        };
        let grammar = GRAMMARS.find_syntax_by_token(token);
        Self { parser: grammar.map(|it| (ParseState::new(it), ScopeStack::new())), lines: 0 }
    }

    pub(crate) fn line(&mut self, text: &str) -> Line {
        self.lines += 1;
        self.try_line(text).unwrap_or_else(|| {
            self.parser = None;
            Line::new(text, Style::PLAIN)
        })
    }

    fn try_line(&mut self, text: &str) -> Option<Line> {
        let is_within_limits = text.len() <= MAX_LINE_BYTES && self.lines <= MAX_LINES;
        let (parser, scopes) = self.parser.as_mut().filter(|_| is_within_limits)?;
        let (mut line, mut start) = (Line::default(), 0);
        for (at, change) in parser.parse_line(&format!("{text}\n"), &GRAMMARS).ok()? {
            let end = at.clamp(start, text.len());
            line.push(text.get(start..end)?, style_of(scopes));
            scopes.apply(&change).ok()?;
            start = end;
        }
        Some(line.and(&text[start..], style_of(scopes)))
    }
}

fn style_of(scopes: &ScopeStack) -> Style {
    let own = |scope: &Scope| STYLES.iter().find(|(start, _)| start.is_prefix_of(*scope));
    scopes.as_slice().iter().rev().find_map(own).map_or(Style::PLAIN, |(_, style)| *style)
}

/// Colours the lines of a unified diff, in order. What is removed is all red; what is added is
/// green, under the colours of its language.
#[derive(Clone)]
pub(crate) struct DiffColours(CodeColours);

impl DiffColours {
    /// `path` gives the language, until a heading names another file.
    pub(crate) fn new(path: Option<&Path>) -> Self {
        Self(CodeColours::new(path.and_then(|it| it.extension()?.to_str()).unwrap_or_default()))
    }

    pub(crate) fn line(&mut self, text: &str) -> Line {
        if let Some(path) = text.strip_prefix("+++ ") {
            *self = Self::new(Some(path.trim().as_ref()));
            return Line::new(text, Style::GREEN);
        }
        match text.split_at_checked(1) {
            Some(("+", code)) => {
                Line::new("+", Style::PLAIN).and_line(&self.0.line(code)).styled(Style::GREEN)
            }
            Some((" ", code)) => Line::new(" ", Style::PLAIN).and_line(&self.0.line(code)),
            Some(("-", _)) => Line::new(text, Style::RED),
            Some(("@" | "\\", _)) => Line::new(text, Style::DIM),
            _ => Line::new(text, Style::PLAIN),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_comment_stays_one_over_lines_and_the_text_is_unchanged() {
        let mut colours = CodeColours::new("JSON");
        let first = Line::new("[", Style::PLAIN).and("1", Style::CYAN).and(", ", Style::PLAIN);
        assert_eq!(colours.line("[1, /* é"), first.and("/* é", Style::DIM));
        assert_eq!(colours.line("2 */"), Line::new("2 */", Style::DIM));
        assert_eq!(CodeColours::new("no-such").line("if 1"), Line::new("if 1", Style::PLAIN));
    }

    #[test]
    fn a_diff_takes_its_language_from_its_heading() {
        let mut colours = DiffColours::new(None);
        colours.line("+++ b/a.json");
        assert_eq!(colours.line("-1"), Line::new("-1", Style::RED));
        assert_eq!(
            colours.line("+2"),
            Line::new("+", Style::GREEN).and("2", Style::GREEN | Style::CYAN)
        );
    }
}
