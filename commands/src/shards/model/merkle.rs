//! A Merkle tree that gives all its paths at once.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::Digest;

/// A leaf's siblings, from the bottom up.
pub type Path = Vec<Sibling>;

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Sibling {
    Left(Digest) = 0,
    Right(Digest) = 1,
}

fn join(left: Digest, right: Digest) -> Digest {
    Digest::of("rota shards branch", &(left, right))
}

/// The path of each leaf.
pub fn paths(leaves: &[Digest]) -> Vec<Path> {
    let mut paths = vec![Path::new(); leaves.len()];
    if !leaves.is_empty() {
        grow(leaves, &mut paths);
    }
    paths
}

fn grow(leaves: &[Digest], paths: &mut [Path]) -> Digest {
    if let [only] = leaves {
        return *only;
    }
    let (lower, upper) = paths.split_at_mut(leaves.len() / 2);
    let (left, right) = (grow(&leaves[..lower.len()], lower), grow(&leaves[lower.len()..], upper));
    lower.iter_mut().for_each(|path| path.push(Sibling::Right(right)));
    upper.iter_mut().for_each(|path| path.push(Sibling::Left(left)));
    join(left, right)
}

/// The root to which `path` leads from `leaf`.
pub fn climb(leaf: Digest, path: &Path) -> Digest {
    path.iter().fold(leaf, |node, sibling| match *sibling {
        Sibling::Left(left) => join(left, node),
        Sibling::Right(right) => join(node, right),
    })
}
