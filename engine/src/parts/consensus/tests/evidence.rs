use super::Subject;
use crate::api::{Event, Offence};
use crate::io::{Message, Stored};
use crate::tests::fixture::{FALSE_SIGNATURE, index, members};
use crate::types::{Evidence, EvidenceKind};

#[test]
fn two_votes_for_one_view_are_stored_logged_and_shown_to_everyone() {
    let mut s = Subject::new();
    let evidence = Box::new(s.f.double_vote(1, 1));
    evidence.signed.iter().for_each(|vote| s.receive(1, Message::Vote(*vote)).unwrap());
    let out = s.take();
    let waiting = evidence.with_epoch(Some(crate::Epoch(0)));
    assert!(matches!(&out.stored[..], [Stored::Evidence(stored)] if **stored == waiting));
    assert_eq!(out.events, [Event::Equivocation(evidence.clone())]);
    assert_eq!(out.sent, [(members(0..3), Message::Evidence(evidence))]);
}

#[test]
fn two_proposals_for_one_view_are_evidence_and_only_the_first_is_a_candidate() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    let rival = s.f.rival(&a);
    s.offer_all(&[a.clone(), a.clone(), rival]);
    let [Event::Equivocation(evidence)] = &s.take().events[..] else { panic!("one event") };
    assert_eq!((evidence.offender, evidence.kind), (index(0), EvidenceKind::Proposals));
    assert_eq!(s.consensus.candidates(), [a]);
}

#[test]
fn only_the_first_evidence_against_a_validator_is_kept_until_the_chain_has_it() {
    let mut s = Subject::new();
    let all = [(1, 1), (1, 2), (2, 1)].map(|(offender, view)| s.f.double_vote(offender, view));
    all.iter().for_each(|one| s.receive(0, Message::Evidence(Box::new(one.clone()))).unwrap());
    assert_eq!(s.take().stored.len(), 2);
    assert_eq!(s.consensus.evidence.lacking(members([2])), all[..1]);
}

#[test]
fn false_evidence_convicts_nobody() {
    let mut s = Subject::new();
    let (real, later) = (s.f.double_vote(1, 1), s.f.double_vote(1, 2));
    let mut forged = real.clone();
    forged.signed[1].signature = FALSE_SIGNATURE;
    for evidence in [
        forged,
        Evidence { signed: [real.signed[0]; 2], ..real },
        Evidence { signed: [real.signed[0], later.signed[1]], ..real },
        Evidence { kind: EvidenceKind::Proposals, ..real },
        Evidence { offender: index(2), ..real },
        Evidence { offender: index(999), ..real },
    ] {
        assert_eq!(s.receive(0, Message::Evidence(Box::new(evidence))), Err(Offence::Signature));
    }
    assert!(s.take().stored.is_empty());
}
