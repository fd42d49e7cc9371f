//! Proof of double signing, from the second signature to the application.

use super::{DELAY, Ledger, Run, index, members, ms};
use crate::api::{Application, Applied, CommittedBlock, Context, Event};
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Epoch, Height, Timestamp, View, encode};
use crate::sim::{Hasher, Setup, Signatures, Simulation};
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
fn a_node_starts_without_evidence_that_it_cannot_read() {
    let (mut run, evidence) = caught(EvidenceKind::Votes);
    run.commit(8);
    run.crash(3);
    run.damage_record(3, crate::archive::Key::Evidence(Epoch(0), evidence.offender));
    assert_eq!(run.damaged(3), 1);
    run.start(3);
    run.commit(8);
}

#[test]
fn evidence_is_passed_on_so_that_the_next_leader_can_carry_it() {
    let mut run = Ledger::run(Setup::equal(4));
    run.corrupt(0, &[]);
    sign_twice(&mut run, EvidenceKind::Votes, 1);
    run.commit(3);
    // The second block is proposed before the first's votes arrive.
    assert_eq!((run.chain()[2].proposer, &run.chain()[2].evidence), (index(2), &reported(&run, 3)));
    assert_eq!(run.chain()[2].evidence.len(), 1);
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

/// Remembers the late evidence that it is given, with the epoch of each.
#[derive(Default)]
struct Court(Hasher, Vec<(Epoch, Evidence)>);

impl Application for Court {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        if let Some((committee, evidence)) = context.late_evidence() {
            assert!(evidence.verify(committee) && !evidence.verify(context.committee()));
            self.1.push((committee.epoch(), evidence.clone()));
        }
        self.0.apply(block, context)
    }
}

#[test]
fn evidence_that_misses_its_epoch_reaches_every_application_once_though_its_holder_has_left() {
    for (epoch, later_epochs) in [(0, 1), (1, 2)] {
        let setup = Setup { signatures: Signatures::Real, followers: 2, ..Setup::equal(4) };
        let mut run = Run::of(Simulation::with_application(setup, Court::default).unwrap());
        run.corrupt(0, &[]);
        (0..epoch).for_each(|_| run.hand_over(&[0, 1, 2, 3], |_| ()));
        run.commit(2);
        run.lose(|_, _, message| matches!(message, Message::Evidence(_)));
        run.name_committee(&[(1, 1), (2, 1), (4, 1), (5, 1)], |_| ());
        // No block of the epoch that is committed comes after this one.
        let last = run.until_proposed(|block| !block.commands.is_empty()).reference();
        for id in [last.id, Digest([1; 32])] {
            let vote = run.forge.vote(index(0), BlockRef { id, ..last });
            run.transmit(0, members([3]), &Message::Vote(vote));
        }
        run.commit(4);
        (1..later_epochs).for_each(|_| run.hand_over(&[5, 4, 2, 1], |_| ()));
        run.crash(3);
        run.start(3);
        run.heal();
        run.commit(6);
        (1..6).for_each(|host| run.crash(host));
        (1..6).for_each(|host| run.start(host));
        run.commit(12);
        for host in 1..6 {
            let [(of, evidence)] = &run.application(host).1[..] else { panic!("not once") };
            assert_eq!(
                (*of, evidence.offender, evidence.view()),
                (Epoch(epoch), index(0), last.view)
            );
            assert_eq!(run.count(host, |event| event.name() == "equivocation"), 1);
        }
        assert!(run.chain().iter().all(|block| block.evidence.is_empty()));
    }
}

#[test]
fn a_block_may_carry_one_true_proof_of_an_earlier_epoch() {
    let mut run = Run::loaded(Setup::equal(4));
    run.corrupt(0, &[]);
    let block = run.until_proposed(|_| true).reference();
    let signed =
        [1, 2].map(|id| run.forge.vote(index(0), BlockRef { id: Digest([id; 32]), ..block }));
    let late = Evidence::new(index(0), EvidenceKind::Votes, signed).with_epoch(Some(Epoch(0)));
    run.hand_over(&[0, 1, 2, 3], |_| ());
    let cases = [
        (vec![late.clone()], true),
        (vec![late.clone(), late.clone()], false),
        (vec![late.with_epoch(None)], false),
        (vec![late.with_epoch(Some(Epoch(1)))], false),
        (vec![Evidence { offender: index(1), ..late.clone() }], false),
        (vec![Evidence { offender: index(999), ..late.clone() }], false),
    ];
    for (evidence, is_valid) in cases {
        run.commit(1);
        let honest = run.until_proposed(|block| block.view.0 % 4 == 1);
        let proposal =
            run.forge.proposal(BlockContent { evidence, ..BlockContent::clone(&honest) });
        let (block, delay) = (proposal.block.reference(), ms(1));
        // It overtakes the honest one.
        run.link(0, 1).delay = delay;
        run.transmit(0, members([1]), &Message::Proposal(proposal));
        run.link(0, 1).delay = DELAY;
        run.commit(3);
        assert_eq!(run.sent.iter().any(|sent| sent.vote() == Some(block)), is_valid);
    }
}
