use super::Subject;
use crate::api::{NodeError, Offence};
use crate::io::{Message, Stored};
use crate::primitives::Height;
use crate::tests::fixture::{FOLLOWER, ME, TIMEOUT, index, members};

#[test]
fn a_qc_goes_to_the_next_leader_and_a_tc_or_a_qc_without_its_block_to_everyone() {
    let mut s = Subject::new();
    let [a, _, c] = s.f.blocks();
    s.offer(&a).unwrap();
    for (highest, to, ask) in [
        (s.f.certify(&a), members([1]), false),
        (s.f.time_out(&s.f.certify(&a), 2), members(0..3), true),
        (s.f.certify(&c), members(0..3), false),
    ] {
        s.show(highest.clone());
        if to.len() == 1 {
            // The leader gets a moment to show that it has made the QC itself.
            assert_eq!(s.take().sent, []);
            s.set_time(TIMEOUT.div_ceil(64));
        }
        s.consensus.keep_in_step(&s.f.links, &mut s.io);
        assert_eq!(s.take().sent, [(to, Message::Certificates { highest, ask })]);
    }
}

#[test]
fn a_peer_that_asks_gets_the_certificates_only_if_its_own_are_lower() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    let highest = s.f.time_out(&s.f.certify(&a), 2);
    s.show(highest.clone());
    s.take();
    let lower_qc = s.f.time_out(&s.f.genesis(), 2);
    for (peer, theirs) in [(0, s.f.certify(&a)), (1, highest.clone()), (FOLLOWER, lower_qc)] {
        s.receive(peer, Message::Certificates { highest: theirs, ask: true }).unwrap();
    }
    let answer = Message::Certificates { highest, ask: false };
    assert_eq!(s.take().sent, [(members([0]), answer.clone()), (members([FOLLOWER]), answer)]);
}

#[test]
fn the_certificates_and_the_last_vote_are_sent_again_every_timeout_and_to_a_new_link() {
    let mut s = Subject::new();
    let [a] = s.f.blocks();
    s.offer(&a).unwrap();
    s.vote();
    s.sync();
    let again = [
        Message::Certificates { highest: s.f.genesis(), ask: true },
        Message::Vote(s.f.forge.vote(index(ME), a.reference())),
    ];
    for (now, count) in [(TIMEOUT - 1, 0), (TIMEOUT, 2), (TIMEOUT + 1, 0), (2 * TIMEOUT, 2)] {
        s.set_time(now);
        s.consensus.keep_in_step(&s.f.links, &mut s.io);
        assert_eq!(s.take().sent, again.clone().map(|one| (members(0..3), one))[..count]);
    }
    s.consensus.greet(s.f.key(1), &mut s.io);
    assert_eq!(s.take().sent, again.map(|one| (members([1]), one)));
}

#[test]
fn a_follower_may_not_vote_or_propose() {
    let mut s = Subject::new();
    let proposal = s.f.forge.proposal(s.f.forge.child(&s.f.genesis()).unwrap());
    let vote = s.f.forge.vote(index(0), proposal.block.reference());
    for message in [Message::Proposal(proposal), Message::Vote(vote), Message::YourVote(vote)] {
        assert_eq!(s.receive(FOLLOWER, message), Err(Offence::Malformed));
    }
}

#[test]
fn a_commit_is_written_after_the_certificates_that_decide_it() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>();
    s.offer_all(&blocks);
    s.take();
    assert_eq!(s.consensus.next_decided().unwrap().as_ref(), Some(&blocks[0]));
    let (committed, _) = s.consensus.commit(&mut s.io);
    assert_eq!(committed.commit, s.f.committed(&blocks[0]).commit);
    assert!(matches!(s.take().stored[..], [Stored::Certificates(_), Stored::Commit(_)]));
    assert_eq!(s.consensus.next_decided().unwrap(), None);
}

#[test]
fn two_decided_chains_stop_the_node() {
    let mut s = Subject::new();
    let blocks = s.f.blocks::<3>();
    s.offer_all(&blocks);
    let x = s.f.rival(&blocks[0]);
    let y = s.f.block(&s.f.certify(&x));
    let z = s.f.block(&s.f.certify(&y));
    s.consensus.on_blocks(&[x, y, z.clone()], &s.f.certify(&z).qc, &mut s.io).unwrap();
    assert!(matches!(s.consensus.next_decided(), Err(NodeError::Fork(Height(1)))));
}

#[test]
fn deciding_the_last_block_of_an_epoch_gives_the_proof_that_closes_it() {
    let mut s = Subject::new();
    let blocks = s.f.blocks_to_end();
    let child = s.f.block(&s.f.certify(&blocks[2]));
    s.offer_all(&blocks);
    s.offer(&child).unwrap();
    assert_eq!(s.consensus.proof_of_end(), None);
    s.show(s.f.certify(&child));
    let proof = s.consensus.proof_of_end().unwrap();
    assert_eq!(proof.verify_end(s.f.committee(), s.f.config.scheme).unwrap().size(), 5);
    s.consensus.close(&proof);
    assert_eq!((s.consensus.signer(), s.vote(), s.consensus.proof_of_end()), (None, vec![], None));
}
