//! Writing the files of a committee that runs on this machine.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use super::failure::{Failure, Result};
use super::home;
use crate::config::write_committee;
use crate::{Committee, CommitteeSpec, Shard, Validator, Weight};

/// One validator of a testnet.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub home: PathBuf,
    /// UDP for its peers, TCP for HTTP.
    pub address: SocketAddr,
}

/// Which validators serve which shards: each shard takes a run of them, round a ring.
#[derive(Clone, Copy)]
pub struct Layout {
    validators: u16,
    shards: u16,
    size: u16,
}

impl Layout {
    /// `validators` and `shards` are at least 1.
    pub fn new(validators: u16, shards: u16, size: Option<u16>) -> Result<Self> {
        let least = validators.div_ceil(shards);
        // Four is the smallest committee that bears a failure.
        let size = size.unwrap_or((least + 1).max(4).min(validators));
        if !(least..=validators).contains(&size) {
            return Err(Failure::ShardSize { least, most: validators });
        }
        Ok(Self { validators, shards, size })
    }

    pub fn shards(self) -> impl Iterator<Item = Shard> {
        (0..self.shards.into()).map(Shard)
    }

    fn members(self, shard: Shard) -> impl Iterator<Item = usize> {
        let count = usize::from(self.validators);
        let first = shard.0 as usize * count / usize::from(self.shards);
        (first..first + usize::from(self.size)).map(move |node| node % count)
    }
}

/// Those of a testnet in `dir` whose first port is `base`.
pub fn members(dir: &Path, count: u16, base: u16) -> Result<Vec<Member>> {
    let last = base.checked_add(count - 1).ok_or(Failure::PortRange { base, count })?;
    Ok((base..=last)
        .map(|port| {
            let name = format!("node{}", port - base);
            Member { home: dir.join(&name), name, address: (Ipv4Addr::LOCALHOST, port).into() }
        })
        .collect())
}

/// Writes the committee files and every member's home.
pub fn write_shards(dir: &Path, layout: Layout, base: u16) -> Result<Vec<Member>> {
    let members = members(dir, layout.validators, base)?;
    let path = |shard| dir.join(home::committee_file(shard));
    layout.shards().map(path).try_for_each(home::require_absent)?;
    members.iter().try_for_each(|member| home::require_absent(member.home.clone()))?;

    let mut validators = Vec::new();
    for (node, Member { name, home, address }) in members.iter().enumerate() {
        let served = layout.shards().filter(|shard| layout.members(*shard).any(|one| one == node));
        let served = served.map(|shard| (shard, format!("../{}", home::committee_file(shard))));
        let key =
            home::create(home, &served.collect::<Vec<_>>(), home::Listening::Testnet(*address))?;
        let (name, address) = (name.clone(), address.to_string());
        validators.push(Validator { name, key, address, weight: Weight(1) });
    }
    for shard in layout.shards() {
        let validators = layout.members(shard).map(|node| validators[node].clone()).collect();
        let spec = CommitteeSpec { shard, ..CommitteeSpec::new("testnet", validators) };
        write_committee(path(shard), &Committee::new(spec)?)?;
    }
    Ok(members)
}
