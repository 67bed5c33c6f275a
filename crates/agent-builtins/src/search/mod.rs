//! The tools that search a tree, on ripgrep's libraries.

mod findings;
mod glob;
mod grep;
mod scanner;
mod tree;

pub use glob::glob;
pub use grep::grep;

use agent_tools::ToolError;
use globset::{GlobBuilder, GlobMatcher};

/// A glob in which `*` stays within one folder and `**` crosses them.
fn compile_glob(pattern: &str) -> Result<GlobMatcher, ToolError> {
    let glob = GlobBuilder::new(pattern).literal_separator(true).empty_alternates(true).build()?;
    // `compile_matcher` panics on a pattern that is too large, where a set returns an error.
    globset::GlobSet::new([&glob])?;
    Ok(glob.compile_matcher())
}
