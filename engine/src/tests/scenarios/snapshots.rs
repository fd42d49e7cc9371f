//! Joining from a snapshot, and pruning.

use std::io;

use super::run::brisk;
use super::{Run, ms};
use crate::api::{
    Application, Applied, CommittedBlock, Context, Event, Export, Lane, MAX_CHUNK_BYTES, NodeError,
    Snapshots, Store,
};
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Epoch, Height};
use crate::sim::{Hasher, Setup, Simulation, Tactic};

const CHUNKS: usize = 9;

/// A [`Hasher`] whose snapshots are padded to several chunks, no two alike.
#[derive(Default)]
pub(super) struct Bulky(Hasher);

fn padding() -> Vec<u8> {
    (0..CHUNKS as u8 - 1).map(|chunk| vec![chunk; MAX_CHUNK_BYTES]).collect::<Vec<_>>().concat()
}

impl Application for Bulky {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        self.0.apply(block, context)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Bulky {
    fn export(&mut self) -> Result<Export, BoxError> {
        let state = self.0.export()?;
        Ok(Box::new(|out| state(out).and_then(|()| Ok(out.write_all(&padding())?))))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        self.0.import(height, bytes)?;
        let mut rest = Vec::new();
        bytes.read_to_end(&mut rest)?;
        assert!(rest == padding());
        Ok(())
    }
}

/// Four validators that have pruned their first blocks, and a follower that has been down throughout.
pub(super) fn pruned() -> Run<Bulky> {
    bulky(60_000)
}

fn bulky(interval: u64) -> Run<Bulky> {
    let mut setup = Setup { followers: 1, ..Setup::equal(4) };
    setup.spec.timing.snapshot_interval = ms(interval);
    setup.options.retain = Some(ms(0));
    let mut run = Run::of(Simulation::with_application(brisk(setup), Bulky::default).unwrap());
    run.load = Some(ms(700));
    run.crash(4);
    run.until(|simulation| (0..4).all(|host| simulation.status(host).unwrap().oldest > Height(1)));
    run
}

fn chunk_senders(run: &Run<Bulky>) -> Vec<usize> {
    let chunks = run.sent.iter().filter(|sent| matches!(sent.message, Message::Chunk { .. }));
    chunks.map(|sent| sent.from).collect()
}

fn assert_joins(run: &mut Run<Bulky>) {
    run.commit(3);
    assert!(run.count(4, |event| matches!(event, Event::SnapshotRestored { .. })) >= 1);
    assert_eq!(run.standings(4).len(), 4);
    assert!(run.status_of(4).oldest > Height(1));
}

#[test]
fn a_new_node_takes_each_chunk_once_from_several_peers() {
    let mut run = pruned();
    run.start(4);
    assert_joins(&mut run);
    let senders = chunk_senders(&run);
    assert_eq!(senders.len(), CHUNKS);
    assert!((0..4).all(|host| senders.contains(&host)), "{senders:?}");
    let is_done = |event: &Event| {
        matches!(event, Event::SnapshotProgress { fetched: CHUNKS, chunks: CHUNKS, .. })
    };
    assert_eq!(run.count(4, is_done), 1);
    assert!(matches!(run.proof(4, Height(1), Epoch(0), false), Err(NodeError::Pruned { .. })));
}

#[test]
fn wrong_chunks_and_a_silent_peer_cost_only_retries() {
    let (mut retries, mut offences) = (0, 0);
    // Who is asked for what, and when the liar strikes, depends on the moment of the start.
    for start in 0..6 {
        let mut run = pruned();
        run.corrupt(0, &[Tactic::WrongAnswers]);
        run.lose(move |from, _, message| match message {
            Message::Chunk { .. } => from == 1,
            Message::Manifest(_) => from == 1 && start % 2 == 0,
            _ => false,
        });
        run.pass(ms(start * 700));
        run.start(4);
        assert_joins(&mut run);
        retries += chunk_senders(&run).len() - CHUNKS;
        offences += run.status_of(4).validators[0].bad_messages;
    }
    assert!(retries > 0 && offences > 0, "{retries} {offences}");
}

#[test]
fn an_interrupted_transfer_resumes() {
    let mut run = pruned();
    run.lose(|_, _, message| matches!(message, Message::Chunk { index: 5.., .. }));
    run.start(4);
    run.pass(ms(3000));
    run.crash(4);
    run.sent.clear();
    run.heal();
    run.start(4);
    assert_joins(&mut run);
    assert_eq!(chunk_senders(&run).len(), CHUNKS - 5);
}

#[test]
fn a_transfer_that_finds_no_room_waits_for_it_and_fetches_nothing_twice() {
    let mut run = pruned();
    run.store(4).set_room(Some(3));
    run.start(4);
    run.pass(ms(15_000));
    assert_eq!((run.store(4).chunks(), run.status_of(4).height), (3, Height(0)));
    run.store(4).set_room(None);
    assert_joins(&mut run);
    assert_eq!(chunk_senders(&run).len(), CHUNKS);
}

#[test]
fn a_start_removes_the_chunks_of_an_export_that_a_crash_cut_off() {
    let mut run = pruned();
    run.crash(0);
    let (held, height) = (run.store(0).chunks(), Height(run.chain().len() as u64));
    run.store(0).put_chunk(height, 0, b"the first of several").unwrap();
    run.start(0);
    run.commit(1);
    assert_eq!(run.store(0).chunks(), held);
}

#[test]
fn one_peers_snapshot_is_fetched_only_with_its_endorsement() {
    let mut run = pruned();
    run.lose(|from, to, message| {
        to == 4
            && matches!((from, message), (1.., Message::Offers(_)) | (_, Message::Holdings { .. }))
    });
    run.start(4);
    run.pass(ms(10_000));
    assert_eq!((chunk_senders(&run), run.status_of(4).height), (vec![], Height(0)));

    run.lose(|from, to, message| to == 4 && from > 0 && matches!(message, Message::Offers(_)));
    assert_joins(&mut run);
    assert_eq!(chunk_senders(&run), [0; CHUNKS]);
}

#[test]
fn a_transfer_that_outlasts_many_snapshots_ends_and_is_the_only_one() {
    let mut run = bulky(2000);
    run.options(4).snapshot_distance = 1;
    run.meddle(|from, _, message| match message {
        Message::Offers(_) if from > 0 => None,
        Message::Chunk { .. } => Some(ms(1800)),
        _ => Some(ms(0)),
    });
    run.start(4);
    assert_joins(&mut run);
    let base = run.status_of(4).oldest;
    let other = run.sent.iter().find(|sent| {
        matches!(sent.message, Message::GetChunk { snapshot, .. } if snapshot.height.next() != base)
    });
    assert!(other.is_none(), "{other:?} {:?}", run.events(4));
    assert!(run.status_of(1).oldest > base && run.status_of(0).oldest == base);
    run.until(|simulation| simulation.status(0).unwrap().oldest > base);
}

#[test]
fn a_snapshot_crosses_thin_links_once_and_in_about_its_least_time() {
    for (holders, bits) in [(4, 2_000_000), (1, 8_000_000), (4, 500_000)] {
        let mut run = pruned();
        run.lose(move |from, _, message| from >= holders && matches!(message, Message::Offers(_)));
        (0..4).for_each(|from| run.set_bandwidth(from, 4, Some(bits)));
        let (start, bytes) = (run.now(), padding().len() as f64);
        run.start(4);
        run.until(|simulation| simulation.status(4).unwrap().applied > Height(0));
        let least = bytes * 8.0 / (holders as u64 * bits) as f64;
        let sent = (0..4).flat_map(|from| Lane::ALL.map(|lane| run.bytes_sent(from, 4, lane)));
        let (sent, time) = (sent.sum::<u64>() as f64, (run.now() - start).as_secs_f64());
        assert!(sent < 1.1 * bytes && time < 1.15 * least, "{sent} bytes, {time} s for {least}");
    }
}

fn small(retain: Option<u64>) -> Run {
    seeded(0, retain)
}

fn seeded(seed: u64, retain: Option<u64>) -> Run {
    let mut setup = Setup { seed, followers: 1, ..Setup::equal(4) };
    setup.spec.timing.snapshot_interval = ms(2000);
    setup.options.retain = retain.map(ms);
    Run::loaded(setup)
}

#[test]
fn a_crash_at_any_write_of_a_join_leaves_a_node_that_joins() {
    for actions in 0..40 {
        let mut run = small(Some(0));
        run.crash(4);
        run.pass(ms(3500));
        run.start(4);
        run.until(|simulation| {
            matches!(simulation.events(4).last(), Some((_, Event::SnapshotProgress { .. })))
        });
        run.crash_after(4, actions);
        run.until(|simulation| !simulation.is_up(4));
        run.load = None;
        run.start(4);
        run.commit(2);
    }
}

#[test]
fn history_is_kept_unless_retain_is_set_and_then_for_that_long() {
    for retain in [None, Some(5000)] {
        let mut run = small(retain);
        run.pass(ms(12_000));
        let (oldest, chain) = (run.status_of(0).oldest, run.chain());
        let age = chain.last().unwrap().timestamp.0 - chain[oldest.0 as usize - 1].timestamp.0;
        assert!(
            retain.map_or(oldest == Height(1), |retain| (retain..retain + 2000).contains(&age)),
            "{age}"
        );
    }
}

#[test]
fn snapshot_distance_decides_between_blocks_and_a_snapshot() {
    for (distance, restores) in [(20, 1), (1000, 0)] {
        let mut run = small(None);
        run.crash(4);
        run.pass(ms(8000));
        // Blocks come slowly enough for the offers to be weighed first.
        run.meddle(|_, _, message| {
            Some(ms(if matches!(message, Message::Blocks { .. }) { 300 } else { 0 }))
        });
        run.options(4).snapshot_distance = distance;
        run.start(4);
        run.commit(2);
        assert_eq!(run.count(4, |event| matches!(event, Event::SnapshotRestored { .. })), restores);
    }
}

#[test]
fn a_crash_at_any_write_of_a_join_over_fetched_blocks_leaves_a_node_that_joins() {
    for seed in 0..30 {
        let mut run = seeded(seed, None);
        run.crash(4);
        run.pass(ms(3000));
        run.lose(|_, to, message| to == 4 && matches!(message, Message::Batches { .. }));
        run.start(4);
        run.until(|simulation| {
            matches!(
                simulation.events(4).last(),
                Some((_, Event::SnapshotProgress { fetched: 0, .. }))
            )
        });
        // The chunk is asked for, and the next writes are those of the install.
        run.pass(ms(49));
        run.crash_after(4, seed as usize % 5);
        run.until(|simulation| !simulation.is_up(4));

        run.heal();
        run.start(4);
        run.commit(2);
    }
}

#[test]
fn a_snapshot_does_not_wait_for_a_slow_application_to_apply_what_it_replaces() {
    let mut run = small(Some(0));
    run.machine(4).apply = ms(1000);
    run.commit(60);
    run.lose(|_, to, _| to == 4);
    run.pass(ms(6000));
    let applied = run.status_of(4).applied;
    run.heal();
    assert!(run.commit(1) < ms(5000));

    run.machine(4).apply = ms(0);
    run.until(|simulation| simulation.events(4).last().unwrap().1.name() == "snapshot_restored");
    run.commit(2);
    assert!(run.status_of(4).applied > applied);
    assert_eq!(run.application(4).last_applied().0, run.status_of(4).applied);
}
