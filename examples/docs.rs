//! Makes `cargo test` compile and run the recipes in the guides.

#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
struct Embedding;

#[cfg(doctest)]
#[doc = include_str!("../docs/service.md")]
struct Service;
