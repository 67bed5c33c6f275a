//! An agent behind an HTTP endpoint, for many tenants, on any number of machines.
//!
//! `cargo run --example service` listens on 127.0.0.1:3000. `SERVICE_PORT` names another port, and
//! `SERVICE_STORE` a folder or a Postgres URL. `docs/service.md` lists the routes.

mod error;
mod routes;
mod shop;
mod turns;

use std::env;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::providers::Demo;
use agent_session::Session;
use agent_session::store::{FileStore, Store};
use agent_store_postgres::PostgresStore;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::turns::Service;

/// How long clients get at shutdown to read their last events, once every turn is saved.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let place = env::var("SERVICE_STORE").unwrap_or("service-sessions".into());
    let store: Arc<dyn Store> = if place.contains("://") {
        Arc::new(PostgresStore::connect(place).await?)
    } else {
        Arc::new(FileStore::new(place))
    };
    // For a real model, put `agent_loop::providers::from_env()?` in place of the demo.
    let service = Service::new(Session::builder(Demo::new()).options(shop::options()), store);

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let port = env::var("SERVICE_PORT").map_or(Ok(3000), |port| port.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let server = axum::serve(listener, routes::all(service.clone()))
        .with_graceful_shutdown(service.stopping.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    service.shut_down().await;
    let _ = tokio::time::timeout(LAST_WORDS, server).await;
    Ok(())
}
