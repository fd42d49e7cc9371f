//! Proposals, votes and certificates that must not count.

use std::sync::Arc;

use super::{Stage, index, members};
use crate::api::Offence;
use crate::chain::InvalidBlock;
use crate::committee::CommitteeSpec;
use crate::io::Message;
use crate::primitives::{Digest, Height, View};
use crate::sim::{Forge, Setup};
use crate::types::{BlockContent, BlockRef, Certificates, Qc, Tc};

/// After two blocks and a TC for view 3, what `spoil` makes of the certificates moves the subject
/// in no kind of message. Unspoilt, they do.
#[track_caller]
fn assert_refused(spoil: impl Fn(&Stage, &mut Qc, &mut Tc)) {
    let mut stage = Stage::new();
    stage.extend(2);
    stage.time_out(3);
    let (mut qc, mut tc) = (Qc::clone(&stage.tip.qc), Tc::clone(stage.tip.tc.as_ref().unwrap()));
    spoil(&stage, &mut qc, &mut tc);
    let spoilt = Certificates { qc: Arc::new(qc), tc: Some(Arc::new(tc)) };

    stage.show(spoilt.clone());
    let newview = stage.forge.newview(index(1), View(4), spoilt.clone());
    stage.say(1, newview);
    assert_eq!(stage.offences(), [Offence::Certificate; 2]);
    let block = BlockContent { certificates: spoilt, ..stage.next_block() };
    stage.refuses(block, InvalidBlock::Entry);
    assert_eq!(stage.view(), 2);

    stage.show(stage.tip.clone());
    assert_eq!(stage.view(), 4);
}

#[test]
fn a_proposal_that_leaps_over_a_live_leader_gets_no_vote() {
    for follows_timeout in [false, true] {
        let mut stage = Stage::new();
        stage.extend(2);
        if follows_timeout {
            stage.time_out(3);
        }
        let honest = stage.next_block();
        for leap in [1, 2, 13] {
            let view = View(honest.view.0 + leap);
            stage.refuses(BlockContent { view, ..honest.clone() }, InvalidBlock::View);
        }
        stage.accepts(honest);
    }
}

#[test]
fn a_proposal_that_its_leader_did_not_sign_gets_no_vote() {
    let mut stage = Stage::new();
    let block = stage.next_block();
    let mut proposal = stage.forge.proposal(block.clone());
    let reference = proposal.block.reference();
    for signer in [1, 0] {
        // Not even the leader's own vote stands for its signature as proposer.
        proposal.signature = stage.forge.vote(index(signer), reference).signature;
        stage.say(signer, Message::Proposal(proposal.clone()));
    }
    assert!(!stage.has_voted_for(reference));
    assert_eq!(stage.offences(), [Offence::Signature; 2]);
    stage.accepts(block);
}

#[test]
fn a_fresh_qc_does_not_vouch_for_an_older_parent() {
    let older = |stage: &Stage, qc: &Qc| stage.forge.block(&qc.block).unwrap().parent();
    assert_refused(|stage, qc, _| qc.block.id = older(stage, qc).id);
    assert_refused(|stage, qc, _| qc.block = BlockRef { view: qc.view(), ..older(stage, qc) });
    assert_refused(|stage, qc, _| qc.block.height = older(stage, qc).height);
}

#[test]
fn a_tc_does_not_count_with_a_qc_lower_than_it_names() {
    assert_refused(|stage, qc, tc| {
        *qc = Qc::clone(&stage.forge.block(&qc.block).unwrap().certificates.qc);
        // A single signer's higher QC is enough.
        *tc = Tc::clone(&stage.forge.tc(View(3), View(1), Stage::quorum()));
        tc.newviews[6] = stage.forge.signed_newview(index(6), View(3), View(2));
    });
}

#[test]
fn a_tc_that_is_not_above_the_justify_gets_no_vote() {
    let mut stage = Stage::new();
    stage.extend(2);
    stage.time_out(2);
    stage.refuses(stage.next_block(), InvalidBlock::Entry);
}

#[test]
fn a_certified_child_that_follows_a_timeout_does_not_commit_its_parent() {
    let mut stage = Stage::new();
    stage.extend(1);
    for view in [2, 4] {
        stage.time_out(view);
        stage.extend(1);
        stage.show(stage.tip.clone());
        assert_eq!((stage.view(), stage.status_of(9).height), (view + 2, Height(0)));
    }
    stage.extend(1);
    stage.show(stage.tip.clone());
    assert_eq!(stage.status_of(9).height, Height(3));
}

#[test]
fn a_signer_does_not_count_twice_in_a_certificate() {
    // In the place of another member, of nobody, and of a stranger.
    for signers in [members(0..7), members(0..6), members((0..6).chain([10]))] {
        assert_refused(|_, qc, _| (qc.signers, qc.signatures[6]) = (signers, qc.signatures[0]));
        assert_refused(|_, _, tc| (tc.signers, tc.newviews[6]) = (signers, tc.newviews[0]));
    }
}

#[test]
fn repeated_and_relayed_votes_and_newviews_make_no_quorum() {
    for is_vote in [true, false] {
        let mut stage = Stage::with(9, |setup| setup.spec.timing.view_timeout *= 5);
        // The subject adds its own vote or NEWVIEW, so six more make a quorum.
        let block = stage.propose(stage.next_block());
        let signed_by = |stage: &Stage, signer| match is_vote {
            true => Message::Vote(stage.forge.vote(index(signer), block)),
            false => stage.forge.newview(index(signer), View(1), stage.forge.genesis()),
        };
        for (link, signer) in (0..5).chain(0..5).map(|one| (one, one)).chain([(5, 0), (6, 0)]) {
            stage.say(link, signed_by(&stage, signer));
        }
        assert_eq!(stage.view(), 1);
        stage.say(5, signed_by(&stage, 5));
        assert_eq!(stage.view(), 2);
    }
}

#[test]
fn what_was_signed_for_another_epoch_shard_or_network_does_not_count() {
    let changes: [fn(&mut CommitteeSpec); 3] =
        [|spec| spec.epoch.0 += 1, |spec| spec.shard.0 += 1, |spec| spec.network.push('2')];
    for change in changes {
        let mut setup = Setup::equal(10);
        change(&mut setup.spec);
        let abroad = Forge::new(crate::Committee::new(setup.spec).unwrap(), 0, setup.signatures);
        assert_refused(|_, qc, _| *qc = Qc::clone(&abroad.qc(qc.block, qc.signers)));
        assert_refused(|_, qc, tc| *tc = Tc::clone(&abroad.tc(tc.view, qc.view(), tc.signers)));

        let mut stage = Stage::new();
        assert_eq!(abroad.committee.spec().validators, stage.committee().spec().validators);
        let block = stage.propose(stage.next_block());
        for puppet in 0..9 {
            stage.say(puppet, Message::Vote(abroad.vote(index(puppet), block)));
            stage.say(puppet, abroad.newview(index(puppet), View(1), stage.forge.genesis()));
        }
        assert_eq!(stage.view(), 1);
        assert!(stage.offences().len() >= 9);
    }
}

#[test]
fn a_tc_with_any_bad_signature_does_not_move_the_view() {
    for place in 0..7 {
        assert_refused(|_, _, tc| tc.newviews[place].signature.0[0] ^= 1);
    }
    assert_refused(|_, _, tc| tc.newviews[3].view = View(4));
    assert_refused(|_, _, tc| tc.newviews[3].qc_view = View(1));
    assert_refused(|stage, _, tc| {
        tc.newviews[3] = stage.forge.signed_newview(index(3), View(2), View(1))
    });
    assert_refused(|stage, qc, tc| {
        *tc = Tc::clone(&stage.forge.tc(tc.view, qc.view(), members(0..6)))
    });
    assert_refused(|_, _, tc| (tc.signers, tc.newviews) = Default::default());
}

#[test]
fn votes_that_come_before_their_block_and_after_an_invented_one_make_the_right_qc() {
    let mut stage = Stage::new();
    let content = stage.next_block();
    let block = stage.forge.proposal(content.clone()).block.reference();
    let invented = BlockRef { id: Digest([1; 32]), ..block };
    for puppet in 0..9 {
        let vote = stage.forge.vote(index(puppet), if puppet < 2 { invented } else { block });
        assert_eq!(stage.view(), 1);
        stage.say(puppet, Message::Vote(vote));
    }
    assert_eq!(stage.view(), 2);
    let passed_on = stage.heard().filter_map(|sent| match &sent.message {
        Message::Certificates { highest, .. } => Some((highest.qc.block, highest.qc.signers)),
        _ => None,
    });
    assert_eq!(passed_on.last(), Some((block, members(2..9))));

    stage.accepts(content);
    stage.extend(2);
    assert_eq!(stage.chain()[0].id, block.id);
    assert_eq!(stage.timeouts(9), []);
}
