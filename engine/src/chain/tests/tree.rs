use crate::chain::InvalidBlock;
use crate::primitives::{Digest, Height};
use crate::tests::fixture::{Fixture, ME};
use crate::types::BlockRef;

fn decided(f: &Fixture) -> Vec<BlockRef> {
    f.tree.decided().map(|node| node.block.reference()).collect()
}

#[test]
fn a_qc_for_a_direct_child_decides_the_parent_and_not_the_child() {
    let mut f = Fixture::new(ME);
    let [a, b] = f.blocks();
    f.extend(std::slice::from_ref(&a));
    assert_eq!(decided(&f), []);
    f.extend(&[b]);
    assert_eq!(decided(&f), [a.reference()]);
}

#[test]
fn a_block_after_a_timeout_decides_nothing_until_its_direct_child_decides_both() {
    let mut f = Fixture::new(ME);
    let [a, b, c] = f.blocks_without(&[1]);
    f.extend(&[a.clone(), b.clone()]);
    assert_eq!(decided(&f), []);
    f.extend(&[c]);
    assert_eq!(decided(&f), [a.reference(), b.reference()]);
}

#[test]
fn an_invalid_block_stays_out_and_its_justify_decides_nothing() {
    let mut f = Fixture::new(ME);
    let [a, b, c] = f.blocks();
    for block in [a, b] {
        f.tree.insert(&f.config.committee, block, None).unwrap();
    }
    let bad = f.block_with(&c.certificates, |block| block.standings = Digest([1; 32]));
    let verdict = f.tree.insert(&f.config.committee, bad.clone(), None);
    assert_eq!(verdict, Err(InvalidBlock::Standings));
    assert!(f.tree.node(&bad.reference()).is_none() && decided(&f).is_empty());
}

#[test]
fn a_commit_drops_its_rivals_and_their_descendants() {
    let mut f = Fixture::new(ME);
    let [a, b] = f.blocks();
    let rival = f.rival(&a);
    let heir = f.block(&f.time_out(&f.certify(&rival), 2));
    f.extend(&[rival.clone(), heir.clone(), a.clone(), b.clone()]);
    let (root, dropped) = f.tree.advance_root().unwrap();
    assert_eq!((&root.block, f.tree.root().block), (&a, a.reference()));
    assert_eq!(dropped.into_iter().map(|node| node.block).collect::<Vec<_>>(), [rival, heir]);
    assert_eq!(f.tree.nodes().map(|node| &node.block).collect::<Vec<_>>(), [&b]);
    assert!(f.tree.advance_root().is_none());
}

#[test]
fn certificates_that_decide_two_chains_are_a_fork_and_replace_nothing() {
    let mut f = Fixture::new(ME);
    let [a, b] = f.blocks();
    f.extend(&[a.clone(), b]);
    let x = f.rival(&a);
    let y = f.block(&f.certify(&x));
    let z = f.block(&f.certify(&y));
    f.extend(&[x, y, z]);
    assert_eq!((f.tree.fork(), decided(&f)), (Some(Height(1)), vec![a.reference()]));
}

#[test]
fn a_snapshot_of_another_chain_than_the_decided_one_is_a_fork() {
    let mut f = Fixture::new(ME);
    let blocks: [_; 3] = f.blocks();
    f.extend(&blocks);
    let rival = f.rival(&blocks[0]);
    f.tree.set_root(f.state(&rival).clone().into());
    assert_eq!((f.tree.fork(), decided(&f)), (Some(Height(1)), vec![]));
}
