use std::sync::Arc;

use crate::chain::{CommitProof, Manifest, ProofError};
use crate::crypto::Verifier;
use crate::primitives::Digest;
use crate::tests::fixture::{Fixture, ME, members};
use crate::types::{Block, BlockRef};

fn verify(f: &Fixture, proof: &CommitProof) -> Result<BlockRef, ProofError> {
    let mut verifier = Verifier::new(f.committee().clone(), f.config.scheme, None);
    proof.verify(&mut verifier).map(|header| header.block())
}

fn proof(f: &Fixture, blocks: &[&Arc<Block>], certified: &Block) -> CommitProof {
    let headers = blocks.iter().map(|block| block.header()).collect();
    CommitProof { headers, qc: f.certify(certified).qc }
}

#[test]
fn the_tree_proves_a_block_committed_once_a_direct_descendant_is_certified() {
    let mut f = Fixture::new(ME);
    let [a, b, c] = f.blocks_without(&[1]);
    f.extend(&[a.clone(), b]);
    assert_eq!(f.tree.proof_above(&a.reference()), None);
    f.extend(&[c]);
    let mut proof = f.tree.proof_above(&a.reference()).unwrap();
    proof.headers.insert(0, a.header());
    assert_eq!(verify(&f, &proof), Ok(a.reference()));
}

#[test]
fn headers_that_are_no_chain_to_a_certified_direct_block_prove_nothing() {
    let mut f = Fixture::new(ME);
    let [a, b, c, d] = &f.blocks_without(&[1]);
    for headers in [&[][..], &[c], &[a, c], &[c, b], &[c, d]] {
        assert_eq!(verify(&f, &proof(&f, headers, c)), Err(ProofError::NotCommitted));
    }
    assert_eq!(verify(&f, &proof(&f, &[a, b], b)), Err(ProofError::NotCommitted));
    let weak =
        CommitProof { qc: f.forge.qc(c.reference(), members(0..2)), ..proof(&f, &[b, c], c) };
    assert_eq!(verify(&f, &weak), Err(ProofError::FalseCertificate));
}

#[test]
fn a_manifest_must_hold_the_state_that_its_certified_result_names() {
    let mut f = Fixture::new(ME);
    let [a, b] = f.blocks();
    let manifest = f.manifest(&a, &[]);
    assert!(manifest.is_consistent());
    let mut other_root = Manifest::clone(&manifest);
    other_root.contents.result.root = Digest([1; 32]);
    let mut other_state = Manifest::clone(&manifest);
    other_state.contents.commit = f.committed(&b).commit;
    assert!(!other_root.is_consistent() && !other_state.is_consistent());
}
