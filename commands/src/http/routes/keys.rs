//! `/v1/keys`: the keys with a prefix, a page at a time.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::Uri;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rota_engine::Shard;

use crate::http::json::Keys;
use crate::http::support::api::Api;
use crate::http::support::error::ApiError;
use crate::http::support::request::{self, bad};

const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 1000;

/// All that could mean something else in a path or a query.
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

pub(super) async fn list(State(api): State<Arc<Api>>, uri: Uri) -> Result<Json<Keys>, ApiError> {
    let mut query = parse(uri.query().unwrap_or_default())?;
    let node = api.nodes.get(number(&query, "shard")?.map(Shard))?;
    let limit = number(&query, "limit")?.unwrap_or(DEFAULT_LIMIT);
    if !(1..=MAX_LIMIT).contains(&limit) {
        return Err(bad(format!("limit must be from 1 to {MAX_LIMIT}")));
    }
    let [prefix, after] = ["prefix", "after"].map(|name| query.remove(name).unwrap_or_default());
    let read = async {
        let reader = api.reader_after_barrier(&node).await?;
        Ok::<_, ApiError>(reader.keys(prefix, after, limit + 1).await?)
    };
    let (height, found) = api.in_time(read).await?;
    let keys: Vec<_> = found.iter().take(limit).map(|key| encode(key)).collect();
    let next = keys.last().filter(|_| found.len() > limit).cloned();
    Ok(Json(Keys { height: height.0, keys, next }))
}

/// Keys are any bytes, which serde's reader of queries would turn into text.
fn parse(query: &str) -> Result<BTreeMap<&str, Vec<u8>>, ApiError> {
    let mut values = BTreeMap::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or(("", ""));
        let is_known = ["prefix", "after", "limit", "shard"].contains(&name);
        if !is_known || values.insert(name, request::decode(&value.replace('+', " "))?).is_some() {
            return Err(bad(
                "this path takes no query but prefix, after, limit and shard, once each",
            ));
        }
    }
    Ok(values)
}

fn number<T: FromStr>(query: &BTreeMap<&str, Vec<u8>>, name: &str) -> Result<Option<T>, ApiError> {
    let parse = |value: &Vec<u8>| str::from_utf8(value).ok()?.parse().ok();
    let refusal = || bad(format!("{name} must be a whole number"));
    query.get(name).map(|value| parse(value).ok_or_else(refusal)).transpose()
}

fn encode(key: &[u8]) -> String {
    let encoded = percent_encode(key, ESCAPED).to_string();
    // Clients would resolve these as they do in a file's path.
    if encoded.split('/').any(|segment| segment == "." || segment == "..") {
        return encoded.replace('/', "%2F").replace('.', "%2E");
    }
    encoded
}
