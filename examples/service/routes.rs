//! The HTTP interface.

use agent_loop::{CallId, Decision, Start, Timestamp};
use agent_service::{Follower, Page, Service, ServiceError, Status};
use agent_session::store::SessionId;
use axum::extract::{FromRequestParts, Path, Query};
use axum::http::{HeaderMap, StatusCode, request::Parts};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::ApiError;

const PAGE: usize = 50;

type Result<T> = std::result::Result<T, ApiError>;
type Id = Path<SessionId>;

pub fn all(service: Service) -> Router {
    Router::new()
        .route("/approvals", get(approvals))
        .route("/conversations", get(list).post(create))
        .route("/conversations/{id}", get(status))
        .route("/conversations/{id}/inbox", post(send))
        .route("/conversations/{id}/turns", post(prompt))
        .route("/conversations/{id}/decisions", post(decide))
        .route("/conversations/{id}/steer", post(steer))
        .route("/conversations/{id}/abort", post(abort))
        .route("/conversations/{id}/events", get(follow))
        .with_state(service)
}

/// The service, and who calls it.
struct Caller {
    service: Service,
    tenant: String,
}

/// This stands in for authentication: it believes the header, as it might behind a gateway.
impl FromRequestParts<Service> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, service: &Service) -> Result<Self> {
        let missing = || ApiError(StatusCode::UNAUTHORIZED, "send an X-Tenant header".into());
        let tenant = header(&request.headers, "x-tenant").ok().flatten().ok_or_else(missing)?;
        Ok(Self { service: service.clone(), tenant: tenant.into() })
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let value = headers.get(name).filter(|value| !value.is_empty());
    let unreadable = |_| ApiError(StatusCode::BAD_REQUEST, format!("{name} must be ASCII"));
    value.map(|value| value.to_str().map_err(unreadable)).transpose()
}

async fn create(Caller { service, tenant }: Caller) -> Result<(StatusCode, Json<Value>)> {
    Ok((StatusCode::CREATED, Json(json!({ "id": service.create(&tenant).await? }))))
}

/// The last conversation of the page before, if there was one.
#[derive(Deserialize)]
struct After {
    updated: Option<Timestamp>,
    id: Option<SessionId>,
}

fn page(Query(after): Query<After>) -> Page {
    let mut page = Page::new(PAGE);
    page.after = after.updated.zip(after.id);
    page
}

async fn list(caller: Caller, after: Query<After>) -> Result<Json<Vec<Status>>> {
    Ok(Json(caller.service.list(&caller.tenant, &page(after)).await?))
}

async fn approvals(caller: Caller, after: Query<After>) -> Result<Json<Vec<Status>>> {
    Ok(Json(caller.service.approvals(&caller.tenant, &page(after)).await?))
}

async fn status(Caller { service, tenant }: Caller, id: Id) -> Result<Json<Status>> {
    Ok(Json(service.status(&tenant, &id).await?))
}

#[derive(Deserialize)]
struct Said {
    text: String,
}

async fn send(caller: Caller, id: Id, headers: HeaderMap, said: Json<Said>) -> Result<StatusCode> {
    let key = header(&headers, "idempotency-key")?;
    caller.service.send(&caller.tenant, &id, said.text.as_str(), key).await?;
    Ok(StatusCode::ACCEPTED)
}

async fn prompt(Caller { service, tenant }: Caller, id: Id, said: Json<Said>) -> Result<Response> {
    Ok(event_stream(None, service.run_turn(&tenant, &id, said.text.as_str()).await?))
}

#[derive(Deserialize)]
struct Decided {
    call_id: CallId,
    approve: bool,
}

/// With no decisions, this takes up a turn that failed or was aborted.
async fn decide(caller: Caller, id: Id, Json(decided): Json<Vec<Decided>>) -> Result<Response> {
    let decision = |Decided { call_id, approve }| {
        (call_id, if approve { Decision::Approve } else { Decision::Deny("not approved".into()) })
    };
    let start = Start::Resume(decided.into_iter().map(decision).collect());
    Ok(event_stream(None, caller.service.run_turn(&caller.tenant, &id, start).await?))
}

async fn steer(caller: Caller, id: Id, headers: HeaderMap, said: Json<Said>) -> Result<StatusCode> {
    let key = header(&headers, "idempotency-key")?;
    reached_a_turn(caller.service.steer(&caller.tenant, &id, said.text.as_str(), key).await)
}

async fn abort(Caller { service, tenant }: Caller, id: Id) -> Result<StatusCode> {
    reached_a_turn(service.abort(&tenant, &id).await)
}

/// A conversation that does not exist has no turn either, so both get the same answer.
fn reached_a_turn(done: std::result::Result<(), ServiceError>) -> Result<StatusCode> {
    match done {
        Ok(()) => Ok(StatusCode::ACCEPTED),
        Err(ServiceError::NotFound) => Err(ServiceError::Idle.into()),
        Err(error) => Err(error.into()),
    }
}

/// What came after `Last-Event-ID`, or else a snapshot; then the turns that are running or queued.
async fn follow(
    Caller { service, tenant }: Caller,
    id: Id,
    headers: HeaderMap,
) -> Result<Response> {
    if let Some(last) = header(&headers, "last-event-id")? {
        let not_ours = |_| ApiError(StatusCode::BAD_REQUEST, "an event's id is a number".into());
        let follower = service.follow(&tenant, &id, last.parse().map_err(not_ours)?).await?;
        return Ok(event_stream(None, follower));
    }
    let now = service.snapshot(&tenant, &id).await?;
    let snapshot = json!({
        "type": "snapshot",
        "messages": now.history.messages(),
        "pending": now.history.pending(),
        "live": now.is_live,
    });
    let follower = service.follow(&tenant, &id, now.last_event).await?;
    Ok(event_stream(Some(to_sse(Some(now.last_event), snapshot)), follower))
}

type SseEvent = std::result::Result<sse::Event, axum::Error>;

fn event_stream(first: Option<SseEvent>, follower: Follower) -> Response {
    let rest = follower.into_stream().map(|update| match update {
        Ok(update) => to_sse(update.id, update.event),
        Err(error) => {
            to_sse(None, json!({ "type": "disconnected", "error": ApiError::from(error).1 }))
        }
    });
    Sse::new(stream::iter(first).chain(rest)).keep_alive(KeepAlive::default()).into_response()
}

fn to_sse(id: Option<u64>, data: impl Serialize) -> SseEvent {
    let event = sse::Event::default();
    match id {
        Some(id) => event.id(id.to_string()).json_data(data),
        None => event.json_data(data),
    }
}
