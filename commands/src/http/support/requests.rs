//! Counts answers, and times acknowledged writes.

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

/// From a committee in one room to one around the world, and on to the limit on an answer.
const BUCKETS: [f64; 15] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 2.0, 5.0, 10.0];
/// Shown from zero, since Prometheus sees no rise in a series' first sample.
const WATCHED_CODES: [u16; 4] = [200, 429, 503, 504];

/// Clones share the figures.
#[derive(Clone)]
pub struct Requests {
    pub acknowledgements: Histogram,
    pub responses: Family<[(&'static str, String); 2], Counter>,
}

impl Requests {
    pub fn new() -> Self {
        let requests =
            Self { acknowledgements: Histogram::new(BUCKETS), responses: Family::default() };
        for kind in ["read", "write"] {
            WATCHED_CODES.into_iter().for_each(|code| requests.add(kind, code, 0));
        }
        requests
    }

    fn add(&self, kind: &str, code: u16, count: u64) {
        let labels = [("kind", kind.into()), ("code", code.to_string())];
        self.responses.get_or_create(&labels).inc_by(count);
    }
}

pub async fn observe(State(requests): State<Requests>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    let is_data = path.starts_with("/v1/kv/") || path == "/v1/transactions";
    let kind = match *request.method() {
        Method::GET | Method::HEAD if is_data => "read",
        Method::PUT | Method::DELETE | Method::POST if is_data => "write",
        _ => "other",
    };
    let start = Instant::now();
    let response = next.run(request).await;
    if kind == "write" && response.status().is_success() {
        requests.acknowledgements.observe(start.elapsed().as_secs_f64());
    }
    requests.add(kind, response.status().as_u16(), 1);
    response
}
