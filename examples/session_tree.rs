//! A session is a tree. Rewind to any turn and branch; what you leave stays reachable.

use std::sync::Arc;

use agent_loop::providers::Demo;
use agent_session::Session;
use agent_session::store::MemoryStore;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sessions = Session::builder(Demo::new()).store(Arc::new(MemoryStore::new()));
    let session = sessions.clone().build()?;
    session.run_turn("We are planning a trip.")?.await;
    session.run_turn("The destination is Oslo.")?.await;

    session.rewind(1).await?;
    session.run_turn("The destination is Lima.")?.await;
    println!("new branch: {}", session.run_turn("What is the destination?")?.await.text());

    // The store holds the whole tree, so the old branch is still there after reopening.
    session.close().await?;
    let session = sessions.open(&session.id()).await?;
    session.rewind(2).await?;
    println!("old branch: {}", session.run_turn("What is the destination?")?.await.text());

    for turn in session.turns() {
        println!("turn {} follows {}: {}", turn.number, turn.parent, turn.prompt);
    }
    Ok(())
}
