//! Connecting, closing and connecting again.

use std::net::UdpSocket;

use bytes::Bytes;
use rota_engine::{Committee, Incoming, Lane, Network, Signer};
use rota_transport::{Transport, TransportError};

use crate::support::*;

async fn every_lane_carries_every_size() {
    let (a, b) = Node::pair();
    let spec = spec(&[&a, &b]);
    assert_eq!(a.transport.round_trip(&b.key), None);
    let (at_a, at_b) = link(&a, &b, &spec).await;
    assert!(a.transport.round_trip(&b.key).is_some());
    for lane in Lane::ALL {
        let largest = lane.max_frame_bytes(&Committee::new(spec.clone()).unwrap());
        for size in [0, 1, 2044, 2048, 4095, 4096, 70_000, largest, largest, largest] {
            let frame: Bytes = (0..size).map(|i| (i % 251) as u8).collect();
            at_a.send(&b.key, lane, frame.clone());
            assert!(next(&at_b, lane).await == Incoming::Frame(a.key, frame), "{lane:?} {size}");
        }
        assert!(is_quiet(&at_b, lane).await);
    }
}

#[tokio::test]
async fn frames_arrive_on_one_thread() {
    every_lane_carries_every_size().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn frames_arrive_on_many_threads() {
    every_lane_carries_every_size().await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn simultaneous_dials_give_each_pair_one_link() {
    let nodes: Vec<_> = (0..8).map(|_| Node::new()).collect();
    let spec = spec(&nodes.iter().collect::<Vec<_>>());
    let networks: Vec<_> = nodes.iter().map(|node| node.join(&spec)).collect();
    for (node, network) in nodes.iter().zip(&networks) {
        let mut heard = Vec::new();
        for _ in 1..nodes.len() {
            heard.push(news(network).await);
        }
        let mut peers = nodes.iter().filter(|peer| peer.key != node.key);
        assert!(peers.all(|peer| heard.contains(&Incoming::Connected(peer.key))), "{heard:?}");
    }
    for a in 0..nodes.len() {
        for b in 0..a {
            exchange((&nodes[a], &networks[a]), (&nodes[b], &networks[b]), Lane::Consensus).await;
        }
        assert_eq!(lines_with(&["peer_refused", &nodes[a].name()]), [""; 0]);
    }
}

#[tokio::test]
async fn either_side_alone_can_make_the_link() {
    let (_port, nowhere) = silent_port();
    for lower_dials in [true, false] {
        let (low, high) = Node::pair();
        let (a, b) = if lower_dials { (low, high) } else { (high, low) };
        let spec = spec(&[&a, &b]);
        connected((&a, &a.join(&spec)), (&b, &b.join_via(&spec, a.key, &nowhere))).await;
    }
}

#[tokio::test]
async fn host_names_and_ipv6_work() {
    let (_port, nowhere) = silent_port();
    for (listen, host) in [("127.0.0.1:0", "localhost"), ("[::1]:0", "[::1]")] {
        let (a, b) = (Node::at(listen, secret()), Node::at(listen, secret()));
        let mut spec = spec(&[&a, &b]);
        spec.validators[1].address = format!("{host}:{}", b.transport.local_addr().port());
        connected((&a, &a.join(&spec)), (&b, &b.join_via(&spec, a.key, &nowhere))).await;
    }
}

#[tokio::test]
async fn dial_problems_are_logged_with_their_cause() {
    let (_port, nowhere) = silent_port();
    let a = Node::new();
    let cases =
        [(&*nowhere, "no answer"), ("[::1]:1", "IP version"), ("no port", "cannot resolve")];
    for (address, cause) in cases {
        let (mut spec, absent) = (spec(&[&a]), secret().public_key());
        spec.validators.push(validator(absent, nowhere.clone()));
        let _network = a.join_via(&spec, absent, address);
        logged(&["dial_failed", &name(absent), address, cause]).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn closing_tells_the_peer_ends_the_network_and_frees_the_port() {
    let (mut a, b) = Node::pair();
    let spec = spec(&[&a, &b]);
    let (mut at_a, at_b) = link(&a, &b, &spec).await;
    for _ in 0..5 {
        let (ended, ..) =
            tokio::join!(at_a.receive(Lane::Batches), a.transport.close(), a.transport.close());
        assert_eq!(ended, None);
        let again = Node::at(&spec.validators[0].address, a.secret.clone());
        assert_eq!(news(&at_b).await, Incoming::Disconnected(a.key));
        assert_eq!(b.transport.round_trip(&a.key), None);
        (at_a, a) = (again.join(&spec), again);
        connected((&a, &at_a), (&b, &at_b)).await;
    }
}

#[tokio::test]
async fn a_network_keeps_its_transport_and_the_last_drop_frees_the_port() {
    let (a, b) = Node::pair();
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b])).await;
    let (key, address) = (a.key, a.transport.local_addr());
    drop(a);
    at_a.send(&b.key, Lane::Consensus, Bytes::new());
    assert_eq!(news(&at_b).await, Incoming::Frame(key, Bytes::new()));
    drop(at_a);
    assert_eq!(news(&at_b).await, Incoming::Disconnected(key));
    until(|| UdpSocket::bind(address).is_ok()).await;
}

#[tokio::test]
async fn misuse_gets_an_error_that_names_it() {
    let a = Node::new();
    let taken = Transport::bind(a.transport.local_addr(), secret()).unwrap_err();
    assert!(taken.to_string().contains(&a.transport.local_addr().to_string()), "{taken}");
    let outside = std::thread::spawn(|| Transport::bind(([127, 0, 0, 1], 0).into(), secret()));
    assert!(matches!(outside.join().unwrap(), Err(TransportError::NoRuntime)));

    let alone = Committee::new(spec(&[&a])).unwrap();
    let _network = a.transport.join(&alone).unwrap();
    assert!(matches!(a.transport.join(&alone), Err(TransportError::AlreadyJoined(_))));
    a.transport.close().await;
    assert!(matches!(a.transport.join(&alone), Err(TransportError::Closed)));
}

#[tokio::test]
async fn the_choice_of_rustlss_default_provider_is_left_to_the_embedder() {
    let (a, b) = Node::pair();
    let _networks = link(&a, &b, &spec(&[&a, &b])).await;
    assert!(rustls::crypto::CryptoProvider::get_default().is_none());
}
