//! Layer 3: may this call run? A tool's name and its effects go in, and a [`Ruling`] comes out.
//!
//! This crate looks at the file system to resolve links and globs. It runs nothing and asks
//! nobody: the session layer puts its questions to the user.
//!
//! ```
//! use agent_permissions::{Policy, Ruling};
//! use agent_tools::Effect;
//!
//! let policy = Policy::builder("/srv/project").allow(["bash(cargo test *)".parse()?]).build();
//! let judge = |line: &str| policy.judge("bash", &Effect::Command(line.into()).into());
//!
//! assert_eq!(judge("cargo test --lib 2>&1 | tail -20"), Ruling::Allow);
//! assert!(matches!(judge("cargo test; rm -r src"), Ruling::Ask { .. }));
//! # Ok::<(), agent_permissions::ParseRuleError>(())
//! ```

mod guarded;
mod judge;
mod mode;
mod pattern;
mod places;
mod policy;
mod required_literals;
mod rule;
mod rule_list;
mod ruling;
mod sandbox_reach;
mod search;
mod secrets;
mod settings;
mod shell;
mod suggest;

#[doc(hidden)]
pub use guarded::GuardedPaths;
pub use mode::{Mode, ParseModeError};
#[doc(hidden)]
pub use pattern::may_be_short_for;
pub use policy::{Policy, PolicyBuilder};
pub use rule::{ParseRuleError, Rule};
pub use ruling::Ruling;
