//! Tokens and money.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What one or more requests used, as the provider reported it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// All prompt tokens, those read from or written to a cache included.
    pub input: u64,
    /// All generated tokens, reasoning included.
    pub output: u64,
    /// The part of `input` that came from a cache.
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    pub cache_write: u64,
    /// The cost in US dollars, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// Whether any of the cost was worked out from prices, and not stated by the provider.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub cost_is_estimate: bool,
}

impl Usage {
    /// So many tokens in and out, none of them cached.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// Works the cost out from `prices`, unless the provider has stated it.
    #[doc(hidden)]
    pub fn estimate_cost(&mut self, prices: Option<Prices>) {
        if let (None, Some(prices)) = (self.cost, prices) {
            (self.cost, self.cost_is_estimate) = (Some(prices.cost_of(self)), true);
        }
    }

    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.output = self.output.saturating_add(other.output);
        self.cache_read = self.cache_read.saturating_add(other.cache_read);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.cost = self.cost.into_iter().chain(other.cost).reduce(|a, b| a + b);
        self.cost_is_estimate = self.cost_is_estimate || other.cost_is_estimate;
    }
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Prices {
    /// For prompt tokens that touch no cache.
    pub input: f64,
    /// For generated tokens.
    pub output: f64,
    /// For prompt tokens read from a cache.
    pub cache_read: f64,
    /// For prompt tokens written to a cache.
    pub cache_write: f64,
}

impl Prices {
    /// Prices under which cached tokens cost the same as other input.
    pub fn new(input: f64, output: f64) -> Self {
        Self { input, output, cache_read: input, cache_write: input }
    }

    /// What `usage` costs, in US dollars.
    pub fn cost_of(&self, usage: &Usage) -> f64 {
        let uncached =
            usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let millionths = uncached as f64 * self.input
            + usage.cache_read as f64 * self.cache_read
            + usage.cache_write as f64 * self.cache_write
            + usage.output as f64 * self.output;
        millionths / 1e6
    }
}
