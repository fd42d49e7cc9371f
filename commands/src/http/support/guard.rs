//! Who may ask, and what a browser may do with the answer.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::error::ApiError;

/// Holds the token's hash: hashes compare in constant time, and hide the length.
#[derive(Clone, Copy)]
pub struct Guard(Option<blake3::Hash>);

impl Guard {
    pub fn new(token: Option<&str>) -> Self {
        Self(token.map(|token| blake3::hash(token.as_bytes())))
    }

    /// Whether to serve a connection from `peer`, who can write any `Host` it likes.
    pub fn admits(self, peer: IpAddr) -> bool {
        self.0.is_some() || peer.to_canonical().is_loopback()
    }

    fn check(self, request: &Request) -> Result<(), ApiError> {
        let headers = request.headers();
        if is_from_foreign_page(headers) {
            return Err(ApiError::WebPage);
        }
        match self.0 {
            // A page that points its own name at this address counts as the same origin. It
            // cannot hide that name, nor can it know a token.
            None if headers.get_all(header::HOST).iter().all(names_loopback) => Ok(()),
            None => Err(ApiError::NotLoopback),
            Some(_) if request.uri().path() == "/health" => Ok(()),
            Some(token) if bearer(headers).is_some_and(|sent| blake3::hash(sent) == token) => {
                Ok(())
            }
            Some(_) => Err(ApiError::Token),
        }
    }
}

pub async fn protect(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        // A cached answer would not be linearizable.
        ("cache-control", "no-store"),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn is_from_foreign_page(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).map(HeaderValue::as_bytes);
    let is_own =
        |origin: &HeaderValue| host.is_some() && origin.as_bytes().strip_prefix(b"http://") == host;
    // Images, scripts and links send no Origin. `none` is an address that the user typed.
    let is_near = |site: &HeaderValue| site == "none" || site == "same-origin";
    !(headers.get_all(header::ORIGIN).iter().all(is_own)
        && headers.get_all("sec-fetch-site").iter().all(is_near))
}

fn names_loopback(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        name.eq_ignore_ascii_case("localhost")
            || address.is_ok_and(|address| address.to_canonical().is_loopback())
    })
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    scheme.eq_ignore_ascii_case(b"bearer ").then(|| token.trim_ascii())
}
