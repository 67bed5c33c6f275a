//! The service's engine: claims, signals, and living beside a program that knows only the store.

use std::sync::Arc;

use agent_loop::providers::{Scripted, Step};
use agent_loop::{Decision, RunOptions, ToolOutput, tool};
use agent_service::engine::{Change, Engine};
use agent_service::{Activity, Page, Service};
use agent_session::store::Header;
use agent_session::{Session, SessionBuilder};
use agent_store_postgres::PostgresEngine;
use futures_util::StreamExt;
use futures_util::future::try_join_all;

use crate::Schema;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Nothing {}

fn asking(steps: Vec<Step>) -> SessionBuilder {
    let ask = tool("ask", "", |Nothing {}, _| async { Ok(ToolOutput::deferred("why")) });
    Session::builder(Scripted::new(steps)).options(RunOptions::new().tool(ask))
}

async fn engine(schema: &Schema) -> PostgresEngine {
    PostgresEngine::new(schema.store().await).await.unwrap()
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn claims_at_once_keep_to_the_tenants_bound() {
    let engine = engine(&Schema::new().await).await;
    let front = Service::builder(engine.clone(), |_, _| async { Ok(asking(Vec::new())) });
    let front = front.max_turns(0).start();
    for tenant in ["a"; 9].into_iter().chain(["b"]) {
        front.send(tenant, &front.create(tenant).await.unwrap(), "hello", None).await.unwrap();
    }
    assert_eq!(engine.claim_next(Some("b"), 3).await.unwrap().map(drop), None);
    let claims = try_join_all((0..10).map(|_| engine.claim_next(None, 3))).await.unwrap();
    let mut tenants: Vec<_> = claims.iter().flatten().map(|claim| claim.tenant()).collect();
    tenants.sort_unstable();
    assert_eq!(tenants, ["a", "a", "a", "b"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_claim_that_another_has_taken_changes_no_state() {
    let schema = Schema::new().await;
    let engine = engine(&schema).await;
    let header = Header::new("acme");
    engine.store().create(&header).await.unwrap().release().await.unwrap();
    let claim = async || engine.claim("acme", &header.id, 1).await.unwrap();
    let change = |version: u64| -> Change {
        let json = serde_json::json!({
            "id": header.id, "tenant": "acme", "version": version, "state": "", "is_waiting": false,
        });
        serde_json::from_value(json).unwrap()
    };

    let old = claim().await.unwrap();
    schema.run("UPDATE agent_sessions SET lease = NULL").await;
    let new = claim().await.unwrap();
    assert!(!old.save(&change(1)).await.unwrap() && !old.finish(&change(1)).await.unwrap());
    assert!(new.save(&change(1)).await.unwrap());
    assert!(claim().await.is_none(), "saving keeps the claim");
    assert!(new.finish(&change(2)).await.unwrap());
    assert!(claim().await.is_some());

    schema.run("DELETE FROM agent_sessions").await;
    assert_eq!(schema.admin.execute("SELECT FROM agent_conversations", &[]).await.unwrap(), 0);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn signals_go_by_the_secret_name_in_the_table() {
    let schema = Schema::new().await;
    let mut heard = engine(&schema).await.listen();
    heard.next().await.unwrap();
    schema.run("SELECT pg_notify(name, '1/1 hello') FROM agent_channel").await;
    assert_eq!(heard.next().await.unwrap(), "hello");
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_long_text_of_equal_pieces_arrives_whole() {
    let engine = engine(&Schema::new().await).await;
    let (text, mut heard) = ("€".repeat(20_000), engine.listen());
    assert_eq!(heard.next().await.unwrap(), "", "it says when it has connected");
    engine.publish(&text).await.unwrap();
    assert_eq!(heard.next().await.unwrap(), text);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_session_paused_without_the_service_is_listed_and_can_be_decided() {
    let schema = Schema::new().await;
    let plain = asking(vec![Step::call("ask", serde_json::json!({}))]).owner("acme");
    let session = plain.store(Arc::new(schema.store().await)).build().unwrap();
    session.run_turn("go").unwrap().await;
    session.close().await.unwrap();

    let set_up = |_, _| async { Ok(asking(vec![Step::say("done")])) };
    let service = Service::builder(engine(&schema).await, set_up).start();
    let [waiting] = &service.approvals("acme", &Page::new(9)).await.unwrap()[..] else { panic!() };
    let decision = (waiting.pending[0].call.id.clone(), Decision::Output("yes".into()));
    service.decide("acme", &waiting.id, vec![decision]).await.unwrap();
    service.follow("acme", &waiting.id, 0).await.unwrap().into_stream().count().await;
    assert_eq!(service.status("acme", &waiting.id).await.unwrap().activity, Activity::Idle);

    // A release that knows one migration refuses to start if it finds more.
    assert_eq!(schema.admin.execute("SELECT FROM agent_migrations", &[]).await.unwrap(), 1);
}
