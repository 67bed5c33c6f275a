//! The first page of a search's findings in order of path, whatever order they are found in.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::read::PAGE_BYTES;

/// Holds little more than one page, however much is added.
#[derive(Default)]
pub(super) struct Findings(Mutex<Page>);

#[derive(Default)]
struct Page {
    /// The lines to show for each file, by its name.
    files: BTreeMap<String, String>,
    bytes: usize,
    files_left_out: usize,
}

impl Findings {
    /// Whether the page is already full with files that sort before this one.
    pub(super) fn is_past_the_page(&self, name: &str) -> bool {
        self.0.lock().ends_before(name)
    }

    pub(super) fn add(&self, name: String, lines: String) {
        let mut page = self.0.lock();
        if page.ends_before(&name) {
            page.files_left_out += 1;
            return;
        }
        page.bytes += lines.len();
        // Two names that are not UTF-8 can be shown alike.
        page.files.entry(name).or_default().push_str(&lines);
        while let Some(last) = page.files.values().next_back().map(String::len)
            && page.bytes - last > PAGE_BYTES
        {
            page.files.pop_last();
            page.bytes -= last;
            page.files_left_out += 1;
        }
    }

    /// The page, with a note on what did not fit, or `None` if nothing was found.
    pub(super) fn into_report(self) -> Option<String> {
        let page = self.0.into_inner();
        let mut report: String = page.files.into_values().collect();
        if report.len() > PAGE_BYTES {
            let last_end = memchr::memrchr(b'\n', &report.as_bytes()[..PAGE_BYTES]);
            report.truncate(last_end.map_or(0, |end| end + 1));
            let files = page.files_left_out + 1;
            report += &format!("[More results left out, from {files} files. Narrow the search.]\n");
        }
        Some(report).filter(|report| !report.is_empty())
    }
}

impl Page {
    fn ends_before(&self, name: &str) -> bool {
        self.bytes > PAGE_BYTES && self.files.keys().next_back().is_some_and(|last| **last < *name)
    }
}
