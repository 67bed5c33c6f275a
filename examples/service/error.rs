//! How a request fails.

use agent_session::SessionError;
use agent_session::store::StoreError;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub struct ApiError(StatusCode, &'static str);

impl ApiError {
    pub const NO_TENANT: Self = Self(StatusCode::UNAUTHORIZED, "send an X-Tenant header");
    pub const BLANK: Self = Self(StatusCode::UNPROCESSABLE_ENTITY, "the text is blank");
    pub const BUSY: Self = Self(StatusCode::CONFLICT, "a turn is running; steer it or wait");
    pub const IDLE: Self = Self(StatusCode::CONFLICT, "no such turn is running on this server");
    const UNKNOWN: Self = Self(StatusCode::NOT_FOUND, "there is no such conversation");
    const FAILED: Self = Self(StatusCode::SERVICE_UNAVAILABLE, "the store failed; try again");
}

impl From<SessionError> for ApiError {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Store(StoreError::NotFound(_)) => Self::UNKNOWN,
            SessionError::Store(StoreError::Locked(_)) => Self::BUSY,
            _ => {
                eprintln!("{error}");
                Self::FAILED
            }
        }
    }
}

impl From<StoreError> for ApiError {
    fn from(error: StoreError) -> Self {
        SessionError::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
