//! The wire format, kept and broken by a member.

use bytes::Bytes;
use quinn::{Connection, ConnectionError};
use rota_engine::{Committee, Incoming, Lane, Network};

use crate::raw::*;
use crate::support::*;

async fn close_code(connection: &Connection) -> (u64, Bytes) {
    match soon(connection.closed()).await {
        ConnectionError::ApplicationClosed(close) => (close.error_code.into(), close.reason),
        other => panic!("closed by {other}"),
    }
}

#[tokio::test]
async fn a_peer_counts_only_after_its_hello() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)[..10]).await;
    assert_eq!(close_code(&connection).await.0, 0);
    assert!(is_quiet(&network, Lane::Consensus).await);
    assert_eq!(node.transport.round_trip(&raw.key), None);

    let _link = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
}

#[tokio::test]
async fn another_wire_version_is_named_by_whichever_side_learns_of_it() {
    let (node, raw, spec) = Raw::with_node();
    let _network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &[99, 0, 101, 0]).await;
    let reason = Bytes::from(borsh::to_vec(&VERSIONS).unwrap());
    assert_eq!(close_code(&connection).await, (1, reason));
    logged(&["peer_refused", &name(raw.key), "wire version 99 to 101, and this node speaks"]).await;

    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    connection.close(1u32.into(), &[98, 0, 98, 0]);
    logged(&["peer_refused", &name(raw.key), "wire version 98"]).await;
}

#[tokio::test]
async fn a_malformed_hello_or_label_closes_the_connection() {
    let (node, raw, spec) = Raw::with_node();
    let _network = node.join(&spec);
    let endless = borsh::to_vec(&(VERSIONS, u32::MAX)).unwrap();
    let garbled = borsh::to_vec(&(VERSIONS, vec![255u8; 40])).unwrap();
    for bad in [&endless, &garbled, &[hello(1, &spec), garbled.clone()].concat()] {
        let (connection, _hellos) = raw.greet(&node, bad).await;
        assert_eq!(close_code(&connection).await.0, 2);
    }
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    let _stream = open(&connection, &borsh::to_vec(&(0u32, 3u8, 1u64, 1u64)).unwrap()).await;
    assert_eq!(close_code(&connection).await.0, 2);
    logged(&["peer_refused", &name(raw.key), "malformed"]).await;
}

#[tokio::test]
async fn oversized_and_cut_frames_are_malformed_and_the_rest_arrives() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    for lane in Lane::ALL {
        let limit = lane.max_frame_bytes(&Committee::new(spec.clone()).unwrap());
        let oversized = frame(&vec![0; limit + 1]);
        let (mut stream, _) = open(&connection, &[&label(lane), &oversized[..4]].concat()).await;
        // The length alone is enough, so the body is never waited for.
        assert_eq!(next(&network, lane).await, Incoming::Malformed(raw.key));
        let rest = [&oversized[4..], &frame(b"whole"), &frame(b"cut short")[..7]].concat();
        stream.write_all(&rest).await.unwrap();
        stream.finish().unwrap();
        assert_eq!(next(&network, lane).await, Incoming::Frame(raw.key, "whole".into()));
        assert_eq!(next(&network, lane).await, Incoming::Malformed(raw.key));
    }
}

#[tokio::test]
async fn the_parts_of_a_frame_are_counted_as_they_arrive() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    let (mut stream, _) = open(&connection, &label(Lane::CatchUp)).await;
    for (part, total) in frame(&[7; 29_996]).chunks(10_000).zip([10_000, 20_000, 30_000]) {
        assert!(is_quiet(&network, Lane::CatchUp).await);
        stream.write_all(part).await.unwrap();
        until(|| network.received(&raw.key, Lane::CatchUp) == total).await;
    }
    assert_eq!(
        next(&network, Lane::CatchUp).await,
        Incoming::Frame(raw.key, vec![7; 29_996].into())
    );
    assert_eq!(network.received(&raw.key, Lane::Batches), 0);
    assert_eq!(network.received(&node.key, Lane::CatchUp), 0);
}

#[tokio::test]
async fn an_oversized_frame_is_not_sent() {
    let (a, b) = Node::pair();
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b])).await;
    at_a.send(&b.key, Lane::Consensus, vec![0; 1_234_567].into());
    exchange((&a, &at_a), (&b, &at_b), Lane::Consensus).await;
    logged(&["frame_too_large", "1234567"]).await;
}

#[tokio::test]
async fn a_stream_that_overtakes_its_hello_waits_for_it() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let mut elsewhere = spec.clone();
    elsewhere.shard.0 = 5;
    let (connection, mut hellos) = raw.greet(&node, &hello(1, &elsewhere)).await;
    let (mut stream, _) =
        open(&connection, &[label(Lane::Consensus), frame(b"early")].concat()).await;
    stream.finish().unwrap();
    assert_eq!(soon(stream.stopped()).await, Ok(None));
    assert!(is_quiet(&network, Lane::Consensus).await);
    hellos.write_all(&hello(1, &spec)).await.unwrap();
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    assert_eq!(news(&network).await, Incoming::Frame(raw.key, "early".into()));
}

#[tokio::test]
async fn a_stream_whose_label_is_late_holds_up_no_other() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    let slow = [label(Lane::CatchUp), frame(b"late")].concat();
    let (mut late, _) = open(&connection, &slow[..1]).await;
    let _votes = open(&connection, &[label(Lane::Consensus), frame(b"vote")].concat()).await;
    assert_eq!(news(&network).await, Incoming::Frame(raw.key, "vote".into()));
    late.write_all(&slow[1..]).await.unwrap();
    assert_eq!(next(&network, Lane::CatchUp).await, Incoming::Frame(raw.key, "late".into()));
}

#[tokio::test]
async fn a_second_connection_never_replaces_one_that_still_answers() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (first, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));

    let (duplicate, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(close_code(&duplicate).await.0, 0);
    assert!(first.close_reason().is_none() && is_quiet(&network, Lane::Consensus).await);

    let (twin, _hellos) = raw.greet(&node, &hello(2, &spec)).await;
    assert_eq!(close_code(&twin).await.0, 3);
    let _stream = open(&first, &[label(Lane::Consensus), frame(b"old")].concat()).await;
    assert_eq!(news(&network).await, Incoming::Frame(raw.key, "old".into()));
}

#[tokio::test]
async fn leaving_a_shard_resets_its_streams_so_that_no_frame_looks_cut() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let mut other = spec.clone();
    other.shard.0 = 1;
    let _keeps_the_connection = node.join(&other);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    let _their_hellos = soon(connection.accept_uni()).await.unwrap();
    let (_limits, mut lane) = soon(connection.accept_bi()).await.unwrap();
    drop(network);
    let end = soon(lane.read_to_end(1000)).await;
    assert_eq!(end, Err(quinn::ReadError::Reset(0u32.into()).into()));
}
