//! An agent behind an HTTP endpoint, for many tenants, on any number of machines.
//!
//! `cargo run --example service` listens on 127.0.0.1:3000. `SERVICE_PORT` names another port, and
//! `SERVICE_STORE` a folder or a Postgres URL. `docs/reference/service.md` lists the routes.

mod error;
mod routes;
mod shop;

use std::env;
use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::CancellationToken;
use agent_service::Service;
use agent_service::engine::LocalEngine;
use agent_session::store::FileStore;
use agent_store_postgres::{PostgresEngine, PostgresStore};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// How long clients get at shutdown to read their last events, once every turn is handed over.
const LAST_WORDS: Duration = Duration::from_secs(2);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let port = env::var("SERVICE_PORT").map_or(Ok(3000), |port| port.parse())?;
    let drain_seconds = env::var("SERVICE_DRAIN_SECONDS").map_or(Ok(5), |time| time.parse())?;
    let listener = TcpListener::bind(("127.0.0.1", port)).await?;

    let place = env::var("SERVICE_STORE").unwrap_or("service-sessions".into());
    let service = if place.contains("://") {
        let store = PostgresStore::connect(place).await?;
        Service::builder(PostgresEngine::new(store).await?, shop::set_up)
    } else {
        let (store, inboxes) = (FileStore::new(&place), Path::new(&place).join("inboxes"));
        Service::builder(LocalEngine::open(Arc::new(store), inboxes)?, shop::set_up)
    };
    let service = service.drain_time(Duration::from_secs(drain_seconds)).start();

    println!("listening on http://{}", listener.local_addr()?);
    let stop_accepting = CancellationToken::new();
    let server = axum::serve(listener, routes::all(service.clone()))
        .with_graceful_shutdown(stop_accepting.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    stop_accepting.cancel();
    service.shut_down().await;
    let _ = tokio::time::timeout(LAST_WORDS, server).await;
    Ok(())
}
