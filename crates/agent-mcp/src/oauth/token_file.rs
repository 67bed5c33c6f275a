//! One server's tokens, in a file that only its owner can read.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use rmcp::transport::auth::{
    AuthError, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::Host;
use crate::config::Endpoint;

const LOCK_RETRY: Duration = Duration::from_millis(50);

pub(super) struct TokenFile {
    path: PathBuf,
    client_secret: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) credentials: StoredCredentials,
    pub(super) client_secret: Option<String>,
}

impl TokenFile {
    /// It is named for the address, so that a project cannot get a token by reusing a server's name.
    pub(super) fn of(endpoint: &Endpoint, host: &dyn Host) -> Option<Self> {
        let digest = Sha256::digest(&endpoint.url);
        let name: String = digest[..16].iter().map(|byte| format!("{byte:02x}")).collect();
        Some(Self { path: host.token_folder()?.join(name + ".json"), client_secret: None })
    }

    /// Saves this secret with the tokens, since a refresh needs it.
    pub(super) fn with_secret(&self, client_secret: Option<String>) -> Self {
        Self { path: self.path.clone(), client_secret }
    }

    pub(super) fn read(&self) -> Result<Option<Saved>, AuthError> {
        match fs::read(&self.path) {
            // The parser's own message could quote a token.
            Ok(bytes) => serde_json::from_slice(&bytes)
                .map_err(|_| self.error(io::Error::other("it is damaged; use /mcp login"))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(self.error(error)),
        }
    }

    fn write(&self, saved: &Saved) -> io::Result<()> {
        let folder = self.path.parent().ok_or(ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut draft = NamedTempFile::new_in(folder)?;
        draft.write_all(&serde_json::to_vec(saved)?)?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(&self.path).map(drop)?)
    }

    fn error(&self, error: io::Error) -> AuthError {
        AuthError::InternalError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for TokenFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.map(|saved| saved.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        let saved = Saved { credentials, client_secret: self.client_secret.clone() };
        self.write(&saved).map_err(|error| self.error(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(self.error(error)),
            _ => Ok(()),
        }
    }

    /// A refresh token may be good for one use, so two processes must not refresh at once. The
    /// caller's time-out bounds the wait.
    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        let lock = File::create(self.path.with_extension("lock")).map_err(|it| self.error(it))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Some(CredentialRefreshGuard::new(lock))),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_RETRY).await,
                Err(TryLockError::Error(error)) => return Err(self.error(error)),
            }
        }
    }
}
