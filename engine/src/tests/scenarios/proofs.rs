//! Proofs of commits and of results, across epochs.

use super::{Run, members, ms};
use crate::chain::{CommitProof, Fact, Proof, ProofError, Subject};
use crate::committee::Committee;
use crate::primitives::{Epoch, Height};
use crate::sim::{Setup, Signatures};

/// Three epochs with a timeout in the first, and each one's committee.
fn three_epochs() -> (Run, Vec<Committee>) {
    let mut run =
        Run::loaded(Setup { signatures: Signatures::Real, followers: 1, ..Setup::equal(4) });
    run.load = Some(ms(100));
    run.crash(2);
    let mut committees = vec![run.committee().clone()];
    for hosts in [&[0, 4][..], &[0]] {
        run.commit(3);
        run.hand_over(hosts, |_| ());
        committees.push(run.committee().clone());
    }
    let first = Height(run.chain().len() as u64 + 1);
    while run.chain().last().unwrap().result.height < first {
        run.commit_on(&[0], 2);
    }
    (run, committees)
}

#[test]
fn every_committed_block_has_a_proof_for_every_earlier_committee() {
    let (run, committees) = three_epochs();
    let height = run.status_of(0).height;
    assert!(run.chain().iter().any(|block| !block.dummies.is_empty()));
    for block in &run.chain()[..height.0 as usize] {
        let proof = run.proof(0, block.height, Epoch(0), false).unwrap().unwrap();
        for trusted in &committees {
            match proof.verify(trusted) {
                Ok(proven) => {
                    assert!(
                        matches!(proven.fact, Fact::Committed(header) if header.block().id == block.id)
                    );
                    assert!(
                        proven.committee.epoch() == block.epoch && trusted.epoch() <= block.epoch
                    );
                }
                Err(error) => assert!(trusted.epoch() > block.epoch, "{error}"),
            }
        }
    }
    assert_eq!(run.proof(0, Height(height.0 + 9), Epoch(0), false).unwrap(), None);
    assert_eq!(run.proof(0, Height(0), Epoch(0), false).unwrap(), None);
}

#[test]
fn a_result_proof_gives_the_first_certified_result_from_its_height_on() {
    let (run, committees) = three_epochs();
    let chain = &run.chain()[..run.status_of(0).height.0 as usize];
    for height in (1..=chain.len() as u64).map(Height) {
        let proof = run.proof(0, height, Epoch(0), true).unwrap();
        let expected =
            chain.iter().map(|block| block.result).find(|result| result.height >= height);
        assert_eq!(
            proof.map(|proof| proof.verify(&committees[0]).unwrap().fact),
            // A certified block may never be committed, so it proves no handover.
            expected.map(|result| Fact::Certified(result.without_committee()))
        );
    }
}

#[test]
fn changing_any_byte_makes_a_proof_fail() {
    let (run, committees) = three_epochs();
    let height = run.chain().iter().find(|block| block.epoch == Epoch(2)).unwrap().height;
    for of_result in [false, true] {
        let bytes = run.proof(0, height, Epoch(1), of_result).unwrap().unwrap().to_bytes();
        // The later committee has no need of the first part, and must refuse it all the same.
        for trusted in &committees[1..] {
            let verifies = |bytes: &[u8]| {
                Proof::from_bytes(bytes).and_then(|proof| proof.verify(trusted)).is_ok()
            };
            assert!(verifies(&bytes));
            assert!(
                !verifies(&[&bytes[..], &[0]].concat()) && !verifies(&bytes[..bytes.len() - 1])
            );
            for place in 0..bytes.len() {
                let mut changed = bytes.clone();
                changed[place] ^= 1 << (place % 8);
                assert!(!verifies(&changed), "byte {place}");
            }
        }
    }
}

#[test]
fn certified_blocks_that_are_not_committed_have_no_proof() {
    let (mut run, committees) = three_epochs();
    let template = run.proof(0, Height(1), Epoch(0), false).unwrap().unwrap();
    run.forge.select(Epoch(0));
    let blocks: Vec<_> = run.sent.iter().filter_map(|sent| sent.proposal().cloned()).collect();
    let verify = |parent: crate::Header, child: crate::Header| {
        let qc = run.forge.qc(child.block(), members([0, 1, 3]));
        let subject = Subject::Commit(CommitProof { headers: vec![parent, child], qc });
        Proof { subject, ..template.clone() }.verify(&committees[0]).map(drop)
    };
    let header_of = |block| run.forge.block(&block).unwrap().header();

    let after_timeout = blocks.iter().find(|block| !block.is_direct()).unwrap().header();
    let parent = header_of(after_timeout.parent);
    assert_eq!(verify(parent.clone(), after_timeout.clone()), Err(ProofError::NotCommitted));
    let mut direct = after_timeout;
    direct.direct = true;
    assert_eq!(verify(parent, direct.clone()), Ok(()));

    let past_end = blocks.iter().find(|block| block.past_end).unwrap().header();
    direct.parent = past_end.block();
    assert_eq!(verify(past_end, direct), Err(ProofError::NotCommitted));
}

#[test]
fn an_invented_past_cannot_give_the_trusted_committee_other_addresses() {
    let (run, committees) = three_epochs();
    let mut moved = committees[1].spec().clone();
    moved.validators[0].address = "elsewhere.invalid:1".into();
    let trusted = Committee::new(moved).unwrap();
    let height = run.chain().iter().find(|block| block.epoch == Epoch(1)).unwrap().height;
    let proof = run.proof(0, height, Epoch(0), false).unwrap().unwrap();
    assert_eq!(proof.verify(&trusted).unwrap().committee.spec(), trusted.spec());
}
