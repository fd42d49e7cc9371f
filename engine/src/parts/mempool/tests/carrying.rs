//! P14: what a leader sends ahead of its block.

use super::Subject;
use crate::io::Message;
use crate::tests::fixture::members;

#[test]
fn a_blocks_batches_are_carried_once_and_a_large_share_does_not_go_back_to_its_author() {
    let mut s = Subject::new();
    let [large, small] = [s.batch(0, 0, 4000), s.batch(1, 0, 10)];
    let both = vec![large.clone(), small.clone()];
    s.mempool.on_carried(both.clone()).unwrap();
    let payload = vec![large.reference, small.reference];
    let block = s.f.block_with(&s.f.genesis(), |block| block.payload = payload);
    (0..2).for_each(|_| s.mempool.carry(&block, &mut s.io));
    assert_eq!(
        s.f.take(&mut s.io).sent,
        [(members([0]), Message::Carried(vec![small])), (members([1, 2]), Message::Carried(both))]
    );
}
