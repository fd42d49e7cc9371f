use std::sync::Arc;

use crate::chain::{CommitProof, Lineage, Manifest, Proof, ProofError, Subject, TransactionProof};
use crate::crypto::Verifier;
use crate::primitives::{Digest, Epoch, Signature, Transaction, Transactions};
use crate::sim::{Forge, Signatures};
use crate::tests::fixture::{Fixture, ME, index, members};
use crate::types::{Batch, BatchRef, Block, BlockContent, BlockFormat, BlockRef, Position};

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

#[test]
fn a_manifest_is_certified_in_no_epoch_that_had_ended_by_its_block() {
    let mut f = Fixture::new(ME);
    let [a] = f.blocks();
    let manifest = f.manifest(&a, &[]);
    let is_consistent = |is_last: bool, certified_in| {
        let mut manifest = Manifest { epoch: Epoch(certified_in), ..Manifest::clone(&manifest) };
        let commit = Arc::make_mut(&mut manifest.contents.commit);
        commit.epoch = Epoch(1);
        Arc::make_mut(&mut commit.state).end = is_last.then(|| a.reference());
        manifest.contents.result.chain = commit.state.digest();
        manifest.certificate.header.result = manifest.contents.result;
        manifest.is_consistent()
    };
    assert_eq!([0, 1, 2].map(|epoch| is_consistent(false, epoch)), [false, true, true]);
    assert_eq!([0, 1, 2].map(|epoch| is_consistent(true, epoch)), [false, false, true]);
}

/// A block of batches from all authors, committed under real signatures.
struct Filled {
    f: Fixture,
    block: BlockContent,
    commit: Proof,
    batches: Vec<Arc<Batch>>,
}

impl Filled {
    /// Each batch has the given number of transactions of the given length, and all of them differ.
    fn new(format: BlockFormat, has_index: bool, shapes: &[(usize, usize)]) -> Self {
        let f = Fixture::new(ME);
        let batch = |(number, &(count, length)): (usize, &(usize, usize))| {
            let mut random = fastrand::Rng::with_seed(number as u64);
            let bytes: Vec<_> = (0..count * length).map(|_| random.u8(..)).collect();
            let items =
                bytes.chunks(length).map(|bytes| Transaction { kind: bytes[0] % 16, bytes });
            let mut transactions = Transactions::new(items).unwrap();
            transactions.lacks_index = !has_index;
            let position = Position { incarnation: 0, sequence: number as u64 };
            let reference =
                BatchRef::new(index(number * 4 / shapes.len()), position, &transactions);
            Arc::new(Batch::new(reference, transactions, Signature([0; 64])))
        };
        let batches: Vec<_> = shapes.iter().enumerate().map(batch).collect();
        let payload = batches.iter().map(|batch| batch.reference).collect();
        let block = BlockContent { format, payload, ..f.forge.child(&f.genesis()).unwrap() };
        let mut child = block.header();
        child.parent = child.block();
        let forge = Forge::new(f.committee().clone(), 0, Signatures::Real);
        let qc = forge.qc(child.block(), members(0..3));
        let subject = Subject::Commit(CommitProof { headers: vec![block.header(), child], qc });
        let commit =
            Lineage::new(f.committee().clone()).proof(Epoch(0), Epoch(0), subject).unwrap();
        Self { f, block, commit, batches }
    }

    fn batch(&self, reference: &BatchRef) -> &Arc<Batch> {
        &self.batches[reference.position.sequence as usize]
    }

    fn transactions(&self) -> Vec<Transaction<'_>> {
        self.block.batches_in_order().flat_map(|one| self.batch(one).transactions.iter()).collect()
    }

    fn prove(&self, place: usize) -> Option<Vec<u8>> {
        let read = |reference: &BatchRef| Ok::<_, ()>(self.batch(reference).clone());
        let proof = TransactionProof::new(self.commit.clone(), &self.block, place as u64, read);
        proof.unwrap().map(|proof| proof.to_bytes())
    }

    fn verify(&self, proof: &[u8]) -> Result<crate::ProvenTransaction, ProofError> {
        TransactionProof::from_bytes(proof)?.verify(self.f.committee())
    }

    /// Checks the proofs of `places`, and gives the length of the longest.
    fn check(&self, places: impl Iterator<Item = usize>) -> usize {
        let transactions = self.transactions();
        let check = |place| {
            let proof = self.prove(place).unwrap();
            let proven = self.verify(&proof).unwrap();
            assert_eq!((proven.place, proven.transaction()), (place as u64, transactions[place]));
            assert_eq!(proven.header, self.block.header());
            proof.len()
        };
        places.map(check).max().unwrap()
    }
}

/// A block of format 2 may hold batches that were sealed before an upgrade.
const FORMATS: [(BlockFormat, bool); 3] =
    [(BlockFormat::One, false), (BlockFormat::Two, false), (BlockFormat::Two, true)];

#[test]
fn every_transaction_is_proved_at_its_place_in_either_format() {
    for (format, has_index) in FORMATS {
        let filled = Filled::new(format, has_index, &[(1, 1), (9, 300), (2, 2500), (3, 1020)]);
        filled.check(0..15);
        assert_eq!([15, 1 << 32, usize::MAX].map(|place| filled.prove(place)), [None, None, None]);
    }
}

#[test]
fn a_proof_from_a_full_block_has_a_few_kilobytes() {
    for shapes in [vec![(16, 512); 1024], vec![(16_384, 32); 16]] {
        let filled = Filled::new(BlockFormat::Two, true, &shapes);
        let count = shapes.len() * shapes[0].0;
        let longest = filled.check((0..count).step_by(count / 7 + 1).chain([1, 28, count - 1]));
        assert!(longest < 6000, "{longest}");
    }
}

#[test]
fn changing_any_byte_makes_a_transaction_proof_fail() {
    for (format, has_index) in FORMATS {
        let filled = Filled::new(format, has_index, &[(12, 100), (12, 100)]);
        // Its neighbours lie in the same chunk.
        let proof = filled.prove(2).unwrap();
        assert!(filled.verify(&proof).is_ok());
        assert_eq!(Proof::from_bytes(&proof), Err(ProofError::OtherKind));
        assert!(filled.verify(&[&proof[..], &[0]].concat()).is_err());
        for place in 0..proof.len() {
            let mut changed = proof.clone();
            changed[place] ^= 1;
            assert!(filled.verify(&changed).is_err(), "byte {place}");
        }
    }
}

#[test]
fn the_paths_of_one_block_prove_nothing_of_another() {
    let shapes = [(3, 10), (3, 20), (3, 30), (3, 40)];
    let mut filled = Filled::new(BlockFormat::Two, true, &shapes);
    assert_eq!(filled.verify(&filled.commit.to_bytes()).err(), Some(ProofError::OtherKind));
    // The same batches in the other format, and then with one left out.
    filled.block.format = BlockFormat::One;
    assert_eq!(filled.verify(&filled.prove(0).unwrap()).err(), Some(ProofError::NotIncluded));
    filled.block.format = BlockFormat::Two;
    filled.block.payload.remove(0);
    assert_eq!(filled.verify(&filled.prove(0).unwrap()).err(), Some(ProofError::NotIncluded));
}
