//! `GET /metrics`. Each scrape reads the nodes' own status and counts, so nothing here can lag.

mod links;
mod machine;
mod page;
mod shards;
mod timings;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use rota_engine::NodeError;

use self::page::Page;
use self::shards::Reading;
use crate::http::storage_events;
use crate::http::support::api::Api;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) async fn get(State(api): State<Arc<Api>>, headers: HeaderMap) -> impl IntoResponse {
    let (mut page, mut peers, mut served) = (Page::default(), BTreeMap::new(), Vec::new());
    for (shard, node) in api.nodes.all() {
        let read = async {
            let (status, counts) = (api.status(&node).await?, node.counts().await?);
            Ok::<_, NodeError>(Reading { status, counts, change: node.pending_change().await? })
        };
        let read = api.in_time(read).await.ok();
        let members = read.iter().flat_map(|read| &read.status.committee.spec().validators);
        for member in members {
            peers.entry(member.key).or_insert_with(|| member.clone());
        }
        shards::add(&mut page, shard, read, &api.process);
        served.push((shard, node.metrics()));
    }
    timings::add(&mut page, &served);
    for (event, count) in storage_events::counts() {
        let help = "Faults that the stores have met, named as in the log";
        page.count("storage_events", help, &vec![("event", event.into())], count);
    }
    peers.values().for_each(|peer| links::add(&mut page, peer, &api.process));
    let help = "From a write's request until its commit was acknowledged";
    page.add("acknowledgement_seconds", help, api.requests.acknowledgements.clone());
    page.add(
        "http_responses",
        "Answers, by kind of request and status",
        api.requests.responses.clone(),
    );

    let mut accepted = headers.get_all(ACCEPT).iter().filter_map(|value| value.to_str().ok());
    let wants_open_metrics = accepted.any(|value| value.contains("application/openmetrics-text"));
    // These read files.
    let finish = tokio::task::spawn_blocking(move || {
        machine::add_process(&mut page);
        if let Some(home) = &api.home {
            served.into_iter().for_each(|(shard, _)| machine::add_disk(&mut page, home, shard));
        }
        match wants_open_metrics {
            true => ([(CONTENT_TYPE, OPEN_METRICS)], page.open_metrics()),
            false => ([(CONTENT_TYPE, PROMETHEUS_TEXT)], page.prometheus_text()),
        }
    });
    finish.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
