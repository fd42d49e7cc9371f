use std::sync::Arc;

use super::{Subject, committee};
use crate::api::{Offence, Options};
use crate::chain::CommitProof;
use crate::committee::{Committee, CommitteeSpec};
use crate::io::{Message, Stored};
use crate::parts::common::Fault;
use crate::primitives::Epoch;
use crate::tests::fixture::{FOLLOWER, ME, TIMEOUT, members, ms};

/// A newcomer with the file of epoch 1, which key 0 has left.
fn newcomer() -> (Subject, Committee) {
    let file = committee(1, &[1, 2, 3, 4]);
    (Subject::with(FOLLOWER, file.clone(), Options::default()), file)
}

fn hear_origin(s: &mut Subject, from: usize, spec: &CommitteeSpec) -> Option<Committee> {
    let genesis = s.membership.on_origin(s.f.key(from), spec.clone(), &mut s.io).unwrap()?;
    s.membership.begin_epoch(genesis.committee.clone(), &genesis.root, &mut s.io);
    Some(genesis.committee)
}

#[test]
fn one_true_proof_ends_a_trusted_epoch_and_is_stored_and_passed_on() {
    let mut s = Subject::new(ME);
    let (proof, _) = s.end(&committee(1, &[1, 2, 3, 4]));
    let short = CommitProof { headers: proof.headers[..1].to_vec(), ..(*proof).clone() };
    let outcome = s.hear_end(0, &Arc::new(short));
    assert!(matches!(outcome, Err(Fault::Peer(Offence::Certificate))) && s.membership.is_open());

    s.hear_end(0, &proof).unwrap();
    assert_eq!((s.membership.is_open(), s.membership.end()), (false, Some(&proof)));
    let out = s.take();
    assert!(matches!(out.stored[..], [Stored::End(_)]));
    assert_eq!(out.sent, [(members(0..3), Message::End(proof)), (members([0]), Message::GetEnd)]);
}

#[test]
fn a_peer_in_another_epoch_is_asked_or_told_once_in_a_tick() {
    let mut s = Subject::new(ME);
    let peer = s.f.key(1);
    s.tick_at(0);
    (0..2).for_each(|_| s.membership.note_epoch(peer, Epoch(1), &mut s.io));
    assert_eq!(s.take().sent, [(members([1]), Message::GetEnd)]);

    s.hand_over(&committee(1, &[0, 1, 2, 3]));
    for tick in 1..3 {
        (0..2).for_each(|_| s.membership.help_into_next_epoch(peer, Epoch(0), &mut s.io));
        assert_eq!(s.take().queries.len(), 1);
        s.tick_at(tick * TIMEOUT);
    }
}

#[test]
fn the_past_is_taken_only_from_over_a_third_of_the_trusted_committee() {
    let (mut s, file) = newcomer();
    let first = s.f.committee().clone();
    assert_eq!([1, 1].map(|from| hear_origin(&mut s, from, first.spec())), [None, None]);
    assert_eq!(hear_origin(&mut s, 2, first.spec()), Some(first));

    let (forged, _) = s.end(&committee(1, &[0]));
    let (proof, _) = s.end(&file);
    for (from, told) in [(0, &forged), (3, &forged), (0, &proof), (1, &proof)] {
        s.hear_end(from, told).unwrap();
        assert!(!s.membership.is_in(Epoch(0)) && s.membership.end().is_none());
    }
    s.hear_end(2, &proof).unwrap();
    assert!(s.membership.lineage().is_whole() && s.membership.end() == Some(&proof));
}

#[test]
fn peers_that_agree_only_on_the_first_id_give_nothing_else() {
    let (mut s, file) = newcomer();
    let first = s.f.committee().clone();
    let mut lie = first.spec().clone();
    lie.timing.view_timeout = ms(9000);
    lie.validators.iter_mut().for_each(|one| one.address.insert_str(0, "elsewhere."));
    hear_origin(&mut s, 1, first.spec());
    let taken = hear_origin(&mut s, 2, &lie).unwrap();
    assert_eq!((taken.id(), taken.spec().timing), (first.id(), file.spec().timing));
    assert_eq!(taken.spec().validators[1..], first.spec().validators[1..]);
    assert!(!taken.spec().validators[0].address.contains("elsewhere"));
}

#[test]
fn a_vouched_past_that_leads_to_another_committee_stops_the_node() {
    let (mut s, _) = newcomer();
    let first = s.f.committee().spec().clone();
    (1..3).for_each(|from| _ = hear_origin(&mut s, from, &first));
    let (proof, _) = s.end(&committee(1, &[1, 2, 3]));
    s.hear_end(1, &proof).unwrap();
    assert!(matches!(s.hear_end(2, &proof), Err(Fault::Fatal(_))));
}

#[test]
fn a_node_that_lacks_the_past_asks_for_it_at_every_tick() {
    let (mut s, _) = newcomer();
    s.tick_at(0);
    s.tick_at(TIMEOUT);
    let asked = [Message::GetOrigin, Message::GetEnd].map(|one| (members(1..4), one));
    assert_eq!(s.take().sent, asked);
}

#[test]
fn an_end_that_its_own_certificates_decide_is_stored_ahead_of_the_commit() {
    let mut s = Subject::new(ME);
    let (proof, _) = s.end(&committee(1, &[1, 2, 3, 4]));
    // Any message that claims to be an end does this, a false one too.
    s.membership.defer_ends();
    s.membership.on_own_end((*proof).clone(), &mut s.io).unwrap();
    assert!(matches!(s.take().stored[..], [Stored::End(_)]));
}
