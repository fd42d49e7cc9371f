//! What a node must refuse at its two ports, with bounded memory and no harm to commits.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};

use quinn::ConnectionError;
use rota::WIRE_VERSION;
use rota_integration_tests::{Client, Cluster, Dialler, PATIENCE, wait_until};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::{MIB, ROTA};

/// A committee that commits only with node0's votes. A fourth member is absent, with so little
/// weight that it never leads.
struct Siege {
    cluster: Cluster,
    /// node0's peer port and HTTP port.
    address: SocketAddr,
    /// Of node1.
    witness: Client,
    memory: usize,
    timeouts: u64,
}

impl Siege {
    fn begin() -> Self {
        let mut cluster = ROTA.quiet_cluster(4);
        cluster.configure(|spec| {
            for (one, weight) in spec.validators.iter_mut().zip([1_000_010, 1_000_000, 1_000_000]) {
                one.weight.0 = weight;
            }
        });
        cluster.start(0..3);
        let witness = cluster[1].client();
        witness.wait_for_blocks(8);
        let (memory, timeouts) = (cluster[0].peak_memory(), witness.status().timeouts);
        Self { address: cluster[0].config().listen, cluster, witness, memory, timeouts }
    }

    fn commit(&self) {
        self.witness.put("written", b"under siege");
    }

    fn assert_unharmed(&self) {
        let target = &self.cluster[0];
        self.commit();
        self.cluster.assert_agreement();
        assert_eq!(self.witness.status().timeouts, self.timeouts);
        assert!(target.events("peer_lost").is_empty());
        assert!(!target.client().status().validators[3].connected);
        let refusals = target.events("peer_refused").len();
        assert!(refusals < 20, "{refusals} lines flood the log");
        let growth = target.peak_memory() - self.memory;
        println!("the node grew by {} KiB", growth >> 10);
        assert!(growth < 32 * MIB, "the node grew by {growth} bytes");
    }
}

#[test]
fn a_strangers_key_is_refused() {
    let siege = Siege::begin();
    Runtime::new().unwrap().block_on(async {
        let stranger = Dialler::stranger();
        for _ in 0..5 {
            let dials = (0..20).map(|_| stranger.dial(siege.address)).map(|dial| async {
                // The client's side of the handshake ends before the node has judged its key.
                dial.await?.accept_uni().await
            });
            for outcome in dials.collect::<JoinSet<_>>().join_all().await {
                assert!(
                    matches!(outcome, Err(ConnectionError::ConnectionClosed(_))),
                    "{outcome:?}"
                );
            }
            siege.commit();
        }
    });
    siege.cluster[0].wait_for_event("peer_refused", "is in no committee");
    siege.assert_unharmed();
}

#[test]
fn a_wrong_wire_version_and_a_garbled_hello_are_refused() {
    let siege = Siege::begin();
    let other_version = borsh::to_vec(&[WIRE_VERSION + 1; 2]).unwrap();
    let endless = borsh::to_vec(&([WIRE_VERSION; 2], u32::MAX)).unwrap();
    let garbled = borsh::to_vec(&([WIRE_VERSION; 2], vec![0xffu8; 100])).unwrap();
    Runtime::new().unwrap().block_on(async {
        let member = Dialler::member(&siege.cluster[3]);
        let ours = &borsh::to_vec(&[WIRE_VERSION; 2]).unwrap()[..];
        for (hello, reason) in [(other_version, ours), (endless, &[]), (garbled, &[])] {
            let connection = member.dial(siege.address).await.unwrap();
            let mut stream = connection.open_uni().await.unwrap();
            stream.write_all(&hello).await.unwrap();
            let end = tokio::time::timeout(PATIENCE, connection.closed()).await.unwrap();
            let ConnectionError::ApplicationClosed(close) = end else { panic!("{end}") };
            assert_eq!(close.reason, reason);
        }
    });
    let versions =
        format!("wire version {}, and this node speaks {WIRE_VERSION}", WIRE_VERSION + 1);
    assert_eq!(siege.cluster[0].wait_for_event("peer_refused", &versions)["peer"], "node3");
    siege.cluster[0].wait_for_event("peer_refused", "malformed");
    siege.assert_unharmed();
}

#[test]
fn garbage_at_either_port_does_no_harm() {
    let siege = Siege::begin();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let mut garbage = vec![0; 4 * MIB];
    for round in 0..30u8 {
        blake3::Hasher::new().update(&[round]).finalize_xof().fill(&mut garbage);
        for (number, datagram) in garbage.chunks_exact_mut(1400).enumerate() {
            match number % 3 {
                0 => socket.send_to(&datagram[..number % 1400], siege.address),
                1 => socket.send_to(datagram, siege.address),
                _ => {
                    // The header of a first QUIC packet, so that the node tries to decrypt it.
                    datagram[..6].copy_from_slice(&[0xc0, 0, 0, 0, 1, 8]);
                    datagram[14..18].copy_from_slice(&[0, 0, 0x45, 0x66]);
                    socket.send_to(datagram, siege.address)
                }
            }
            .unwrap();
        }
        let mut stream = connect(siege.address);
        stream.write_all(&garbage[..MIB / 16]).unwrap();
        assert_eq!(status_line(&mut stream), "HTTP/1.1 400");
        siege.commit();
    }
    siege.assert_unharmed();
}

#[test]
fn idle_quic_connections_are_dropped_and_keep_no_member_out() {
    let mut siege = Siege::begin();
    let runtime = Runtime::new().unwrap();
    let _context = runtime.enter();

    // A member that connects and never says hello.
    let member = Dialler::member(&siege.cluster[3]);
    let idle = (0..30).map(|_| member.dial(siege.address)).map(|dial| async {
        match dial.await {
            Ok(connection) => connection.closed().await,
            Err(error) => error,
        }
    });
    let idle: JoinSet<_> = idle.collect();
    siege.commit();
    let ends = runtime.block_on(tokio::time::timeout(PATIENCE, idle.join_all())).unwrap();
    assert!(ends.iter().any(|end| matches!(end, ConnectionError::ApplicationClosed(_))));

    // Handshakes that never go on, since the relay passes no answer back.
    let [relay, outlet] = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    relay.set_read_timeout(Some(PATIENCE)).unwrap();
    let (stranger, address) = (Dialler::stranger(), siege.address);
    let flood = || {
        let _dials: Vec<_> = (0..100).map(|_| stranger.dial(relay.local_addr().unwrap())).collect();
        let mut datagram = [0; 1500];
        for _ in 0..100 {
            let length = relay.recv(&mut datagram).unwrap();
            outlet.send_to(&datagram[..length], address).unwrap();
        }
    };
    for _ in 0..20 {
        flood();
        siege.commit();
    }
    siege.assert_unharmed();

    siege.cluster[3].start();
    let target = siege.cluster[0].client();
    wait_until("node3 to get through", || {
        flood();
        target.status().validators[3].connected
    });
}

#[test]
fn http_connections_past_the_limit_get_429_until_others_close() {
    let siege = Siege::begin();
    let ask = || {
        let mut stream = connect(siege.address);
        stream.write_all(b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        (status_line(&mut stream), stream)
    };
    let mut idle = Vec::new();
    for _ in 0..768 {
        let (line, mut stream) = ask();
        assert_eq!(line, "HTTP/1.1 200");
        stream.write_all(b"PUT /v1/kv/never HTTP/1.1\r\nHost: loc").unwrap();
        idle.push(stream);
    }
    for _ in 0..10 {
        assert_eq!(ask().0, "HTTP/1.1 429");
        siege.commit();
    }
    drop(idle);
    wait_until("room for a connection", || ask().0 == "HTTP/1.1 200");
    siege.assert_unharmed();
}

fn connect(address: SocketAddr) -> TcpStream {
    let stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn status_line(stream: &mut TcpStream) -> String {
    let mut start = [0; 12];
    stream.read_exact(&mut start).unwrap();
    String::from_utf8_lossy(&start).into()
}
