//! A PDF, as a part of a message or of a result.

use std::fmt;
use std::sync::Arc;

use base64::Engine;
use serde::Serialize;

pub(crate) const PDF: &str = "application/pdf";

/// A PDF, held as base64 because every provider wants it so.
#[derive(Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Document {
    /// Always `application/pdf`.
    pub media_type: String,
    /// The file's bytes in standard base64.
    pub data: Arc<str>,
    /// The file's name, which some vendors require.
    pub name: String,
}

impl Document {
    /// The largest file. Three of these in base64 still fit the 32 MB of a request to Anthropic.
    pub const MAX_BYTES: usize = 7_500_000;

    /// The file called `name`, if `bytes` are a PDF of at most [`Self::MAX_BYTES`].
    pub fn from_bytes(name: impl Into<String>, bytes: &[u8]) -> Option<Self> {
        (Self::is_pdf(bytes) && bytes.len() <= Self::MAX_BYTES).then(|| Self {
            media_type: PDF.into(),
            data: base64::engine::general_purpose::STANDARD.encode(bytes).into(),
            name: name.into(),
        })
    }

    /// Whether a file that starts with `head` is a PDF.
    #[doc(hidden)]
    pub fn is_pdf(head: &[u8]) -> bool {
        head.starts_with(b"%PDF-")
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Document({}, {} bytes of base64)", self.name, self.data.len())
    }
}
