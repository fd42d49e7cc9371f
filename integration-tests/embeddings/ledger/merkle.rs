//! A Merkle tree over at least one leaf.

use borsh::{BorshDeserialize, BorshSerialize};
use rota::Digest;

/// A leaf's siblings, from the bottom up.
pub type Path = Vec<Sibling>;

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub enum Sibling {
    Left(Digest),
    Right(Digest),
}

fn join(left: Digest, right: Digest) -> Digest {
    Digest::of("ledger branch", &(left, right))
}

pub fn root(leaves: &[Digest]) -> Digest {
    match leaves.split_at(leaves.len() / 2) {
        ([], only) => only[0],
        (left, right) => join(root(left), root(right)),
    }
}

pub fn path(leaves: &[Digest], index: usize) -> Path {
    let (mut path, sibling) = match leaves.split_at(leaves.len() / 2) {
        ([], _) => return Path::new(),
        (left, right) if index < left.len() => (path(left, index), Sibling::Right(root(right))),
        (left, right) => (path(right, index - left.len()), Sibling::Left(root(left))),
    };
    path.push(sibling);
    path
}

/// The root to which `path` leads from `leaf`.
pub fn climb(leaf: Digest, path: &Path) -> Digest {
    path.iter().fold(leaf, |node, sibling| match *sibling {
        Sibling::Left(left) => join(left, node),
        Sibling::Right(right) => join(node, right),
    })
}
