//! The engine's tests of any network.

use std::sync::Arc;

use rota_engine::conformance::{NetworkHarness, check_network};
use rota_engine::{Roster, Signer};
use rota_transport::{ShardNetwork, Transport};

struct Loopback;

impl NetworkHarness for Loopback {
    type Network = ShardNetwork;
    type Endpoint = Transport;

    fn open(&mut self, signer: Arc<dyn Signer>) -> (Transport, String) {
        let transport = Transport::bind(([127, 0, 0, 1], 0).into(), signer).unwrap();
        let address = transport.local_addr().to_string();
        (transport, address)
    }

    fn join(&mut self, transport: Transport, roster: Roster) -> ShardNetwork {
        transport.join_roster(roster).unwrap()
    }
}

#[tokio::test]
async fn the_transport_keeps_the_promises_of_a_network() {
    check_network(Loopback).await;
}
