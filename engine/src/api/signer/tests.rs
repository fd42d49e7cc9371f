use std::collections::BTreeSet;

use super::*;
use crate::committee::{CommitteeSpec, Validator};
use crate::primitives::{SecretKey, Signer, Weight};

const BLOCK: BlockRef = BlockRef { height: Height(1), view: View(2), id: Digest([3; 32]) };

fn key() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

fn committee(epoch: u64) -> Committee {
    let (name, address) = ("only".into(), "127.0.0.1:1".into());
    let only = Validator { name, key: key().public_key(), address, weight: Weight(1) };
    let spec = CommitteeSpec::new("test", vec![only]);
    Committee::new(CommitteeSpec { shard: Shard(7), epoch: Epoch(epoch), ..spec }).unwrap()
}

#[test]
fn a_request_gives_the_bytes_that_peers_verify_and_no_two_kinds_give_the_same() {
    let (committee, view, qc_view) = (committee(0), View(5), View(4));
    let (author, digest, count, bytes) = (ValidatorIndex(1), Digest([2; 32]), 3, 4);
    let position = Position { incarnation: 5, sequence: 6 };
    let pairs = [
        (Subject::EarlyProposal(BLOCK), Statement::EarlyProposal(BLOCK)),
        (Subject::Proposal(BLOCK), Statement::Proposal(BLOCK)),
        (Subject::Vote { block: BLOCK, entry: View(1), justify: View(0) }, Statement::Vote(BLOCK)),
        (Subject::NewView { view, qc_view }, Statement::NewView { view, qc_view }),
        (
            Subject::Batch { author, incarnation: 5, sequence: 6, digest, count, bytes },
            Statement::Batch(BatchRef { author, position, digest, count, bytes }),
        ),
        (Subject::Snapshot(Height(1), digest), Statement::Snapshot(Height(1), digest)),
    ];
    let request = |subject| SignRequest::Consensus(Scope::of(&committee), subject);
    for (subject, statement) in pairs {
        assert_eq!(request(subject).message(), statement.message(&committee));
    }
    let others = [
        SignRequest::SessionKey { key: key().public_key(), expires: Timestamp(1) },
        SignRequest::ResetSecret,
        SignRequest::Mail(Scope::of(&committee), digest),
    ];
    let all = pairs.map(|(subject, _)| request(subject)).into_iter().chain(others);
    assert_eq!(all.map(|request| request.message()).collect::<BTreeSet<_>>().len(), 9);
}

#[test]
fn a_scope_cannot_name_one_epoch_and_keep_the_id_of_another() {
    let mut bytes = encode(&Scope::of(&committee(0)));
    let epoch_at = encode(&("test", Shard(7))).len();
    bytes[epoch_at] = 1;
    let altered: Scope = borsh::from_slice(&bytes).unwrap();
    assert_eq!((altered.network(), altered.shard(), altered.epoch()), ("test", Shard(7), Epoch(1)));
    assert_eq!(altered.committee_id(), committee(1).id());
}

#[cfg(feature = "driver")]
#[tokio::test]
async fn a_signer_that_hangs_or_panics_costs_only_its_answers() {
    use std::sync::{Mutex, mpsc};

    /// Waits to be told whether to sign or to panic.
    struct Slow(Mutex<mpsc::Receiver<bool>>);

    impl Signer for Slow {
        fn public_key(&self) -> PublicKey {
            key().public_key()
        }

        fn sign(&self, message: &[u8]) -> Result<Signature, crate::BoxError> {
            let signs = self.0.lock().unwrap().recv()?;
            assert!(signs, "told to panic");
            key().sign(message)
        }
    }

    let (orders, told) = mpsc::channel();
    let signer = ThreadedSigner::new(Arc::new(Slow(told.into()))).unwrap();
    let mut waiting: Vec<_> = (0..1026).map(|_| signer.sign(SignRequest::ResetSecret)).collect();
    let fails = |cause: &str| Err(SignError::Unavailable(cause.into()));
    assert_eq!(waiting.pop().unwrap().await, fails("too many requests wait for it"));
    [false, true].into_iter().for_each(|signs| orders.send(signs).unwrap());
    assert_eq!(waiting.remove(0).await, fails("it panicked"));
    let signature = waiting.remove(0).await.unwrap();
    assert!(signer.public_key().verifies(&SignRequest::ResetSecret.message(), &signature));
}
