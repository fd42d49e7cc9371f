//! Datagrams with the sender's time, by which the receiver tells which direction has a queue.

use quinn::Connection;

use crate::congestion::controller::Congestion;

/// Runs until the connection ends.
pub(crate) async fn exchange(connection: Connection) {
    let Congestion { pacer, timestamp_due, .. } = Congestion::of(&connection);
    loop {
        tokio::select! {
            biased;
            () = timestamp_due.notified() => {
                let _ = connection.send_datagram(pacer.timestamp().to_le_bytes().to_vec().into());
            }
            datagram = connection.read_datagram() => {
                let Ok(datagram) = datagram else { return };
                if let Ok(bytes) = datagram[..].try_into() {
                    pacer.on_timestamp(i64::from_le_bytes(bytes));
                }
                tokio::task::coop::consume_budget().await;
            }
        }
    }
}
