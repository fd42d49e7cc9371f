//! The transactions of committed blocks.

use std::sync::Arc;

use axum::Router;

use crate::http::support::api::Api;

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new()
}
