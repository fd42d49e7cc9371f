//! Counts answers, and times acknowledged writes.

use axum::extract::Request;
use axum::http::{Method, StatusCode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::Instant;

use super::request::{KV_PREFIX, TRANSACTIONS_PATH};

/// From a committee in one room to one around the world, and on to the limit on an answer.
const BUCKETS: [f64; 15] =
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1.0, 2.0, 5.0, 10.0];
/// Shown from zero, since Prometheus sees no rise in a series' first sample.
const WATCHED_CODES: [u16; 4] = [200, 429, 503, 504];

type Labels = ([(&'static str, &'static str); 1], [(&'static str, u16); 1]);

pub struct Requests {
    pub acknowledgements: Histogram,
    pub responses: Family<Labels, Counter>,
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

    /// Notes that `request` has come. Give the result the status of its answer.
    pub fn observe(&self, request: &Request) -> impl FnOnce(StatusCode) + use<'_> {
        let path = request.uri().path();
        let is_data = path.starts_with(KV_PREFIX) || path == TRANSACTIONS_PATH;
        let kind = match *request.method() {
            Method::GET | Method::HEAD if is_data => "read",
            Method::PUT | Method::DELETE | Method::POST if is_data => "write",
            _ => "other",
        };
        let start = Instant::now();
        move |status| {
            if kind == "write" && status.is_success() {
                self.acknowledgements.observe(start.elapsed().as_secs_f64());
            }
            self.add(kind, status.as_u16(), 1);
        }
    }

    fn add(&self, kind: &'static str, code: u16, count: u64) {
        self.responses.get_or_create(&([("kind", kind)], [("code", code)])).inc_by(count);
    }
}
