//! Who may ask, and what a browser may do with the answer.

use std::net::IpAddr;
use std::path::{self, Path};
use std::sync::Arc;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::response::Response;

use super::error::ApiError;
use crate::config::TOKEN_FILE;

/// The routes that only show a node's condition.
const MONITORING: [&str; 3] = ["/health", "/metrics", "/v1/status"];

#[derive(Clone)]
pub struct Guard {
    /// The token's hash: hashes compare in constant time, and hide the length.
    token: Option<blake3::Hash>,
    /// Where the token is, if the node made it itself.
    default_file: Option<Arc<str>>,
}

/// Why a request is served.
pub enum Pass {
    Token,
    /// It needs none.
    Exempt,
}

impl Guard {
    /// With a token it serves any peer that has it, and without one every loopback peer.
    pub fn new(token: Option<&str>) -> Self {
        Self { token: token.map(|token| blake3::hash(token.as_bytes())), default_file: None }
    }

    /// For a token that the node made in `file`: it serves only loopback peers, and lets them
    /// monitor the node without the token.
    pub fn for_default_token(self, file: &Path) -> Self {
        let file = path::absolute(file).unwrap_or_else(|_| file.into());
        Self { default_file: Some(file.to_string_lossy().into()), ..self }
    }

    /// Whether to serve a connection from `peer`, who can write any `Host` it likes.
    pub fn admits(&self, peer: IpAddr) -> bool {
        self.is_public() || peer.to_canonical().is_loopback()
    }

    /// Whether any host may connect.
    pub fn is_public(&self) -> bool {
        self.token.is_some() && self.default_file.is_none()
    }

    pub fn check(&self, request: &Request) -> Result<Pass, ApiError> {
        let (headers, path) = (request.headers(), request.uri().path());
        if is_from_foreign_page(headers) {
            return Err(ApiError::WebPage);
        }
        // A page that points its own name at this address counts as the same origin. It cannot
        // hide that name, nor can it know a token.
        let is_local = || headers.get_all(header::HOST).iter().all(names_loopback);
        let Some(token) = self.token else {
            return if is_local() { Ok(Pass::Exempt) } else { Err(ApiError::NotLoopback) };
        };
        let is_exempt = match self.default_file {
            Some(_) => MONITORING.contains(&path) && is_local(),
            None => path == "/health",
        };
        if bearer(headers).is_some_and(|sent| blake3::hash(sent) == token) {
            return Ok(Pass::Token);
        } else if is_exempt {
            return Ok(Pass::Exempt);
        }
        // Other hosts do not learn the node's paths.
        Err(ApiError::Token(match &self.default_file {
            Some(file) if is_local() => file.to_string(),
            Some(_) => format!("{TOKEN_FILE} in the node's home"),
            None => "the file that http.token_file names in node.toml".into(),
        }))
    }
}

/// Tells caches and browsers to leave `response` alone.
pub fn protect(response: &mut Response) {
    static HEADERS: [(HeaderName, HeaderValue); 3] = [
        // A cached answer would not be linearizable.
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (
            HeaderName::from_static("cross-origin-resource-policy"),
            HeaderValue::from_static("same-origin"),
        ),
    ];
    for (name, value) in &HEADERS {
        response.headers_mut().insert(name, value.clone());
    }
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
