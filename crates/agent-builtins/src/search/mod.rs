//! The tools that search a tree, on ripgrep's libraries.

mod findings;
mod glob;
mod grep;
mod passed_over;
mod pattern;
mod scanner;
mod tree;

pub use glob::glob;
pub use grep::grep;
