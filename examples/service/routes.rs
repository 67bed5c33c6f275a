//! The HTTP interface.

use agent_loop::{CallId, Decision, Input, Start, Timestamp};
use agent_session::store::{ListQuery, SessionId};
use axum::extract::{FromRequestParts, Path, Query, State};
use axum::http::{StatusCode, request::Parts};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::error::ApiError;
use crate::shop::Tenant;
use crate::turns::Service;

const PAGE: usize = 50;

type Result<T> = std::result::Result<T, ApiError>;
type Id = Path<SessionId>;

pub fn all(service: Service) -> Router {
    Router::new()
        .route("/conversations", get(list).post(create))
        .route("/conversations/{id}/turns", post(prompt))
        .route("/conversations/{id}/decisions", post(decide))
        .route("/conversations/{id}/steer", post(steer))
        .route("/conversations/{id}/abort", post(abort))
        .route("/conversations/{id}/events", get(catch_up))
        .with_state(service)
}

/// This stands in for authentication: it believes the header, as it might behind a gateway.
impl FromRequestParts<Service> for Tenant {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &Service) -> Result<Self> {
        let name = request.headers.get("x-tenant").and_then(|name| name.to_str().ok());
        name.filter(|name| !name.is_empty())
            .map(|name| Self(name.into()))
            .ok_or(ApiError::NO_TENANT)
    }
}

async fn create(service: State<Service>, tenant: Tenant) -> Result<(StatusCode, Json<Value>)> {
    let session = service.sessions_of(&tenant).build()?;
    session.save().await?;
    session.close().await?;
    Ok((StatusCode::CREATED, Json(json!({ "id": session.id() }))))
}

/// The last conversation of the page before, if there was one.
#[derive(Deserialize)]
struct After {
    updated: Option<Timestamp>,
    id: Option<SessionId>,
}

async fn list(
    service: State<Service>,
    tenant: Tenant,
    Query(after): Query<After>,
) -> Result<Json<Value>> {
    let mut query = ListQuery::new(PAGE);
    (query.owner, query.after) = (Some(tenant.0), after.updated.zip(after.id));
    let page = service.store.list(&query).await?.into_iter();
    let page = page
        .map(|it| json!({ "id": it.header.id, "title": it.header.title, "updated": it.updated }));
    Ok(Json(page.collect()))
}

#[derive(Deserialize)]
struct Said {
    text: String,
}

impl Said {
    fn input(&self) -> Result<Input> {
        Some(Input::from(self.text.as_str())).filter(|it| !it.is_blank()).ok_or(ApiError::BLANK)
    }
}

async fn prompt(
    service: State<Service>,
    tenant: Tenant,
    id: Id,
    said: Json<Said>,
) -> Result<Response> {
    Ok(event_stream(service.start(&tenant, &id, said.input()?.into()).await?))
}

#[derive(Deserialize)]
struct Decided {
    call_id: CallId,
    approve: bool,
}

/// With no decisions, this takes up a turn that failed or was aborted.
async fn decide(
    service: State<Service>,
    tenant: Tenant,
    id: Id,
    Json(decided): Json<Vec<Decided>>,
) -> Result<Response> {
    let decision = |Decided { call_id, approve }| {
        (call_id, if approve { Decision::Approve } else { Decision::Deny("not approved".into()) })
    };
    let start = Start::Resume(decided.into_iter().map(decision).collect());
    Ok(event_stream(service.start(&tenant, &id, start).await?))
}

async fn steer(
    service: State<Service>,
    tenant: Tenant,
    id: Id,
    said: Json<Said>,
) -> Result<StatusCode> {
    let turn = service.live_turn(&tenant, &id).ok_or(ApiError::IDLE)?;
    turn.session.steer(said.input()?).map_err(|_| ApiError::IDLE)?;
    Ok(StatusCode::ACCEPTED)
}

async fn abort(service: State<Service>, tenant: Tenant, id: Id) -> Result<StatusCode> {
    service.live_turn(&tenant, &id).ok_or(ApiError::IDLE)?.session.abort();
    Ok(StatusCode::ACCEPTED)
}

/// The conversation so far, then the rest of its turn if this server is running one.
async fn catch_up(service: State<Service>, tenant: Tenant, id: Id) -> Result<Response> {
    // Subscribing comes first, so a message may arrive twice but never go missing.
    let live = service.live_turn(&tenant, &id).map(|turn| turn.events());
    let history = service.sessions_of(&tenant).read(&id).await?.history();
    let snapshot = json!({
        "type": "snapshot",
        "messages": history.messages(),
        "pending": history.pending(),
        "live": live.is_some(),
    });
    let live = stream::iter(live).flatten().map(|event| json!(event));
    Ok(event_stream(stream::iter([snapshot]).chain(live)))
}

fn event_stream(events: impl Stream<Item = impl Serialize> + Send + 'static) -> Response {
    let events = events.map(|event| sse::Event::default().json_data(event));
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
