//! The settings of the `agent` command: where they come from, which wins, and which to trust.
//!
//! [`Config::load`] lays four sources over one another. From the strongest: flags, the
//! environment, the project's files, the user's file. A project's files count only once the user
//! has accepted them (see [`Trust`]). [`Models`] then turns the result into a provider, and
//! [`ModelSwitch`] gives that to a session.
//!
//! ```
//! use agent_config::{Config, Environment, Settings, Trust};
//!
//! let home = tempfile::tempdir()?;
//! std::fs::write(home.path().join("config.toml"), "max_turns = 50")?;
//!
//! let environment = Environment::new([("AGENT_HOME", home.path())]);
//! let config = Config::load(home.path(), environment, Settings::default(), |_| Trust::Refused)?;
//! assert_eq!(config.max_rounds(), 50);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Nothing here prints, or reads the process's own environment or working folder.

mod amount;
mod claude;
mod config;
mod describe;
mod environment;
mod error;
mod file;
mod folders;
mod headers;
mod key_command;
mod layer;
mod listing;
mod models;
mod project;
mod project_file;
mod remembered;
mod rows;
mod saved_keys;
mod settings;
mod switch;

pub use amount::{Amount, ParseAmountError};
pub use config::Config;
#[doc(hidden)]
pub use config::Loading;
pub use environment::Environment;
pub use error::ConfigError;
pub use folders::Folders;
pub use listing::ModelOption;
pub use models::Models;
pub use project::{Trust, TrustRequest};
pub use settings::Settings;
pub use switch::ModelSwitch;
