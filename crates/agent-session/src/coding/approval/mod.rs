//! Joins a permission [`Policy`] to the loop, and puts its questions to an [`Approver`].
//!
//! ```
//! use agent_loop::{Agent, async_trait, providers::Demo};
//! use agent_session::approval::{Approval, ApprovalRequest, Approver, Permissions, Policy};
//!
//! /// Pauses the run, so that someone can decide later.
//! struct Later;
//!
//! #[async_trait]
//! impl Approver for Later {
//!     async fn approve(&self, _request: &ApprovalRequest) -> Approval {
//!         Approval::Defer
//!     }
//! }
//!
//! let policy = Policy::builder("/srv/project").build();
//! let permissions = Permissions::new(policy).with_approver(Later);
//! let agent = Agent::builder(Demo::new()).hook(permissions).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod approver;
mod command;
mod connection;
mod hook;
mod marks;
mod permissions;

pub use agent_permissions::{Mode, Policy, Rule};
pub use approver::{Approval, ApprovalRequest, Approver, Subject};
pub use marks::Mark;
pub use permissions::{Permissions, Unapproved};

/// The rules, with `separator` between them.
fn joined(rules: &[Rule], separator: &str) -> String {
    rules.iter().map(Rule::to_string).collect::<Vec<_>>().join(separator)
}
