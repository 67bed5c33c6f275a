//! Where a coder's settings come from, and the question about trusting a project's.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_config::{Config, ConfigError, Environment, Loading, Settings, Trust};

use crate::{CoderError, Person};

/// All that commands get of the process's environment when there is no [`Config`].
const PASSED_VARIABLES: [&str; 6] = ["PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"];

/// Loads the settings as [`Config::load`] does. `person` is asked whether to trust the project's
/// files, and a yes is remembered until they change.
pub async fn load_config(
    folder: &Path,
    environment: Environment,
    flags: Settings,
    person: &dyn Person,
) -> Result<Config, ConfigError> {
    ask_and_finish(Loading::new(folder, environment, flags)?, person).await
}

/// The settings of a coder in `folder`: those `given`, or else the project's alone. Both are
/// a [`Config`], so its safeguards hold whether or not the program gave one.
pub(crate) async fn for_folder(
    folder: &Path,
    given: Option<Arc<Config>>,
    person: &dyn Person,
) -> Result<Arc<Config>, CoderError> {
    let folder = real_folder(folder)?;
    match given {
        Some(config) if real_folder(config.folder())? == folder => Ok(config),
        Some(config) => Err(CoderError::invalid(format!(
            "the settings are those of {}; load them for {}",
            config.folder().display(),
            folder.display()
        ))),
        None => {
            let passed = |name| Some((name, std::env::var_os(name)?));
            let environment = Environment::new(PASSED_VARIABLES.into_iter().filter_map(passed));
            let loading = Loading::project_only(&folder, environment)?;
            Ok(Arc::new(ask_and_finish(loading, person).await?))
        }
    }
}

async fn ask_and_finish(loading: Loading, person: &dyn Person) -> Result<Config, ConfigError> {
    let Some(request) = loading.trust_request() else { return loading.finish(None) };
    let is_trusted = person.confirm(&request.question, &request.details).await;
    loading.finish(Some(if is_trusted { Trust::Remembered } else { Trust::Refused }))
}

pub(crate) fn real_folder(path: &Path) -> Result<PathBuf, CoderError> {
    let real = path.canonicalize().and_then(|real| match real.is_dir() {
        true => Ok(real),
        false => Err(io::ErrorKind::NotADirectory.into()),
    });
    real.map_err(|source| CoderError::Folder { path: path.into(), source })
}
