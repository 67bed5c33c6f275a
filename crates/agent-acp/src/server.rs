//! What every session starts from.

use std::fmt;
use std::path::Path;

use agent_coder::{
    Coder, CoderBuilder, CoderError, Config, Environment, Person, SavedSessions, Settings,
    load_config,
};
use agent_config::{Folders, Trust};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::connection;

/// Serves one editor, which may hold many sessions in many folders.
#[must_use]
pub struct Server {
    environment: Environment,
    flags: Settings,
    trusts_every_folder: bool,
    adjust: Box<dyn Fn(CoderBuilder) -> CoderBuilder + Send + Sync>,
}

impl Server {
    /// Each session loads the settings of its own folder, with these variables and flags.
    pub fn new(environment: Environment, flags: Settings) -> Self {
        Self { environment, flags, trusts_every_folder: false, adjust: Box::new(|coder| coder) }
    }

    /// Accepts the settings, hooks and MCP servers of every folder without asking the user.
    pub fn trusting_every_folder(self) -> Self {
        Self { trusts_every_folder: true, ..self }
    }

    /// Lets `adjust` change the recipe of each session's coder, as to give it a provider or a tool.
    pub fn with_coders(
        self,
        adjust: impl Fn(CoderBuilder) -> CoderBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { adjust: Box::new(adjust), ..self }
    }

    /// Serves until `input` ends, `output` fails or `stop` is ready. By then every turn is aborted
    /// and saved, and every process has ended. Returns why any session could not be saved.
    pub async fn serve(
        self,
        input: impl AsyncRead + Unpin,
        output: impl AsyncWrite + Unpin,
        stop: impl Future<Output = ()>,
    ) -> Vec<CoderError> {
        connection::serve(self, input, output, stop).await
    }

    /// The recipe for a coder in `folder`. `person` is asked whether to trust its settings.
    pub(crate) async fn recipe(
        &self,
        folder: &Path,
        person: &dyn Person,
    ) -> Result<CoderBuilder, CoderError> {
        let (environment, flags) = (self.environment.clone(), self.flags.clone());
        let config = match self.trusts_every_folder {
            true => Config::load(folder, environment, flags, |_| Trust::Once)?,
            false => load_config(folder, environment, flags, person).await?,
        };
        Ok((self.adjust)(Coder::builder(folder).config(config)))
    }

    pub(crate) fn saved_sessions(&self, folder: &Path) -> Result<SavedSessions, CoderError> {
        SavedSessions::new(folder, Folders::find(folder, &self.environment)?.data())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("flags", &self.flags).finish_non_exhaustive()
    }
}
