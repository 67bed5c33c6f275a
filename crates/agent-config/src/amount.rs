//! Seconds and dollars, checked in the same way for flags and files.

use std::str::FromStr;
use std::time::Duration;

use serde::Deserialize;

/// Longer times are cut to this, so that adding one to the clock cannot overflow.
const MAX_SECONDS: f64 = 365.0 * 24.0 * 60.0 * 60.0;

/// A finite number above zero.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(f64);

/// The value is not an [`Amount`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("give a number above 0, with no unit, such as 30 or 0.5")]
#[non_exhaustive]
pub struct ParseAmountError;

impl Amount {
    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }

    pub(crate) fn seconds(self) -> Duration {
        Duration::from_secs_f64(self.0.min(MAX_SECONDS))
    }
}

impl TryFrom<f64> for Amount {
    type Error = ParseAmountError;

    fn try_from(number: f64) -> Result<Self, ParseAmountError> {
        (number.is_finite() && number > 0.0).then_some(Self(number)).ok_or(ParseAmountError)
    }
}

impl FromStr for Amount {
    type Err = ParseAmountError;

    fn from_str(text: &str) -> Result<Self, ParseAmountError> {
        text.trim().parse::<f64>().map_err(|_| ParseAmountError)?.try_into()
    }
}
