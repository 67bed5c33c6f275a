//! Signing in to a server with OAuth. rmcp does discovery, registration, PKCE and refresh; this
//! keeps the tokens and gets the user's answer back from their browser.

mod redirect;
mod token_file;

use std::time::Duration;

use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, CredentialStore, OAuthClientConfig,
};
use tokio::sync::Mutex;
use tokio::time::timeout;

use self::redirect::Redirect;
use self::token_file::TokenFile;
use crate::Host;
use crate::config::Endpoint;

/// The name under which the user is asked to grant access.
const CLIENT_NAME: &str = "agent";
const SIGN_IN_TIMEOUT: Duration = Duration::from_secs(600);
/// For the discovery that saved tokens need, and for each refresh.
const TOKEN_TIMEOUT: Duration = Duration::from_secs(60);

/// The tokens of a user who has signed in to one server.
pub(crate) struct Tokens(Mutex<AuthorizationManager>);

impl Tokens {
    /// `None` if the user has not signed in.
    pub(crate) async fn load(endpoint: &Endpoint, host: &dyn Host) -> Result<Option<Self>, String> {
        let Some(file) = TokenFile::of(endpoint, host) else { return Ok(None) };
        within_limit(async {
            let Some(saved) = file.read()? else { return Ok(None) };
            let mut manager = manager(endpoint).await?;
            manager.set_credential_store(file.with_secret(saved.client_secret.clone()));
            if !manager.initialize_from_store().await? {
                return Ok(None);
            }
            if let Some(secret) = saved.client_secret {
                let client = OAuthClientConfig::new(saved.credentials.client_id, &endpoint.url);
                manager.configure_client(client.with_client_secret(secret))?;
            }
            Ok(Some(Self(manager.into())))
        })
        .await
    }

    /// The access token, refreshed if it is about to expire.
    pub(crate) async fn current(&self) -> Result<String, String> {
        within_limit(async { self.0.lock().await.get_access_token().await }).await
    }

    /// Another access token than the one that the server has `refused`.
    pub(crate) async fn replace(&self, refused: &str) -> Result<String, String> {
        within_limit(async {
            let manager = self.0.lock().await;
            if manager.get_access_token().await? == refused {
                manager.refresh_token().await?;
            }
            manager.get_access_token().await
        })
        .await
    }
}

pub(crate) async fn sign_in(endpoint: &Endpoint, host: &dyn Host) -> Result<(), String> {
    let file = TokenFile::of(endpoint, host).ok_or("there is no folder to keep its tokens in")?;
    let redirect = Redirect::listen(endpoint.oauth.callback_port).await?;
    let (mut manager, client, page) = within_limit(prepare(endpoint, redirect.address())).await?;
    manager.set_credential_store(file.with_secret(client.client_secret));

    let late = |_| format!("nobody signed in within {SIGN_IN_TIMEOUT:?}");
    let answer = timeout(SIGN_IN_TIMEOUT, redirect.answer(&page, host)).await.map_err(late)??;
    within_limit(async {
        let answer = AuthorizationCallback::from_redirect_url(answer.as_str())?;
        let (code, state, issuer) = (&answer.code, &answer.csrf_token, answer.issuer.as_deref());
        manager.exchange_code_for_token_with_issuer(code, state, issuer).await.map(drop)
    })
    .await
}

pub(crate) async fn sign_out(endpoint: &Endpoint, host: &dyn Host) -> Result<(), String> {
    match TokenFile::of(endpoint, host) {
        Some(file) => within_limit(file.clear()).await,
        None => Ok(()),
    }
}

/// Finds the authorization server, registers with it if need be, and makes the page to sign in at.
async fn prepare(
    endpoint: &Endpoint,
    redirect: &str,
) -> Result<(AuthorizationManager, OAuthClientConfig, String), AuthError> {
    let mut manager = manager(endpoint).await?;
    manager.set_metadata(manager.resolve_metadata().await?.metadata);
    let scopes = manager.select_scopes(None, &[]);
    let scopes: Vec<&str> = scopes.iter().map(String::as_str).collect();
    let client = match &endpoint.oauth.client_id {
        Some(id) => {
            let mut client = OAuthClientConfig::new(id, redirect);
            client.client_secret.clone_from(&endpoint.oauth.client_secret);
            manager.configure_client(client.clone())?;
            client
        }
        None => manager.register_client(CLIENT_NAME, redirect, &scopes).await?,
    };
    let page = manager.get_authorization_url(&scopes).await?;
    Ok((manager, client, page))
}

async fn manager(endpoint: &Endpoint) -> Result<AuthorizationManager, AuthError> {
    AuthorizationManager::new(&endpoint.url).await
}

async fn within_limit<T>(work: impl Future<Output = Result<T, AuthError>>) -> Result<T, String> {
    let late = |_| format!("its authorization server did not answer in {TOKEN_TIMEOUT:?}");
    timeout(TOKEN_TIMEOUT, work).await.map_err(late)?.map_err(|error| match error {
        AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => {
            "the sign-in has expired; sign in again with /mcp login NAME".into()
        }
        AuthError::RegistrationFailed(why) => {
            format!(
                "it registered no client ({why}); register one, and give it as `oauth.clientId`"
            )
        }
        other => other.to_string(),
    })
}
