//! A conversation as a Temporal workflow: turns are activities, and input and approvals are signals.
//!
//! This program is the worker. `TEMPORAL_ADDRESS` names the server, and `SESSIONS` the folder for
//! the logs. `docs/service.md` shows how to talk to it.

mod conversation;
mod turn;

use std::env;
use std::error::Error;
use std::sync::Arc;

use agent_session::store::FileStore;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let address = env::var("TEMPORAL_ADDRESS").unwrap_or("127.0.0.1:7233".into());
    let server = ConnectionOptions::new(Url::parse(&format!("http://{address}"))?).build();
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let connection = Connection::connect(server).await?;
    let client = Client::new(connection, ClientOptions::new("default").build())?;

    // Workers on several machines need a `PostgresStore` here.
    let store = Arc::new(FileStore::new(env::var("SESSIONS").unwrap_or("service-sessions".into())));
    let options = WorkerOptions::new("agent")
        .register_workflow::<conversation::Conversation>()?
        .register_activities(turn::Turns { store })
        .build();
    Worker::new(&runtime, client, options)?.run().await?;
    Ok(())
}
