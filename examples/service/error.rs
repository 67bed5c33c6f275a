//! How a request fails.

use agent_service::ServiceError;
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub struct ApiError(pub StatusCode, pub String);

impl From<ServiceError> for ApiError {
    fn from(error: ServiceError) -> Self {
        use ServiceError::*;
        let status = match error {
            NotFound => StatusCode::NOT_FOUND,
            Busy | Idle | NotPending(_) => StatusCode::CONFLICT,
            Blank | KeyReused | UnknownEvent(_) => StatusCode::UNPROCESSABLE_ENTITY,
            TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            InboxFull => StatusCode::TOO_MANY_REQUESTS,
            ShutDown => StatusCode::SERVICE_UNAVAILABLE,
            // The cause names the database, which is no business of a client's.
            _ => {
                eprintln!("{error}");
                return Self(StatusCode::SERVICE_UNAVAILABLE, "the store failed; try again".into());
            }
        };
        Self(status, error.to_string())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "error": self.1 }))).into_response()
    }
}
