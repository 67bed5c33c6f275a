//! Exports a turn that one copy hands over to another, as one trace under the caller's span.
//!
//! It sends OTLP over HTTP to `OTEL_EXPORTER_OTLP_ENDPOINT`, by default `http://localhost:4318`.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use agent_loop::providers::Demo;
use agent_loop::{Event, HookError, RunOptions, tool};
use agent_service::engine::LocalEngine;
use agent_service::{Service, TraceContext};
use agent_session::store::{MemoryStore, SessionId};
use agent_session::{Session, SessionBuilder};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Instrument, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

const TRACEPARENT: &str = "traceparent";

/// All that a service needs in order to keep its traces whole.
struct W3c;

impl TraceContext for W3c {
    fn save(&self, span: &Span) -> Option<String> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
        headers.remove(TRACEPARENT)
    }

    fn restore(&self, span: &Span, saved: &str) {
        let headers = HashMap::from([(TRACEPARENT.to_owned(), saved.to_owned())]);
        // This fails only for a span that is not being recorded.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&headers));
    }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Order {
    number: String,
}

async fn set_up(_: String, _: SessionId) -> Result<SessionBuilder, HookError> {
    let track = tool("track", "Finds a parcel.", |order: Order, _| async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok(format!("Order {} is on its way.", order.number))
    });
    Ok(Session::builder(Demo::new()).options(RunOptions::new().tool(track)))
}

async fn hand_over_a_turn() -> Result<(), Box<dyn Error>> {
    let engine = LocalEngine::in_memory(Arc::new(MemoryStore::new()));
    let settings = Service::builder(engine, set_up).trace_context(W3c);
    let old = settings.clone().start();
    let id = old.create("acme").await?;
    old.send("acme", &id, "track 42", None).instrument(tracing::info_span!("request")).await?;

    let mut follower = old.follow("acme", &id, 0).await?;
    while follower.next().await?.is_some_and(|it| !matches!(it.event, Event::ToolStarted { .. })) {}
    old.shut_down().await;

    let new = settings.start();
    let mut follower = new.follow("acme", &id, 0).await?;
    while follower.next().await?.is_some() {}
    new.shut_down().await;
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let exporter = opentelemetry_otlp::SpanExporter::builder().with_http().build()?;
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("agent"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer))?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(hand_over_a_turn())?;
    Ok(provider.shutdown()?)
}
