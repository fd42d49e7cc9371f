//! The store against a few maps.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;

const VALUES: &[&[u8]] = &[b"", b"x", b"y", &[7; 5000]];

#[derive(Clone, Debug)]
enum Step {
    Run(Operation<'static>),
    Opaque(Operation<'static>),
    Junk(u8, Vec<u8>),
}

impl Step {
    fn raw(&self) -> Raw {
        match self.clone() {
            Self::Run(operation) => raw(operation),
            Self::Opaque(operation) => (0, raw(operation).1),
            Self::Junk(kind, bytes) => (kind, bytes),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Model {
    entries: BTreeMap<Vec<u8>, &'static [u8]>,
    requests: BTreeMap<Vec<u8>, (Operation<'static>, Reply, u64)>,
    counters: Counters,
}

impl Model {
    fn apply(&mut self, height: Height, now: u64, steps: &[Step]) -> Vec<Option<Reply>> {
        let replies = steps.iter().map(|step| self.step(height, now, step)).collect();
        self.requests.retain(|_, (.., made)| now < *made + LIFETIME);
        replies
    }

    fn step(&mut self, height: Height, now: u64, step: &Step) -> Option<Reply> {
        *match step {
            Step::Run(_) => &mut self.counters.operations,
            Step::Opaque(_) => &mut self.counters.opaque,
            Step::Junk(..) => &mut self.counters.malformed,
        } += 1;
        let Step::Run(operation) = step else { return None };
        let reply = |outcome, value: &'static [u8]| Reply { height, outcome, value: value.into() };
        let (write, value) = match operation {
            Operation::Get(key) => {
                return Some(match self.entries.get(key) {
                    Some(value) => reply(Outcome::Found(hash(value)), value),
                    None => reply(Outcome::NotFound, b""),
                });
            }
            Operation::Put(write, value) => (write, Some(*value)),
            Operation::Delete(write) => (write, None),
        };
        match write.request_id.as_ref().and_then(|id| self.requests.get(id)) {
            Some((first, answer, _)) if first == operation => return Some(answer.clone()),
            Some(_) => return Some(reply(Outcome::RequestIdReused, b"")),
            None => {}
        }
        let outcome = match (write.condition, self.entries.get(&write.key), value) {
            (Condition::Absent, Some(_), _)
            | (Condition::Present | Condition::Matches(_), None, _) => Outcome::ConditionFailed,
            (Condition::Matches(tag), Some(old), _) if tag != hash(old) => Outcome::ConditionFailed,
            (.., Some(value)) => {
                self.entries.insert(write.key.clone(), value);
                Outcome::Stored(hash(value))
            }
            (.., None) => {
                self.entries.remove(&write.key);
                Outcome::Deleted
            }
        };
        if let Some(id) = &write.request_id {
            self.requests.insert(id.clone(), (operation.clone(), reply(outcome, b""), now));
        }
        Some(reply(outcome, b""))
    }
}

/// Keys and ids share their few names, so that they meet often.
fn name() -> impl Strategy<Value = Vec<u8>> {
    select(&["a", "b", "ab"][..]).prop_map(Into::into)
}

fn operation(with_ids: f64) -> impl Strategy<Value = Operation<'static>> {
    let condition = prop_oneof![
        6 => Just(Condition::Always),
        1 => Just(Condition::Absent),
        1 => Just(Condition::Present),
        2 => select(VALUES).prop_map(|value| Condition::Matches(hash(value))),
    ];
    (0..4, name(), condition, prop::bool::weighted(with_ids), name(), select(VALUES)).prop_map(
        |(verb, key, condition, has_id, id, value)| {
            let write = Write { key, condition, request_id: has_id.then_some(id) };
            match verb {
                0 => Operation::Get(write.key),
                1 => Operation::Delete(write),
                _ => Operation::Put(write, value),
            }
        },
    )
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => operation(0.5).prop_map(Step::Run),
        1 => operation(0.5).prop_map(Step::Opaque),
        1 => (2..16u8, operation(0.5)).prop_map(|(kind, one)| Step::Junk(kind, raw(one).1)),
        1 => vec(any::<u8>(), 0..6).prop_map(|bytes| Step::Junk(1, bytes)),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn it_follows_the_model_through_stops_and_crashes(
        blocks in vec((vec(step(), 0..8), select(&[0, 1, LIFETIME / 2][..]), 0..10), 1..20),
    ) {
        let dir = tempfile::tempdir().unwrap();
        let mut subject = KvStore::open(dir.path()).unwrap();
        // Another validator, which never stops and has no clients.
        let mut peer = store();
        let mut model = Model::default();
        let mut states = Vec::new();
        let (mut journal, mut now, mut flushed) = (Vec::new(), 0, 0);
        for (steps, pause, event) in blocks {
            now += pause;
            let block: Vec<_> = steps.iter().map(Step::raw).collect();
            let expected = model.apply(Height(journal.len() as u64 + 1), now, &steps);
            prop_assert_eq!(apply_as(&mut subject, true, now, &block), expected);
            prop_assert!(apply_as(&mut peer, false, now, &block).iter().all(Option::is_none));
            journal.push((now, block));

            if event == 0 {
                subject.flush().unwrap();
                flushed = journal.len();
            }
            if event <= 1 {
                drop(subject);
                subject = KvStore::open(dir.path()).unwrap();
                prop_assert_eq!(subject.last_applied().0, Height(flushed as u64));
                for (now, block) in &journal[flushed..] {
                    apply(&mut subject, *now, block);
                }
            }
            prop_assert_eq!(subject.last_applied(), peer.last_applied());
            prop_assert_eq!(subject.counters(), model.counters);
            for (earlier, earlier_root) in &states {
                prop_assert_eq!(*earlier == model, *earlier_root == root(&subject));
            }
            states.push((model.clone(), root(&subject)));
        }
    }

    #[test]
    fn roots_are_equal_exactly_when_contents_are(
        histories in vec((vec(operation(0.1), 6), 1..4usize), 12),
    ) {
        let mut ends: Vec<(Model, Digest)> = Vec::new();
        for (operations, per_block) in histories {
            let (mut subject, mut model) = (store(), Model::default());
            let steps: Vec<_> = operations.into_iter().map(Step::Run).collect();
            for steps in steps.chunks(per_block) {
                apply(&mut subject, 0, &steps.iter().map(Step::raw).collect::<Vec<_>>());
                model.apply(subject.last_applied().0, 0, steps);
            }
            for (other, other_root) in &ends {
                prop_assert_eq!(*other == model, *other_root == root(&subject));
            }
            ends.push((model, root(&subject)));
        }
    }

    #[test]
    fn a_damaged_operation_is_ignored_or_is_another_operation(
        damaged in vec((operation(0.5), any::<prop::sample::Index>(), any::<u8>(), 0..60usize), 50),
    ) {
        let mut subject = store();
        for (operation, place, byte, length) in damaged {
            let (kind, mut bytes) = raw(operation);
            bytes.truncate(length + 1);
            *place.get_mut(&mut bytes) = byte;
            let decoded = Operation::decode(Transaction { kind, bytes: &bytes }).map(raw);
            let block = [(kind, bytes)];
            prop_assert_eq!(apply(&mut subject, 0, &block).len(), decoded.iter().len());
            prop_assert!(decoded.is_none_or(|again| again == block[0] || in_format_1(again) == block[0]));
        }
    }
}
