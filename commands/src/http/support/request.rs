//! Keys, heights and request ids, as paths and headers spell them.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::{HeaderMap, Uri};
use percent_encoding::percent_decode_str;
use rota_engine::Height;

use super::error::ApiError;

pub const KV_PREFIX: &str = "/v1/kv/";
pub const TRANSACTIONS_PATH: &str = "/v1/transactions";
pub const IDEMPOTENCY_KEY: &str = "Idempotency-Key";

pub fn key(uri: &Uri) -> Result<Vec<u8>, ApiError> {
    decode(uri.path().strip_prefix(KV_PREFIX).unwrap_or_default())
}

pub fn decode(encoded: &str) -> Result<Vec<u8>, ApiError> {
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

pub fn request_id(headers: &HeaderMap) -> Result<Option<Vec<u8>>, ApiError> {
    Ok(single(headers, IDEMPOTENCY_KEY)?.map(|id| unquote(id).to_vec()))
}

fn single<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a [u8]>, ApiError> {
    let mut values = headers.get_all(name).iter();
    match (values.next(), values.next()) {
        (first, None) => Ok(first.map(|value| value.as_bytes())),
        _ => Err(bad(format!("{name} was sent more than once"))),
    }
}

/// The standards want quotes, and shells tend to eat them.
pub fn unquote(text: &[u8]) -> &[u8] {
    match text {
        [b'"', inner @ .., b'"'] => inner,
        _ => text,
    }
}

pub fn bad(text: impl Into<String>) -> ApiError {
    ApiError::BadRequest(text.into())
}
