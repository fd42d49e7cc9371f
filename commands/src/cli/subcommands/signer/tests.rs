use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;

use super::error::SignerError;
use super::file::RecordFile;
use super::keeper::Keeper;
use super::record::{Record, Refusal};
use crate::*;

fn key() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

fn record() -> Record {
    Record::new(key().public_key(), "test".into())
}

fn scope(edit: impl FnOnce(&mut CommitteeSpec)) -> Scope {
    let (name, address) = ("only".into(), "127.0.0.1:1".into());
    let only = Validator { name, key: key().public_key(), address, weight: Weight(1) };
    let mut spec = CommitteeSpec::new("test", vec![only]);
    edit(&mut spec);
    Scope::of(&Committee::new(spec).unwrap())
}

fn block(view: u64, id: u8) -> BlockRef {
    BlockRef { height: Height(1), view: View(view), id: Digest([id; 32]) }
}

fn vote(view: u64, entry: u64, justify: u64) -> Subject {
    Subject::Vote { block: block(view, 0), entry: View(entry), justify: View(justify) }
}

fn newview(view: u64, qc_view: u64) -> Subject {
    Subject::NewView { view: View(view), qc_view: View(qc_view) }
}

fn batch(sequence: u64, id: u8) -> Subject {
    let (author, digest) = (ValidatorIndex(0), Digest([id; 32]));
    Subject::Batch { author, incarnation: 0, sequence, digest, count: 1, bytes: 1 }
}

fn admit(record: &mut Record, scope: &Scope, subject: Subject) -> Result<bool, Refusal> {
    let before = record.clone();
    let verdict = record.admit(&SignRequest::Consensus(scope.clone(), subject), Timestamp(0));
    assert_eq!(verdict == Ok(true), *record != before, "it must say whether to sync");
    verdict
}

#[test]
fn votes_and_newviews_keep_to_s2_and_s3_and_can_be_asked_for_again() {
    let (mut record, scope) = (record(), scope(|_| ()));
    for (subject, verdict) in [
        (vote(3, 3, 2), Err(Refusal::Disordered)),
        (newview(2, 0), Ok(true)),
        (newview(2, 1), Ok(true)),
        (vote(2, 1, 1), Err(Refusal::ClosedView(View(2)))),
        (vote(5, 4, 4), Ok(true)),
        (vote(7, 4, 4), Err(Refusal::SpentView(View(5)))),
        (newview(5, 3), Err(Refusal::LowQc(View(4)))),
        (newview(5, 4), Ok(true)),
        (vote(5, 0, 0), Ok(false)),
        (newview(2, 0), Ok(false)),
        (vote(7, 5, 4), Ok(true)),
    ] {
        assert_eq!(admit(&mut record, &scope, subject), verdict, "{subject:?}");
    }
}

#[test]
fn a_view_has_one_proposal_of_each_kind_and_batches_may_come_out_of_order() {
    let (mut record, scope) = (record(), scope(|_| ()));
    let mut admit = |subject| admit(&mut record, &scope, subject);
    assert_eq!(admit(Subject::EarlyProposal(block(4, 1))), Ok(true));
    assert_eq!(admit(Subject::Proposal(block(4, 2))), Ok(true));
    assert_eq!(
        admit(Subject::EarlyProposal(block(4, 2))),
        Err(Refusal::Conflict("early proposal"))
    );
    assert_eq!(admit(Subject::Proposal(block(4, 1))), Err(Refusal::Conflict("proposal")));
    assert!((1..=64).rev().all(|sequence| admit(batch(sequence, 0)) == Ok(true)));
    assert_eq!(admit(batch(65, 0)), Ok(true));
    assert_eq!(admit(batch(2, 0)), Ok(false));
    assert_eq!(admit(batch(1, 1)), Err(Refusal::Forgotten("batch")));
}

#[test]
fn each_shard_has_its_own_epoch_which_never_goes_back() {
    let (mut record, proposal) = (record(), |id| Subject::Proposal(block(1, id)));
    let [first, next] = [0, 1].map(|epoch| scope(|spec| spec.epoch = Epoch(epoch)));
    assert_eq!(admit(&mut record, &first, proposal(1)), Ok(true));
    let rival = scope(|spec| spec.validators[0].weight = Weight(2));
    let refusal = Refusal::OtherCommittee(first.committee_id());
    assert_eq!(admit(&mut record, &rival, proposal(2)), Err(refusal));
    assert_eq!(admit(&mut record, &next, proposal(2)), Ok(true));
    assert_eq!(admit(&mut record, &first, proposal(2)), Err(Refusal::PastEpoch(Epoch(1))));
    assert_eq!(
        admit(&mut record, &first, Subject::Snapshot(Height(1), Digest::default())),
        Ok(false)
    );
    let elsewhere = scope(|spec| spec.network = "main".into());
    assert_eq!(
        admit(&mut record, &elsewhere, proposal(3)),
        Err(Refusal::OtherNetwork("test".into()))
    );
    let verdicts = (1..=MAX_SHARDS as u32).map(|shard| {
        let request = SignRequest::Consensus(scope(|spec| spec.shard = Shard(shard)), proposal(3));
        record.admit(&request, Timestamp(0))
    });
    let refusals: Vec<_> = verdicts.filter_map(Result::err).collect();
    assert_eq!(refusals, [Refusal::TooManyShards]);
}

#[test]
fn mail_is_signed_only_for_its_network_and_is_not_recorded() {
    let verdicts = ["test", "main"].map(|network| {
        let scope = scope(|spec| spec.network = network.into());
        record().admit(&SignRequest::Mail(scope, Digest([1; 32])), Timestamp(0))
    });
    assert_eq!(verdicts, [Ok(false), Err(Refusal::OtherNetwork("test".into()))]);
}

#[test]
fn a_session_key_lasts_at_most_25_hours() {
    let verdicts = [0, 1].map(|over| {
        let expires = Timestamp(7 + 25 * 3_600_000 + over);
        record().admit(&SignRequest::SessionKey { key: key().public_key(), expires }, Timestamp(7))
    });
    assert_eq!(verdicts, [Ok(false), Err(Refusal::LongSession)]);
}

proptest! {
    #[test]
    fn no_order_of_requests_gets_two_signatures_for_one_place(
        requests in prop::collection::vec((0..2usize, 0..4u8, 0..90u64, 0..2u8), 0..600),
    ) {
        let scopes = [0, 1].map(|epoch| scope(|spec| spec.epoch = Epoch(epoch)));
        let (mut record, mut signed, count) = (record(), BTreeMap::new(), requests.len());
        for (turn, (epoch, kind, place, id)) in requests.into_iter().enumerate() {
            let epoch = epoch.min(2 * turn / count);
            let (block, entry) = (block(place, id), View(place.saturating_sub(1)));
            let subject = match kind {
                0 => Subject::Proposal(block),
                1 => Subject::EarlyProposal(block),
                2 => Subject::Vote { block, entry, justify: entry },
                _ => batch(place, id),
            };
            if admit(&mut record, &scopes[epoch], subject).is_ok() {
                prop_assert_eq!(*signed.entry((epoch, kind, place)).or_insert(id), id);
            }
        }
    }
}

#[test]
fn any_damage_to_the_record_is_found_and_a_later_format_is_named() {
    let (home, mut record) = (tempfile::tempdir().unwrap(), record());
    admit(&mut record, &scope(|_| ()), vote(5, 4, 4)).unwrap();
    RecordFile::prepare(home.path()).unwrap().write(&record).unwrap();
    let path = home.path().join("signer.record");
    let whole = fs::read(&path).unwrap();
    let open = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        RecordFile::open(home.path()).map(|(_, record)| record)
    };
    assert_eq!(open(&whole).unwrap(), record);
    for at in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[at] ^= 1;
        assert!(matches!(open(&flipped), Err(SignerError::Damaged(_))));
        assert!(matches!(open(&whole[..at]), Err(SignerError::Damaged(_))));
    }
    let later = b"rota signer\n\x02\x00";
    let later = [later, &blake3::hash(later).as_bytes()[..]].concat();
    assert!(matches!(open(&later), Err(SignerError::Format(_, 2))));
}

#[tokio::test]
async fn nothing_is_signed_once_a_write_has_failed() {
    let home = tempfile::tempdir().unwrap();
    let file = RecordFile::prepare(home.path()).unwrap();
    fs::create_dir(home.path().join("signer.record.new")).unwrap();
    let (keeper, failure) = Keeper::start(key(), record(), file).unwrap();
    // The second is a repeat of what only the memory knows.
    for _ in 0..2 {
        let outcome = keeper.sign(SignRequest::Consensus(scope(|_| ()), vote(5, 4, 4))).await;
        assert!(matches!(outcome, Err(SignError::Unavailable(_))), "{outcome:?}");
    }
    assert!(matches!(failure.await, SignerError::Io(..)));
}
