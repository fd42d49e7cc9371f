//! Keys, heights, conditions and request ids, as paths and headers spell them.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::{HeaderMap, Uri};
use hex::FromHex;
use percent_encoding::percent_decode_str;
use rota_engine::{Digest, Height};

use super::error::ApiError;
use crate::kv::{Condition, Write};

pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

pub fn key(uri: &Uri) -> Result<Vec<u8>, ApiError> {
    let encoded = uri.path().strip_prefix("/v1/kv/").unwrap_or_default();
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !encoded.split('%').skip(1).all(is_escape) {
        return Err(bad("two hex digits must follow a `%`; write a `%` in a key as %25"));
    }
    Ok(percent_decode_str(encoded).collect())
}

pub fn height(path: Result<Path<u64>, PathRejection>) -> Result<Height, ApiError> {
    match path {
        Ok(Path(height @ 1..)) => Ok(Height(height)),
        _ => Err(bad("a height is a whole number from 1")),
    }
}

pub fn write(uri: &Uri, headers: &HeaderMap) -> Result<Write, ApiError> {
    Ok(Write {
        key: key(uri)?,
        request_id: single(headers, IDEMPOTENCY_KEY)?.map(|id| unquote(id).to_vec()),
        condition: condition(headers)?,
    })
}

fn condition(headers: &HeaderMap) -> Result<Condition, ApiError> {
    match (single(headers, "If-Match")?, single(headers, "If-None-Match")?) {
        (None, None) => Ok(Condition::Always),
        (None, Some(b"*")) => Ok(Condition::Absent),
        (None, Some(_)) => Err(bad("on a write, If-None-Match takes only `*`")),
        (Some(b"*"), None) => Ok(Condition::Present),
        (Some(tags), None) if tags.is_empty() || tags.contains(&b',') => {
            Err(bad("If-Match takes one ETag, or `*`"))
        }
        (Some(tag), None) => FromHex::from_hex(unquote(tag))
            .map(|hash| Condition::Matches(Digest(hash)))
            .map_err(|_| ApiError::ForeignTag),
        (Some(_), Some(_)) => Err(bad("send If-Match or If-None-Match, not both")),
    }
}

fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>, ApiError> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (first, None) => Ok(first.map(|value| value.as_bytes())),
        _ => Err(bad(format!("{name} was sent more than once"))),
    }
}

/// The standards want quotes, and shells tend to eat them.
fn unquote(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inner @ .., b'"'] => inner,
        _ => text,
    }
}

pub fn bad(text: impl Into<String>) -> ApiError {
    ApiError::BadRequest(text.into())
}
