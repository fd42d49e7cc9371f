//! P14: what a leader sends ahead of its block.

use super::Subject;
use crate::api::Offence;
use crate::io::{Held, Message};
use crate::parts::common::{ChainInfo, Near};
use crate::primitives::View;
use crate::tests::fixture::{index, members, ms};
use crate::types::Batch;

#[test]
fn a_blocks_batches_are_carried_once_and_a_large_share_does_not_go_back_to_its_author() {
    let mut s = Subject::new();
    let [large, small] = [s.batch(0, 0, 4000), s.batch(1, 0, 10)];
    let both = vec![large.clone(), small.clone()];
    s.mempool.on_carried(index(0), both.clone()).unwrap();
    s.mempool.admit(|_| false, &mut s.io);
    let payload = vec![large.reference, small.reference];
    let block = s.f.block_with(&s.f.genesis(), |block| block.payload = payload);
    (0..2).for_each(|_| s.mempool.carry(&block, &mut s.io));
    assert_eq!(
        s.f.take(&mut s.io).sent,
        [(members([0]), Message::Carried(vec![small])), (members([1, 2]), Message::Carried(both))]
    );
}

#[test]
fn a_false_batch_spoils_only_what_its_own_carrier_has_brought() {
    let mut s = Subject::new();
    let true_one = s.batch(0, 0, 10);
    let mut forged = Batch::clone(&s.batch(1, 0, 11));
    forged.reference.author = index(0);
    s.mempool.on_carried(index(1), vec![forged.clone().into()]).unwrap();
    s.mempool.on_carried(index(2), vec![true_one.clone()]).unwrap();
    assert!(!s.mempool.holds(&true_one.reference));
    s.mempool.admit(|_| false, &mut s.io);
    assert!(s.mempool.holds(&true_one.reference) && !s.mempool.holds(&forged.reference));
}

#[test]
fn a_member_has_one_unchecked_message_at_a_time_and_it_is_refused_once() {
    let mut s = Subject::new();
    let mut forged = Batch::clone(&s.batch(1, 0, 10));
    forged.reference.author = index(0);
    let mut carry = || s.mempool.on_carried(index(1), vec![forged.clone().into()]);
    assert_eq!([carry(), carry(), carry()], [Ok(()), Err(Offence::Signature), Ok(())]);
    let verdicts = [(); 2].map(|()| s.mempool.settle_carried(index(1), false));
    assert_eq!(verdicts, [Err(Offence::Signature), Ok(())]);
}

#[test]
fn an_author_leaves_more_to_the_leader_only_while_commits_are_quick() {
    for (turn, is_carried) in [(5, true), (100, false)] {
        let mut s = Subject::new();
        let carried = s.batch(0, 0, 20_000);
        s.mempool.on_carried(index(0), vec![carried.clone()]).unwrap();
        s.mempool.admit(|_| false, &mut s.io);
        s.mempool.on_commit(&[carried.reference], &[], ms(turn));
        s.submit(30_000);
        let Subject { f, io, notary, mempool, .. } = &mut s;
        mempool.seal(|| f.config.others, (notary, &f.tree), (&f.links, true), io).unwrap();
        let Some(Held::Batch(own)) = f.take(io).held.pop() else { panic!("no batch") };
        mempool.on_own_batch(own);
        let near =
            Near { patience: ms(50), is_gathering: true, next_turn: Some((View(1), index(0))) };
        mempool.stream(ChainInfo { near: Some(near), ..f.chain() }, io);
        assert_eq!(matches!(f.take(io).sent[..], [(_, Message::Carried(_))]), is_carried);
    }
}
