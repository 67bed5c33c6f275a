//! Makes `cargo test` compile and run the recipes of the embedding guide.

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;
