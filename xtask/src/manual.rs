//! Checks on the manual: its links lead somewhere, each page can be found, and it stays short.

use std::fs;
use std::path::{Path, PathBuf};

use crate::root;

/// For the README and the guides together. Tables for look-up, in `docs/reference`, do not count.
const MAX_WORDS: usize = 18_000;

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

fn guides() -> Vec<PathBuf> {
    [vec![root().join("README.md")], pages_in("docs")].concat()
}

fn all_pages() -> Vec<PathBuf> {
    [guides(), pages_in("docs/reference")].concat()
}

/// The lines of a page that are outside its blocks of code.
fn prose(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    text.split("\n```").step_by(2).flat_map(str::lines).map(String::from).collect()
}

/// The targets of a page's links within the repository: each a file, and perhaps a heading.
fn links(page: &Path) -> Vec<(PathBuf, String)> {
    let text = prose(page).join("\n");
    let targets = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    let resolve = |target: &str| {
        let (file, heading) = target.split_once('#').unwrap_or((target, ""));
        (if file.is_empty() { page.into() } else { page.with_file_name(file) }, heading.into())
    };
    targets.filter(|target| !target.contains("://")).map(resolve).collect()
}

/// The names by which links reach a page's headings, as GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |line: &String| {
        let heading = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        let kept = heading.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "");
        Some(kept.replace(' ', "-"))
    };
    prose(page).iter().filter_map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in all_pages() {
        for (file, heading) in links(&page) {
            if !file.exists() || !(heading.is_empty() || anchors(&file).contains(&heading)) {
                broken.push(format!("{}: {}#{heading}", page.display(), file.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = root().join("README.md");
    let linked = Vec::from_iter(links(&readme).into_iter().map(|(file, _)| file));
    let unlinked = all_pages().into_iter().filter(|page| *page != readme && !linked.contains(page));
    assert_eq!(Vec::from_iter(unlinked), Vec::<PathBuf>::new());
}

#[test]
fn the_guides_stay_short() {
    let count = |page| fs::read_to_string(page).unwrap().split_whitespace().count();
    let words: usize = guides().into_iter().map(count).sum();
    assert!(words < MAX_WORDS, "the README and docs/*.md have {words} words");
}
