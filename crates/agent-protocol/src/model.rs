//! Which model a provider serves, and what is known about it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Prices;

/// Names a model at a vendor.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ModelId {
    /// Who serves it, such as `anthropic`.
    pub provider: String,
    /// The vendor's name for it.
    pub name: String,
}

impl ModelId {
    /// Names a model.
    pub fn new(provider: impl Into<String>, name: impl Into<String>) -> Self {
        Self { provider: provider.into(), name: name.into() }
    }
}

impl fmt::Display for ModelId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

/// Where a model is served. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Address {
    /// The base URL, without any password or query.
    pub base_url: String,
    /// The dialect, if one was chosen by name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api: Option<String>,
}

impl Address {
    /// An address whose dialect follows from the provider and the model.
    pub fn new(base_url: impl Into<String>) -> Self {
        Self { base_url: base_url.into(), api: None }
    }
}

/// What the layers above need to know about a model.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Model {
    /// Its name.
    pub id: ModelId,
    /// How many tokens a request and its reply may hold together, if that is known.
    pub context_window: Option<u64>,
    /// Whether that figure was stated for this model. Otherwise it may be a vendor's usual one, and
    /// a larger request is worth trying.
    pub window_is_stated: bool,
    /// Whether it can be shown pictures.
    pub takes_images: bool,
    /// Whether it can be given PDFs.
    pub takes_documents: bool,
    /// Whether its vendor runs [`VendorTool::WebSearch`](crate::VendorTool::WebSearch) for it.
    pub has_web_search: bool,
    /// What its tokens cost, if that is known.
    pub prices: Option<Prices>,
    /// Whether the provider states the cost of each request itself.
    pub reports_cost: bool,
    /// Where it is served, if not at the usual address of its provider. A session remembers this.
    pub address: Option<Address>,
}

impl Model {
    /// A text-only model of which nothing else is known.
    pub fn new(provider: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            id: ModelId::new(provider, name),
            context_window: None,
            window_is_stated: false,
            takes_images: false,
            takes_documents: false,
            has_web_search: false,
            prices: None,
            reports_cost: false,
            address: None,
        }
    }
}
