//! Text on its way to a person: made safe, styled, fitted to a width, and put into words.

pub(crate) mod describe;
mod highlight;
mod line;
pub(crate) mod safe;

pub(crate) use self::highlight::{CodeColours, DiffColours};
pub(crate) use line::{Line, Style};
