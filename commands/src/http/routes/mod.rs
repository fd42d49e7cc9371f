//! Which handler answers which request.

mod backup;
mod chain;
mod committee;
mod keys;
mod kv;
mod log_level;
mod metrics;
mod monitor;
mod proof;
mod reading;

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::support::api::Api;
use super::support::error::ApiError;
use super::support::guard::{self, Guard, Pass};
use super::support::request::{KV_PREFIX, TRANSACTIONS_PATH};

/// Makes the error for all requests of a connection that is not served.
pub(super) type Refusal = fn() -> ApiError;

pub(super) struct Routes {
    api: Arc<Api>,
    guard: Guard,
    router: TowerToHyperService<Router>,
}

impl Routes {
    pub fn new(api: Api, guard: Guard, connections: usize) -> Self {
        let api = Arc::new(api);
        Self {
            router: TowerToHyperService::new(router(connections).with_state(api.clone())),
            api,
            guard,
        }
    }

    /// A `refusal` also ends the connection, and so does a stranger's request.
    pub async fn answer(&self, request: Request, refusal: Option<Refusal>) -> Response {
        let note_answer = self.api.requests.observe(&request);
        let verdict = refusal.map_or_else(|| self.guard.check(&request), |error| Err(error()));
        let is_last =
            refusal.is_some() || (self.guard.is_public() && !matches!(verdict, Ok(Pass::Token)));
        let mut response = match verdict {
            Err(error) => error.into_response(),
            // The router's boxes would take more time than the rest of such a request.
            Ok(_) if request.uri().path().starts_with(KV_PREFIX) => {
                kv::entry(&self.api, request).await.into_response()
            }
            Ok(_) if request.uri().path() == TRANSACTIONS_PATH => match *request.method() {
                Method::POST => chain::transactions(&self.api, request).await.into_response(),
                _ => ([(header::ALLOW, "POST")], ApiError::Method).into_response(),
            },
            Ok(_) => self.router.call(request).await.into_response(),
        };
        guard::protect(&mut response);
        if is_last {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        note_answer(response.status());
        response
    }
}

fn router(connections: usize) -> Router<Arc<Api>> {
    Router::new()
        .route("/v1/keys", get(keys::list))
        .route("/v1/backup", get(backup::get))
        .route("/v1/blocks/{height}", get(chain::block))
        .route("/v1/proofs/{height}", get(proof::commit))
        .route("/v1/proofs/{height}/result", get(proof::result))
        .route("/v1/committee", get(committee::show))
        .route("/v1/committee/change", get(committee::change))
        .route("/v1/committee/approvals", post(committee::approve))
        .route("/v1/status", get(chain::status))
        .route("/v1/shards", get(chain::shards))
        .route("/health", get(chain::health))
        .route("/metrics", get(metrics::get))
        .route("/v1/history/{from}", get(monitor::history))
        .route("/v1/links", get(monitor::links))
        .route("/v1/log-level", get(log_level::get).put(log_level::put))
        .merge(reading::routes(connections))
        .fallback(async || ApiError::NoRoute)
        .method_not_allowed_fallback(async || ApiError::Method)
}
