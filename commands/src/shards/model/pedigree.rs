//! Trust from one committee to the next, and from a parent to its child.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::merkle::Path;
use super::numbers::Numbers;
use super::parcel::{Leaf, Seal, Verified};
use super::{FORMAT, pack, unpack};
use crate::{
    Command, Committee, CommitteeSpec, Digest, Epoch, Fact, Proof, ProofError, Proven,
    ProvenTransaction, Shard, TransactionProof,
};

/// The committee that follows `trusted`, if `proof` is of the block that ended its epoch.
pub fn successor(trusted: &Committee, proof: &[u8]) -> Result<Committee, ProofError> {
    let proof = Proof::from_bytes(proof)?;
    // It is kept for good and passed on, so nobody may pad it with a past.
    if proof.first_epoch() < trusted.epoch() {
        return Err(ProofError::Malformed);
    }
    let Fact::Committed(header) = proof.verify(trusted)?.fact else {
        return Err(ProofError::NoSuccessor);
    };
    let Some(Command::EndEpoch(next)) = header.commands.last() else {
        return Err(ProofError::NoSuccessor);
    };
    trusted.successor(CommitteeSpec::clone(next)).map_err(|_| ProofError::NoSuccessor)
}

/// The root that the engine certifies.
pub fn joint_root(application: Digest, layer: Digest) -> Digest {
    Digest::of("rota shards root", &(application, layer))
}

/// How one committee vouches for another.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Step {
    Succession(Vec<u8>) = 0,
    Founding(Box<(CommitteeSpec, Leaf, Path, Seal)>) = 1,
}

/// By the committee that vouches.
pub type Steps = BTreeMap<(Shard, Epoch), Step>;

impl Step {
    /// `numbers` are those of the trusted shard, once a founding has shown them.
    fn take(
        &self,
        trusted: &Committee,
        numbers: &mut Option<Numbers>,
    ) -> Result<Committee, ProofError> {
        match self {
            Self::Succession(proof) => successor(trusted, proof),
            Self::Founding(founding) => {
                let (spec, leaf, path, seal) = &**founding;
                let child = Committee::new(spec.clone()).map_err(|_| ProofError::Malformed)?;
                let (id, given) = leaf.founds.ok_or(ProofError::FalseCertificate)?;
                // A hostile descendant must not pass a child off as a shard of another line.
                let holds = (id, given.shard()) == (child.id(), spec.shard)
                    && spec.network == trusted.spec().network
                    && numbers.replace(given).is_none_or(|own| own.covers(given))
                    && seal.holds(trusted, leaf.root(path), &mut Verified::default());
                holds.then_some(child).ok_or(ProofError::FalseCertificate)
            }
        }
    }
}

/// The last committee to which `steps` lead from `trusted`.
pub fn descend(steps: &Steps, trusted: &Committee) -> Result<Committee, ProofError> {
    let (mut committee, mut steps, mut numbers) =
        (trusted.clone(), BTreeMap::from_iter(steps), None);
    while let Some(step) = steps.remove(&(committee.spec().shard, committee.epoch())) {
        committee = step.take(&committee, &mut numbers)?;
    }
    Ok(committee)
}

/// As [`descend`], if nobody but the shards of `line` has a part in it.
pub fn descend_along(line: &[Shard], steps: &Steps, trusted: &Committee) -> Option<Committee> {
    let is_within = steps.keys().all(|(shard, _)| line.contains(shard));
    let last = is_within.then(|| descend(steps, trusted))?.ok()?;
    line.contains(&last.spec().shard).then_some(last)
}

/// A [`Proof`] from one shard, with that shard's descent from a first shard of the network.
///
/// It convinces a verifier that trusts any committee on the way: a genesis committee, a later one of
/// that shard up to the founding, and so on down to the shard's own.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct ShardProof {
    pub(in crate::shards) steps: Steps,
    pub(in crate::shards) proof: Proof,
    /// The application's and the layer's, for a proof of a result.
    pub(in crate::shards) roots: Option<(Digest, Digest)>,
}

/// What a [`ShardProof`] shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardProven {
    /// The fact, and the committee that signed for it, which names the shard. Of that committee only
    /// what its id covers is proved.
    pub proven: Proven,
    /// For a certified result, the root that the application gave at that height.
    pub root: Option<Digest>,
}

impl ShardProof {
    /// The format version and the proof, as [`from_bytes`](Self::from_bytes) reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        pack(self)
    }

    /// Reads a proof without verifying it.
    ///
    /// # Errors
    /// If the bytes are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ProofError> {
        read::<Self, ShardTransactionProof>(bytes)
    }

    /// Checks the proof for someone who trusts the committee `trusted`.
    ///
    /// # Errors
    /// The first thing on the way from that committee that does not hold.
    pub fn verify(&self, trusted: &Committee) -> Result<ShardProven, ProofError> {
        let proven = self.proof.verify(&descend(&self.steps, trusted)?)?;
        let root = match (&proven.fact, self.roots) {
            (_, None) => None,
            (Fact::Certified(result), Some((root, layer)))
                if joint_root(root, layer) == result.root =>
            {
                Some(root)
            }
            _ => return Err(ProofError::Malformed),
        };
        Ok(ShardProven { proven, root })
    }
}

/// A [`TransactionProof`] from one shard, with that shard's descent. It convinces the same verifiers
/// as a [`ShardProof`].
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct ShardTransactionProof {
    pub(in crate::shards) steps: Steps,
    pub(in crate::shards) proof: TransactionProof,
}

impl ShardTransactionProof {
    /// The format version and the proof, as [`from_bytes`](Self::from_bytes) reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        pack(self)
    }

    /// Reads a proof without verifying it.
    ///
    /// # Errors
    /// If the bytes are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ProofError> {
        read::<Self, ShardProof>(bytes)
    }

    /// Checks the proof for someone who trusts the committee `trusted`. It is for the caller to see that
    /// the transaction is the one that it asked for, and the shard too, which the proven committee names.
    ///
    /// # Errors
    /// The first thing on the way from that committee that does not hold.
    pub fn verify(&self, trusted: &Committee) -> Result<ProvenTransaction, ProofError> {
        self.proof.verify(&descend(&self.steps, trusted)?)
    }
}

fn read<T: BorshDeserialize, Other: BorshDeserialize>(bytes: &[u8]) -> Result<T, ProofError> {
    unpack(bytes).map_err(|_| match bytes.first() {
        Some(&version) if version != FORMAT => ProofError::Version(version.into()),
        _ if unpack::<Other>(bytes).is_ok() => ProofError::OtherKind,
        _ => ProofError::Malformed,
    })
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use std::time::Duration;

    use rota_engine::sim::{Setup, Signatures, Simulation};

    use super::*;

    #[test]
    fn a_succession_holds_only_without_earlier_epochs() {
        let mut simulation =
            Simulation::new(Setup { signatures: Signatures::Real, ..Setup::equal(1) }).unwrap();
        let committees = [1, 2].map(|epoch| {
            simulation.name_committee(&[(0, epoch)], |_| {});
            let has_begun = |it: &Simulation| it.committee().epoch() == Epoch(epoch);
            assert!(simulation.run_until(Duration::from_secs(3600), has_begun).unwrap());
            simulation.committee().clone()
        });
        simulation.run_for(Duration::from_secs(1)).unwrap();
        let end = simulation.chain().iter().rfind(|block| block.epoch == Epoch(1)).unwrap().height;
        let verdicts = [0, 1].map(|since| {
            let proof = simulation.proof(0, end, Epoch(since), false).unwrap().unwrap();
            assert!(proof.verify(&committees[0]).is_ok());
            successor(&committees[0], &proof.to_bytes()).map(|next| next.id())
        });
        assert_eq!(verdicts, [Err(ProofError::Malformed), Ok(committees[1].id())]);
    }
}
