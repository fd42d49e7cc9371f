//! Proof of double signing, from the second signature to the application.

use super::{DELAY, Ledger, Run, index, members};
use crate::api::Event;
use crate::io::Message;
use crate::primitives::{Digest, Timestamp, View, encode};
use crate::sim::{Setup, Signatures, Simulation};
use crate::types::{BlockContent, BlockRef, Evidence, EvidenceKind};

const KINDS: [EvidenceKind; 2] = [EvidenceKind::Proposals, EvidenceKind::Votes];

fn reported(run: &Run<Ledger>, host: usize) -> Vec<Evidence> {
    let evidence = run.events(host).iter().filter_map(|(_, event)| match event {
        Event::Equivocation(evidence) => Some(Evidence::clone(evidence)),
        _ => None,
    });
    evidence.collect()
}

/// Validator 0 signs a second block in `view`, one of its own, and shows it only to host 3.
fn sign_twice(run: &mut Run<Ledger>, kind: EvidenceKind, view: u64) {
    let first = run.until_proposed(|block| block.view == View(view));
    let second = match kind {
        EvidenceKind::Proposals => {
            let timestamp = Timestamp(first.timestamp.0 + 1);
            Message::Proposal(
                run.forge.proposal(BlockContent { timestamp, ..BlockContent::clone(&first) }),
            )
        }
        EvidenceKind::Votes => Message::Vote(
            run.forge.vote(index(0), BlockRef { id: Digest([1; 32]), ..first.reference() }),
        ),
    };
    run.transmit(0, members([3]), &second);
    run.pass(DELAY);
}

fn caught(kind: EvidenceKind) -> (Run<Ledger>, Evidence) {
    let mut run = Ledger::run(Setup { signatures: Signatures::Real, ..Setup::equal(4) });
    run.corrupt(0, &[]);
    // So only what host 3 remembers can reach the chain.
    run.lose(|_, _, message| matches!(message, Message::Evidence(_)));
    sign_twice(&mut run, kind, 1);
    let [evidence] = reported(&run, 3).try_into().unwrap();
    assert_eq!((evidence.offender, evidence.kind, evidence.view()), (index(0), kind, View(1)));
    (run, evidence)
}

#[test]
fn evidence_survives_a_restart_and_reaches_every_application_once() {
    for kind in KINDS {
        let (mut run, evidence) = caught(kind);
        run.crash(3);
        run.start(3);
        sign_twice(&mut run, kind, 5);
        run.commit(8);
        for host in 1..4 {
            let blocks = run.application(host).blocks.iter().map(|block| &block.summary);
            let given =
                blocks.flat_map(|block| block.evidence.iter().map(|one| (block.proposer, one)));
            assert_eq!(given.collect::<Vec<_>>(), [(index(3), &evidence)]);
            assert_eq!(reported(&run, host), std::slice::from_ref(&evidence));
        }
    }
}

#[test]
fn evidence_is_passed_on_so_that_the_next_leader_can_carry_it() {
    let mut run = Ledger::run(Setup::equal(4));
    run.corrupt(0, &[]);
    sign_twice(&mut run, EvidenceKind::Votes, 1);
    run.commit(3);
    assert_eq!((run.chain()[1].proposer, &run.chain()[1].evidence), (index(1), &reported(&run, 3)));
    assert_eq!(run.chain()[1].evidence.len(), 1);
}

#[test]
fn evidence_verifies_from_its_bytes_and_not_when_any_is_altered() {
    for kind in KINDS {
        let (run, evidence) = caught(kind);
        let verifies = |bytes: &[u8]| {
            borsh::from_slice::<Evidence>(bytes).is_ok_and(|read| read.verify(run.committee()))
        };
        let bytes = encode(&evidence);
        assert!(verifies(&bytes));
        for place in 0..bytes.len() {
            let mut altered = bytes.clone();
            altered[place] ^= 1;
            assert!(!verifies(&altered), "byte {place}");
        }

        let [first, _] = evidence.signed;
        assert!(!Evidence { signed: [first; 2], ..evidence.clone() }.verify(run.committee()));
        let other_committee = Simulation::new(Setup::equal(5)).unwrap();
        assert!(!evidence.verify(other_committee.committee()));
    }
}

#[test]
fn votes_in_two_different_views_prove_nothing() {
    let (run, evidence) = caught(EvidenceKind::Votes);
    let [first, second] = evidence.signed;
    let later = run.forge.vote(index(0), BlockRef { view: View(2), ..second.block });
    assert!(!Evidence { signed: [first, later], ..evidence }.verify(run.committee()));
}
