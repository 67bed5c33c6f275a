//! Searching the text of one file, and writing down the lines that match.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::Path;

use agent_tools::ToolError;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};

use super::findings::Findings;
use crate::blocking::Stop;
use crate::read::PAGE_BYTES;
use crate::regular_file;
use crate::text::{Format, TextReader, read_up_to};

/// A smaller file is searched in one piece.
const HEAD_BYTES: usize = 64 * 1024;
/// The search of a file ends at a line that is longer than this.
const MAX_LINE_BYTES: usize = 64 * 1024 * 1024;
/// Of a longer line, only this much around the first match is shown.
const SHOWN_LINE_BYTES: usize = 500;
const MAX_CONTEXT_LINES: usize = 100;

pub(super) struct ScanOptions {
    pub(super) ignore_case: bool,
    pub(super) files_only: bool,
    pub(super) context_lines: usize,
}

/// Searches one file after another.
#[derive(Clone)]
pub(super) struct Scanner<'a> {
    matcher: RegexMatcher,
    searcher: Searcher,
    files_only: bool,
    head: Vec<u8>,
    pub(super) stop: &'a Stop,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(
        pattern: &str,
        options: ScanOptions,
        stop: &'a Stop,
    ) -> Result<Self, ToolError> {
        let ScanOptions { ignore_case, files_only, context_lines } = options;
        let matcher = RegexMatcherBuilder::new()
            .case_insensitive(ignore_case)
            .multi_line(true)
            .line_terminator(Some(b'\n'))
            .build(pattern)
            .map_err(|error| {
                format!("Invalid pattern: {error}\nIt must match within one line. Escape ( [ {{ with \\.")
            })?;
        let context = if files_only { 0 } else { context_lines.min(MAX_CONTEXT_LINES) };
        let searcher = SearcherBuilder::new()
            .before_context(context)
            .after_context(context)
            .bom_sniffing(false)
            .heap_limit(Some(MAX_LINE_BYTES))
            .build();
        Ok(Self { matcher, searcher, files_only, head: Vec::new(), stop })
    }

    pub(super) fn search_named_file(
        &mut self,
        path: &Path,
        name: &Path,
        to: &Findings,
    ) -> io::Result<()> {
        let (file, _) = regular_file::open(path)?;
        let (name, mut lines) = (name.display().to_string(), String::new());
        match self.scan(&file, &name, to, &mut lines) {
            Ok(format) if format.is_binary => return Err(io::Error::other("it is a binary file")),
            Err(error) if lines.is_empty() => return Err(error),
            Err(error) => lines += &format!("[The rest was not searched: {error}.]\n"),
            Ok(_) => {}
        }
        to.add(name, lines);
        Ok(())
    }

    /// Appends what there is to show of `file` to `lines`.
    pub(super) fn scan(
        &mut self,
        file: &File,
        name: &str,
        findings: &Findings,
        lines: &mut String,
    ) -> io::Result<Format> {
        let Self { matcher, searcher, files_only, head, stop } = self;
        head.clear();
        let is_whole = read_up_to(file, HEAD_BYTES, head)?;
        let format = if is_whole { Format::detect(head) } else { Format::detect_from_start(head) };
        if format.is_binary {
            return Ok(format);
        }
        let printer = Printer { matcher, name, files_only: *files_only, findings, lines };
        if is_whole {
            searcher.search_slice(&*matcher, format.text_of(head).as_bytes(), printer)?;
        } else {
            let text = TextReader::new(format, head, stop.watching(file));
            searcher.search_reader(&*matcher, text, printer).map_err(explain_long_line)?;
        }
        Ok(format)
    }
}

/// The searcher reports a line that is too long only as an "allocation limit" in its error's text.
fn explain_long_line(error: io::Error) -> io::Error {
    if error.to_string().contains("allocation limit") {
        return io::Error::other(format!("it has a line of over {} MiB", MAX_LINE_BYTES >> 20));
    }
    error
}

/// Writes the findings in one file as ripgrep does. Each method says whether to go on.
struct Printer<'a> {
    matcher: &'a RegexMatcher,
    name: &'a str,
    files_only: bool,
    findings: &'a Findings,
    lines: &'a mut String,
}

impl Printer<'_> {
    fn print(&mut self, separator: char, number: Option<u64>, line: &[u8], focus: usize) -> bool {
        let line = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
        let latest_start = line.len().saturating_sub(SHOWN_LINE_BYTES);
        let start = focus.saturating_sub(SHOWN_LINE_BYTES / 3).min(latest_start);
        let start = line.floor_char_boundary(start);
        let end = line.ceil_char_boundary(start + SHOWN_LINE_BYTES);
        let mark = |is_cut: bool| if is_cut { "[...]" } else { "" };
        _ = writeln!(
            self.lines,
            "{}{separator}{}{separator}{}{}{}",
            self.name,
            number.unwrap_or_default(),
            mark(start > 0),
            &line[start..end],
            mark(end < line.len()),
        );
        self.lines.len() <= PAGE_BYTES
    }
}

impl Sink for Printer<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        // A file that will not be shown only has to be counted.
        if self.files_only || self.findings.is_past_the_page(self.name) {
            _ = writeln!(self.lines, "{}", self.name);
            return Ok(false);
        }
        let line = found.bytes();
        let first = self.matcher.find(line).ok().flatten().map_or(0, |first| first.start());
        Ok(self.print(':', found.line_number(), line, first))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext) -> io::Result<bool> {
        Ok(self.print('-', context.line_number(), context.bytes(), 0))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.lines.push_str("--\n");
        Ok(true)
    }
}
