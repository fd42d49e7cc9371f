//! A node wired up by an embedder.

use std::sync::Arc;

use rota::*;
use tempfile::TempDir;

/// Replies to each transaction with how many there have been. A restart replays the chain.
#[derive(Default)]
struct Counter {
    height: Height,
    count: u8,
}

impl Application for Counter {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, Digest::of("counter", &self.count))
    }

    fn apply(&mut self, block: &CommittedBlock) -> Result<Applied, BoxError> {
        self.height = block.summary.height;
        let replies = block.transactions().enumerate().map(|(position, _)| {
            self.count += 1;
            (position, vec![self.count].into())
        });
        Ok(Applied { replies: replies.collect(), root: self.last_applied().1 })
    }
}

fn identity(seed: u8) -> Identity {
    let key = SecretKey::from_seed([1; 32]).public_key();
    let only =
        Validator { name: "a".into(), key, address: "127.0.0.1:1".into(), weight: Weight(1) };
    Identity {
        committee: Committee::new(CommitteeSpec::new("test", vec![only])).unwrap(),
        signer: Arc::new(SecretKey::from_seed([seed; 32])),
        listen: Some("127.0.0.1:0".parse().unwrap()),
    }
}

#[test]
fn creating_and_opening_are_separate_acts() {
    let dir = TempDir::new().unwrap();
    assert!(matches!(DataDir::open(&dir), Err(DataError::Missing(_))));
    DataDir::create(&dir).unwrap();
    assert!(matches!(DataDir::create(&dir), Err(DataError::Storage(StorageError::Exists { .. }))));
    let _open = DataDir::open(&dir).unwrap();
    assert!(matches!(DataDir::open(&dir), Err(DataError::Storage(StorageError::Locked { .. }))));
}

#[tokio::test]
async fn the_directory_is_free_after_a_refusal_or_a_shutdown_and_keeps_the_chain() {
    let dir = TempDir::new().unwrap();
    DataDir::create(&dir).unwrap();
    let start =
        |seed| Host::start(identity(seed), DataDir::open(&dir).unwrap(), Counter::default());
    assert!(matches!(start(2).await, Err(HostError::Node(_))));
    for count in 1..=2 {
        let host = start(1).await.unwrap();
        let receipt = host.node().submit(Transactions::new([&b"x"[..]]).unwrap()).await.unwrap();
        assert_eq!(receipt.replies[&0], [count][..]);
        host.shutdown().await.unwrap();
    }
}
