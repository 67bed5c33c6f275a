//! OAuth, against the same server with an authorization server beside it.

use std::collections::HashMap;
use std::future::pending;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agent_mcp::{Host, ServerConfig, Servers};
use async_trait::async_trait;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::server::Server;
use crate::{assert_has, call};

/// The number of the one access token that is good. Tokens are issued from 1.
type Valid = Arc<Mutex<u32>>;

async fn serve(valid: Valid) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let base = format!("http://{}", listener.local_addr().unwrap());
    let resource = json!({ "resource": format!("{base}/mcp"), "authorization_servers": [base] });
    let authority = json!({
        "issuer": base,
        "authorization_endpoint": format!("{base}/authorize"),
        "token_endpoint": format!("{base}/token"),
        "registration_endpoint": format!("{base}/register"),
        "response_types_supported": ["code"],
        "code_challenge_methods_supported": ["S256"],
    });
    let register = async |Json(client): Json<Value>| {
        Json(json!({ "client_id": "client", "redirect_uris": client["redirect_uris"] }))
    };
    let routes = Router::new()
        .route("/.well-known/oauth-protected-resource/mcp", get(Json(resource)))
        .route("/.well-known/oauth-authorization-server", get(Json(authority)))
        .route("/register", post(register))
        .route("/token", post(issue_token))
        .route("/mcp", post(answer));
    tokio::spawn(axum::serve(listener, routes.with_state(valid)).into_future());
    format!("{base}/mcp")
}

async fn issue_token(State(valid): State<Valid>, form: String) -> Json<Value> {
    assert!(
        form.contains("code=granted") && form.contains("code_verifier=")
            || form.contains("refresh_token=again")
    );
    *valid.lock() += 1;
    let token = format!("token-{}", valid.lock());
    Json(json!({ "access_token": token, "token_type": "Bearer", "refresh_token": "again" }))
}

async fn answer(
    State(valid): State<Valid>,
    headers: HeaderMap,
    Json(request): Json<Value>,
) -> Response {
    if headers.get("authorization").is_none_or(|it| *it != format!("Bearer token-{}", valid.lock()))
    {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response();
    }
    match Server::default().answer(&request).pop() {
        Some(reply) => Json(reply).into_response(),
        None => StatusCode::ACCEPTED.into_response(),
    }
}

#[derive(Clone, Copy)]
enum User {
    HasBrowserHere,
    Pastes,
    PastesAnotherSignIn,
}

struct Program(PathBuf, User);

#[async_trait]
impl Host for Program {
    fn token_folder(&self) -> Option<PathBuf> {
        Some(self.0.clone())
    }

    async fn ask(&self, _: &str, details: &str) -> Option<String> {
        let page = Url::parse(details.lines().last()?).unwrap();
        let asked: HashMap<_, _> = page.query_pairs().collect();
        assert_eq!(asked["code_challenge_method"], "S256");
        let back = |state: &str| format!("{}?code=granted&state={state}", asked["redirect_uri"]);
        match self.1 {
            User::Pastes => Some(back(&asked["state"])),
            User::PastesAnotherSignIn => Some(back("other")),
            User::HasBrowserHere => {
                let browser = reqwest::Client::builder().no_proxy().build().unwrap();
                assert!(browser.get(back("other")).send().await.is_err());
                let _ = browser.get(back(&asked["state"])).send().await;
                pending().await
            }
        }
    }
}

async fn start(url: &str, folder: &Path, user: User) -> Servers {
    let configs = [("own", ServerConfig::from(json!({ "url": url })))];
    let servers =
        Servers::start_with(Program(folder.into(), user), configs, "/", [("A", "")], |_| None);
    servers.wait().await;
    servers
}

#[tokio::test]
async fn a_sign_in_outlasts_its_token_and_the_process() {
    for user in [User::HasBrowserHere, User::Pastes] {
        let (folder, valid) = (TempDir::new().unwrap(), Valid::default());
        let url = serve(valid.clone()).await;
        let servers = start(&url, folder.path(), user).await;
        assert_has(&servers.take_warnings()[0], "/mcp login");
        servers.sign_in("own").await.unwrap();
        let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let later = start(&url, folder.path(), user).await;
        *valid.lock() += 1;
        assert_eq!(call(&later, "hinted", json!({})).await.text(), "hinted");
        assert_eq!(call(&servers, "hinted", json!({})).await.text(), "hinted");
        assert_eq!(*valid.lock(), 3, "the second must use the token that the first refreshed");

        servers.sign_out("own").await.unwrap();
        assert_has(&call(&servers, "hinted", json!({})).await.text(), "/mcp login");
    }
}

#[tokio::test]
async fn an_address_from_another_sign_in_is_refused() {
    let (folder, valid) = (TempDir::new().unwrap(), Valid::default());
    let servers =
        start(&serve(valid.clone()).await, folder.path(), User::PastesAnotherSignIn).await;
    assert_has(&servers.sign_in("own").await.unwrap_err().to_string(), "not the address");
    assert_eq!(*valid.lock(), 0);
}
