//! What the state makes of false and hostile input, and that its records hold all of it.

use std::sync::Arc;

use proptest::prelude::*;

use super::state::State;
use super::*;
use crate::shards::model::limits::{
    MAX_ENTRIES, MAX_MAIL_BYTES, OUTBOX_BATCHES, PARCEL_BYTES, RESERVED_KIND, WINDOW_BATCHES,
    WINDOW_BYTES,
};
use crate::shards::model::*;
use crate::*;

const OWN: Shard = Shard(0);
const OTHER: Shard = Shard(1);
const THIRD: Shard = Shard(2);

fn key(seed: u8) -> SecretKey {
    SecretKey::from_seed([seed; 32])
}

fn committee(shard: Shard) -> Committee {
    let member = |seed: u8| Validator {
        name: seed.to_string(),
        key: key(seed).public_key(),
        address: format!("{seed}.invalid:1"),
        weight: Weight(1),
    };
    let spec = CommitteeSpec::new("test", (0..4).map(member).collect());
    Committee::new(CommitteeSpec { shard, ..spec }).unwrap()
}

/// Sends each transaction to the other shard, and stores the records.
#[derive(Clone, Default)]
struct Recorder {
    messages: Vec<(Shard, Vec<u8>)>,
    stored: Stored,
}

impl ShardApplication for Recorder {
    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        match transaction.bytes {
            b"close" => context.close_into(OTHER).ok(),
            bytes => context.send(OTHER, bytes).ok(),
        };
        Ok(None)
    }

    fn receive(&mut self, mail: Mail<'_>, _: &mut ShardContext<'_>) -> Result<(), BoxError> {
        if let Mail::Message { from, bytes } = mail {
            self.messages.push((from, bytes.into()));
        }
        Ok(())
    }

    fn commit(&mut self, height: Height, changes: Changes) -> Result<Digest, BoxError> {
        for (key, value) in changes {
            match value {
                Some(value) => self.stored.records.insert(key, value),
                None => self.stored.records.remove(&key),
            };
        }
        self.stored.height = height;
        Ok(self.stored.root)
    }

    fn inherits_from(&self, _: Shard) -> bool {
        true
    }

    fn stored(&self) -> Result<Stored, BoxError> {
        Ok(self.stored.clone())
    }
}

fn start(recorder: Recorder) -> Result<Wrapper<Recorder>, BoxError> {
    let genesis = Genesis::new([OWN, OTHER, THIRD].map(committee))?;
    Wrapper::new(recorder, genesis, (OWN, None), Arc::new(|_| ()))
}

fn apply(shard: &mut Wrapper<Recorder>, kind: u8, bytes: &[u8]) {
    let block = BlockSummary { height: shard.last_applied().0.next(), ..Default::default() };
    let own = shard.state.directory().own_committee().clone();
    let transactions = [(ValidatorIndex(0), Transaction { kind, bytes })].into_iter();
    shard.run(&block, transactions, &mut Context::detached(&own)).unwrap();
}

/// One batch, as number `first` of `from`.
fn parcel(from: Shard, first: u64, batch: Vec<u8>) -> Parcel {
    let (batch, base) = (batch.into(), Digest::default());
    let leaf = Leaf {
        from,
        to: OWN,
        height: Height(1),
        offered: first + 1,
        head: extend(base, Parcel::digest_of(&batch)),
        total: first + 1,
        received: 0,
        refused_from: None,
        knows: Epoch(0),
        route: Route::default(),
        founds: None,
    };
    Parcel { leaf, path: Vec::new(), first, base, batches: vec![batch], rest: Vec::new() }
}

fn message(from: Shard, number: u64) -> Parcel {
    parcel(from, number, encode(&Item::Message(vec![number as u8].into())))
}

/// By these keys, in the names of these members.
fn seal(parcel: &Parcel, of: &Committee, signers: &[(u16, u8)]) -> Seal {
    let root = parcel.leaf.root(&parcel.path);
    let signed = |&(index, seed)| (ValidatorIndex(index), sign(&key(seed), of, root).unwrap());
    Seal(signers.iter().map(signed).collect())
}

fn submit(shard: &mut Wrapper<Recorder>, parcel: Parcel, seal: Seal) {
    apply(shard, RESERVED_KIND, &pack(&Arrival::Delivery(parcel.into(), seal, None)));
}

fn deliver(shard: &mut Wrapper<Recorder>, parcel: Parcel) {
    let of = shard.state.genesis.committees()[&parcel.leaf.from].clone();
    submit(shard, parcel.clone(), seal(&parcel, &of, &[(0, 0), (1, 1)]));
}

#[test]
fn only_more_than_a_third_of_the_senders_present_committee_can_seal_a_parcel() {
    let (mut shard, sender) = (start(Recorder::default()).unwrap(), committee(OTHER));
    apply(&mut shard, RESERVED_KIND, b"");
    let (root, parcel, enough) = (shard.last_applied().1, message(OTHER, 0), [(0, 0), (1, 1)]);
    let next = Committee::new(CommitteeSpec { epoch: Epoch(1), ..sender.spec().clone() }).unwrap();
    for seal in [
        seal(&parcel, &sender, &[]),
        seal(&parcel, &sender, &[(0, 0)]),
        seal(&parcel, &sender, &[(0, 0), (0, 0)]),
        seal(&parcel, &sender, &[(0, 0), (1, 0)]),
        seal(&parcel, &sender, &[(0, 0), (4, 4)]),
        seal(&parcel, &committee(THIRD), &enough),
        seal(&parcel, &next, &enough),
        // The first signature is known to hold by now.
        seal(&parcel, &sender, &[(0, 0), (1, 2)]),
    ] {
        submit(&mut shard, parcel.clone(), seal);
    }
    let changes: [fn(&mut Parcel); 5] = [
        |it| it.batches = message(OTHER, 1).batches,
        |it| it.batches.push(it.batches[0].clone()),
        |it| it.first = 1,
        |it| it.leaf.received = 1,
        |it| it.leaf.from = THIRD,
    ];
    for change in changes {
        let mut changed = parcel.clone();
        change(&mut changed);
        submit(&mut shard, changed, seal(&parcel, &sender, &enough));
    }
    deliver(
        &mut shard,
        Parcel { leaf: Leaf { to: THIRD, ..parcel.leaf.clone() }, ..parcel.clone() },
    );
    deliver(&mut shard, message(OWN, 0));
    apply(&mut shard, RESERVED_KIND, &pack(&Arrival::Succession(OTHER, vec![1, 0, 0])));
    assert_eq!((shard.last_applied().1, &shard.application.messages), (root, &vec![]));

    deliver(&mut shard, parcel);
    assert_eq!(shard.application.messages, [(OTHER, vec![0])]);
}

#[test]
fn batches_apply_once_and_in_order_however_they_come() {
    let mut shard = start(Recorder::default()).unwrap();
    [2, 0, 2, 0, 3, 1, 1, 3]
        .into_iter()
        .for_each(|number| deliver(&mut shard, message(OTHER, number)));
    assert_eq!(shard.application.messages, [0, 1, 2, 3].map(|number| (OTHER, vec![number])));
    assert!(shard.state.early.is_empty());
}

#[test]
fn a_hostile_shard_gets_no_more_than_a_window_held() {
    let mut shard = start(Recorder::default()).unwrap();
    deliver(&mut shard, message(OTHER, WINDOW_BATCHES));
    (1..20)
        .for_each(|number| deliver(&mut shard, parcel(OTHER, number, vec![0; WINDOW_BYTES / 8])));
    assert_eq!(shard.state.early.len(), 8);
}

#[test]
fn records_that_are_missing_damaged_or_newer_stop_the_start_with_the_cause() {
    let mut shard = start(Recorder::default()).unwrap();
    apply(&mut shard, 0, b"waits in the outbox");
    let failure = |change: fn(&mut Records)| {
        let mut recorder = shard.application.clone();
        change(&mut recorder.stored.records);
        start(recorder).err().expect("it started").to_string()
    };
    assert!(failure(Records::clear).contains("store the changes that `commit` is given"));
    assert!(failure(|all| all.extend([(vec![0], vec![2])])).contains("have format 2, not 1"));
    assert!(failure(|all| _ = all.pop_last()).contains("are damaged"));
    assert!(
        failure(|all| *all.last_entry().unwrap().get_mut().last_mut().unwrap() ^= 1)
            .contains("are damaged")
    );
}

#[test]
fn damage_to_any_record_stops_the_start() {
    let mut shard = start(Recorder::default()).unwrap();
    apply(&mut shard, 0, b"waits in the outbox");
    deliver(&mut shard, message(OTHER, 1));
    for (key, value) in &shard.application.stored.records {
        for place in 0..value.len() {
            let mut recorder = shard.application.clone();
            recorder.stored.records.get_mut(key).unwrap()[place] ^= 2;
            assert!(start(recorder).is_err(), "byte {place} of {key:?}");
        }
    }
}

fn child_numbers(parent: Shard, plan: u32) -> Numbers {
    Numbers::of_genesis(parent.0 as usize, 3).of_child(plan).unwrap()
}

fn charter(parent: Shard, plan: u32, numbers: Numbers) -> Arc<Charter> {
    let first = Listed(committee(numbers.shard()));
    Arc::new(Charter { parent, founders: None, plan, numbers, first, at: Timestamp(0) })
}

#[test]
fn a_shard_cannot_take_the_number_of_anothers_child() {
    let (mut shard, numbers) = (start(Recorder::default()).unwrap(), child_numbers(THIRD, 1));
    for parent in [OTHER, THIRD] {
        deliver(&mut shard, parcel(parent, 0, encode(&Item::Founded(charter(parent, 1, numbers)))));
    }
    assert_eq!(shard.state.directory().charter(numbers.shard()).unwrap().parent, THIRD);
}

#[test]
fn a_descendant_cannot_vouch_for_a_shard_of_another_line() {
    let founding = |parent: Shard, numbers: Numbers| {
        let (child, mut parcel) = (committee(numbers.shard()), message(parent, 0));
        parcel.leaf.founds = Some((child.id(), numbers));
        let seal = seal(&parcel, &committee(parent), &[(0, 0), (1, 1)]);
        let step = Step::Founding((child.spec().clone(), parcel.leaf, parcel.path, seal).into());
        ((parent, Epoch(0)), step)
    };
    let hostile = child_numbers(OWN, 1);
    let last = |numbers| {
        let steps = [founding(OWN, hostile), founding(hostile.shard(), numbers)].into();
        descend(&steps, &committee(OWN)).map(|last| last.spec().shard)
    };
    let own = hostile.of_child(1).unwrap();
    assert_eq!(last(own), Ok(own.shard()));
    for other in [child_numbers(OWN, 2), child_numbers(OTHER, 1), Numbers::of_genesis(0, 3)] {
        assert_eq!(last(other), Err(ProofError::FalseCertificate));
    }

    let steps = [founding(OWN, hostile), founding(hostile.shard(), own)].into();
    let holds = |line: &[Shard]| descend_along(line, &steps, &committee(OWN)).is_some();
    assert!(holds(&[OWN, hostile.shard(), own.shard()]));
    assert!(!holds(&[OWN, own.shard()]) && !holds(&[OWN, hostile.shard()]));
}

#[test]
fn a_line_that_founds_without_end_leaves_room_in_the_directory_for_the_others() {
    let founded = |parent, plan| charter(parent, plan, child_numbers(parent, plan));
    let (mut shard, hostile) = (start(Recorder::default()).unwrap(), founded(OTHER, 1));
    let fill = |state: &mut State, count: usize| {
        let numbers = (hostile.shard().0..).take(count).map(Shard);
        numbers.for_each(|one| state.entries.set(one, Entry::founded(hostile.clone())));
    };
    fill(&mut shard.state, MAX_ENTRIES / 3 + 1);
    let has_room = [hostile.shard(), OTHER].map(|it| shard.state.directory().has_room_below(it));
    assert_eq!(has_room, [false, true]);

    fill(&mut shard.state, MAX_ENTRIES / 2);
    let is_taken = [founded(OTHER, 2), founded(THIRD, 1)].map(|child| {
        deliver(&mut shard, parcel(child.parent, 0, encode(&Item::Founded(child.clone()))));
        shard.state.directory().has(child.shard())
    });
    assert_eq!(is_taken, [false, true]);
}

#[test]
fn an_offer_that_finds_the_outbox_full_is_answered_once_there_is_room() {
    let mut shard = start(Recorder::default()).unwrap();
    for _ in 0..OUTBOX_BATCHES {
        shard.state.tell(OTHER, Item::Call);
        shard.state.seal();
    }
    deliver(&mut shard, parcel(OTHER, 0, encode(&Item::Offer(1))));
    assert_eq!(shard.state.channels[&OTHER].total, OUTBOX_BATCHES);
    let mut acknowledgement = message(OTHER, 1);
    acknowledgement.leaf.received = 1;
    deliver(&mut shard, acknowledgement);
    let answer = encode(&Item::Answer { offer: 1, is_accepted: true });
    assert_eq!(*shard.state.batches[&(OTHER, OUTBOX_BATCHES)].batch, answer);
}

#[test]
fn a_parcel_or_a_message_beyond_its_limit_is_not_taken() {
    let mut large = parcel(OTHER, 0, vec![0; PARCEL_BYTES]);
    assert!(large.root().is_some());
    large.batches.push(vec![0].into());
    large.leaf.head = extend(large.leaf.head, Parcel::digest_of(&large.batches[1]));
    large.leaf.offered += 1;
    assert!(large.root().is_none());

    let mut shard = start(Recorder::default()).unwrap();
    let items = [MAX_MAIL_BYTES + 1, 1].map(|size| encode(&Item::Message(vec![0; size].into())));
    deliver(&mut shard, parcel(OTHER, 0, items.concat()));
    assert_eq!(shard.application.messages, [(OTHER, vec![0])]);
}

fn any_item() -> impl Strategy<Value = Vec<u8>> {
    let number = || prop_oneof![0..3u64, Just(u64::MAX)];
    let charter = |parent, plan| charter(parent, plan, child_numbers(OTHER, plan.clamp(1, 2)));
    let all = (0..14, (0..4u32).prop_map(Shard), number(), any::<bool>(), any::<Vec<u8>>());
    all.prop_map(move |(kind, shard, number, flag, bytes)| {
        encode(&match kind {
            0 => Item::Message(bytes.into()),
            1 => Item::Bounced(shard, bytes.into()),
            2 => Item::Call,
            3 => Item::Piece { bytes, is_last: flag },
            4 => Item::Named(Listed(committee(shard))),
            5 => Item::Planned(number as u32, flag.then(|| charter(shard, number as u32))),
            6 => Item::Founded(charter(shard, number as u32)),
            7 => Item::Succession(shard, bytes),
            8 => Item::Offer(number),
            9 => Item::Answer { offer: number, is_accepted: flag },
            10 => Item::Withdrawn,
            11 => Item::Closed { heir: shard, taken: number },
            12 => Item::Settled,
            _ => return bytes,
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn nothing_that_a_shard_seals_stops_the_receiver_or_escapes_its_records(
        blocks in prop::collection::vec(
            (prop::collection::vec(any_item(), 0..4), any::<[u8; 3]>(), 0..8u8),
            1..12,
        ),
    ) {
        let mut shard = start(Recorder::default()).unwrap();
        for (number, (items, claims, own)) in (0..).zip(blocks) {
            apply(&mut shard, 0, if own == 0 { b"close" } else { b"hello" });
            let mut parcel = parcel(OTHER, number, items.concat());
            let [received, refused, knows] = claims.map(|it| if it > 200 { u64::MAX } else { u64::from(it % 8) });
            parcel.leaf = Leaf { received, refused_from: Some(refused), knows: Epoch(knows), ..parcel.leaf };
            deliver(&mut shard, parcel);
            prop_assert_eq!(shard.state.channels[&OTHER].received, number + 1);
            shard.state.directory().resolve(OTHER);

            let restarted = start(shard.application.clone()).unwrap();
            prop_assert_eq!(restarted.last_applied(), shard.last_applied());
            prop_assert_eq!(&State::into_records(shard.state.clone()), &shard.application.stored.records);
        }
        let is_open = shard.state.own().stage.is_open();
        deliver(&mut shard, message(THIRD, 0));
        prop_assert_eq!(shard.application.messages.contains(&(THIRD, vec![0])), is_open);
    }
}
