//! Other traffic: a bare QUIC connection under one of quinn's own controllers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use quinn::congestion::ControllerFactory;
use quinn::{
    AsyncUdpSocket, ClientConfig, Connection, Endpoint, EndpointConfig, ServerConfig, TokioRuntime,
    TransportConfig,
};
use rota_engine::{SecretKey, Timestamp};

use crate::quic::certificate::{Role, SessionKey};
use crate::quic::tls::{Identity, KeyCheck};

/// Gives the client's end, and then the server's.
pub async fn connect(
    sockets: [Arc<dyn AsyncUdpSocket>; 2],
    controller: Arc<dyn ControllerFactory + Send + Sync>,
) -> [Connection; 2] {
    let identity = SessionKey::new(Role::Peer, &SecretKey::from_seed([255; 32]), Timestamp(0));
    let identity = Identity::new(identity.unwrap());
    let anyone = || KeyCheck::new(Role::Peer, Timestamp(0), |_| true);
    let mut transport = TransportConfig::default();
    transport.congestion_controller_factory(controller).stream_receive_window((16u32 << 20).into());
    let transport = Arc::new(transport);
    let mut server = ServerConfig::with_crypto(identity.server(anyone()));
    server.transport_config(transport.clone());
    let mut client = ClientConfig::new(identity.client(anyone()));
    client.transport_config(transport);
    let [from, to] = sockets.map(|socket| {
        let (mut config, runtime) = (EndpointConfig::default(), Arc::new(TokioRuntime));
        config.rng_seed(Some([0; 32]));
        Endpoint::new_with_abstract_socket(config, Some(server.clone()), socket, runtime).unwrap()
    });
    let dial = from.connect_with(client, to.local_addr().unwrap(), "test").unwrap();
    let (client, server) = tokio::join!(dial, async { to.accept().await.unwrap().await });
    [client.unwrap(), server.unwrap()]
}

/// Sends without end, and counts the bytes that arrive.
pub fn flood(from: &Connection, to: &Connection) -> Arc<AtomicUsize> {
    let (from, to, arrived) = (from.clone(), to.clone(), Arc::new(AtomicUsize::new(0)));
    tokio::spawn(async move {
        let (mut stream, chunk) = (from.open_uni().await.unwrap(), Bytes::from(vec![0; 1 << 18]));
        while stream.write_chunk(chunk.clone()).await.is_ok() {}
    });
    let count = arrived.clone();
    tokio::spawn(async move {
        let mut stream = to.accept_uni().await.unwrap();
        while let Ok(Some(chunk)) = stream.read_chunk(usize::MAX, true).await {
            count.fetch_add(chunk.bytes.len(), Ordering::Relaxed);
        }
    });
    arrived
}
