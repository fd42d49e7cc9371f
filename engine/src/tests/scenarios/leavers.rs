//! E5: a validator that has left gets nothing of the new epoch, unless it is admitted as a follower.

use std::time::Duration;

use super::{Run, members};
use crate::api::Event;
use crate::io::{Message, Piece};
use crate::primitives::{Epoch, Height};
use crate::sim::Setup;

const LEAVER: usize = 4;

/// Five validators who list no peers, of whom the last has just been removed. Gives its last block.
fn after_a_removal(change: impl FnOnce(&mut Run)) -> (Run, Height) {
    let mut setup = Setup::equal(5);
    setup.spec.timing.snapshot_interval = Duration::from_secs(1);
    let mut run = Run::loaded(setup);
    for host in 0..5 {
        run.crash(host);
        run.options(host).peers.clear();
        run.start(host);
    }
    run.commit(5);
    change(&mut run);
    run.hand_over(&[0, 1, 2, 3], |_| ());
    let end = Height(run.chain().len() as u64);
    (run, end)
}

fn until_retired(run: &mut Run) {
    run.until(|simulation| simulation.events(LEAVER).iter().any(|(_, one)| *one == Event::Retired));
}

#[test]
fn a_leaver_retires_without_a_block_of_the_new_epoch_and_is_then_cut_off() {
    let (mut run, end) = after_a_removal(|_| ());
    until_retired(&mut run);
    run.pass(Duration::from_secs(25));
    let status = run.status_of(LEAVER);
    assert_eq!((status.height, status.committee.epoch()), (end, Epoch(1)));
    assert!(status.validators.iter().all(|member| !member.connected));
    assert_eq!(run.count(LEAVER, |event| matches!(event, Event::Stalled { .. })), 0);

    run.wipe(LEAVER);
    run.start(LEAVER);
    run.crash(0);
    run.start(0);
    run.pass(Duration::from_secs(15));
    assert_eq!(run.status_of(LEAVER).height, Height(0));
}

#[test]
fn while_it_is_still_linked_it_is_refused_whatever_it_asks_for() {
    let (mut run, end) = after_a_removal(|_| ());
    run.corrupt(LEAVER, &[]);
    run.commit_on(&[0], 50);
    let latest = |wanted: fn(&Message) -> Option<Message>| {
        run.sent.iter().rev().find_map(|sent| wanted(&sent.message)).unwrap()
    };
    let requests = [
        Message::Poll(1),
        Message::Entered,
        latest(|one| match one {
            Message::Proposal(one) => Some(Message::GetBlocks {
                request: 1,
                tip: one.block.certificates.qc.clone(),
                from: Height(1),
            }),
            _ => None,
        }),
        latest(|one| match one {
            Message::Batch(batch) => {
                Some(Message::GetBatches { request: 1, batches: vec![batch.reference] })
            }
            _ => None,
        }),
        latest(|one| {
            if let Message::Offers(all) = one {
                all.last().copied().map(Message::GetManifest)
            } else {
                None
            }
        }),
        latest(|one| match one {
            Message::Offers(all) => {
                all.last().map(|id| Message::GetChunk { snapshot: *id, index: 0 })
            }
            _ => None,
        }),
        Message::GetPiece(Piece::Block(end.next())),
    ];
    assert!(matches!(&requests[4], Message::GetManifest(id) if id.height > end));
    assert!(run.status_of(LEAVER).validators[0].connected);
    run.sent.clear();
    run.forge.select(Epoch(1));
    requests.iter().for_each(|request| run.transmit(LEAVER, members([0]), request));
    run.pass(Duration::from_secs(1));
    let mut answers = run.sent.iter().filter(|sent| sent.to == LEAVER);
    assert!(answers.all(|sent| matches!(
        sent.message,
        Message::HandedOver(_) | Message::Offers(_) | Message::Holdings { .. }
    )));
}

#[test]
fn a_leaver_that_was_down_for_the_change_still_learns_that_it_may_stop() {
    let (mut run, end) = after_a_removal(|run| run.crash(LEAVER));
    run.commit(20);
    run.start(LEAVER);
    until_retired(&mut run);
    assert_eq!(run.status_of(LEAVER).height, end);
}
