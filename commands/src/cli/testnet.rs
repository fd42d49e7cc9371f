//! `rota testnet`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::config::write_committee;
use crate::{Committee, CommitteeSpec, Shard, Validator, Weight};

use crate::cli::failure::{Failure, Result};
use crate::cli::{args, home, output};

/// One validator of a testnet.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub home: PathBuf,
    /// UDP for its peers, TCP for HTTP.
    pub address: SocketAddr,
}

pub fn run(args: &args::Testnet) -> Result {
    let layout = Layout::new(args.validators, args.shards, args.shard_size)?;
    let members = write_shards(&args.dir, layout, args.base_port)?;
    let path = |shard| args.dir.join(home::committee_file(shard)).display().to_string();
    let files: Vec<_> = layout.shards().map(path).collect();
    if args.json {
        let member = |Member { name, home, address }: &Member| json!({ "name": name, "home": home.display().to_string(), "address": address });
        let validators: Vec<_> = members.iter().map(member).collect();
        return output::print_json(&json!({ "committees": files, "validators": validators }));
    }
    output::print(format_args!("Wrote {}. Start each validator with:", files.join(", ")))?;
    output::print(output::table(members.iter().map(|Member { home, address, .. }| {
        [format!("  rota run --home {}", home.display()), format!("# http://{address}")]
    })))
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

    fn shards(self) -> impl Iterator<Item = Shard> {
        (0..self.shards.into()).map(Shard)
    }

    fn members(self, shard: Shard) -> impl Iterator<Item = usize> {
        let count = usize::from(self.validators);
        let first = shard.0 as usize * count / usize::from(self.shards);
        (first..first + usize::from(self.size)).map(move |node| node % count)
    }
}

/// Writes the committee files and every member's home.
pub fn write_shards(dir: &Path, layout: Layout, base: u16) -> Result<Vec<Member>> {
    let count = layout.validators;
    let last = base.checked_add(count - 1).ok_or(Failure::PortRange { base, count })?;
    let members: Vec<_> = (base..=last)
        .map(|port| {
            let name = format!("node{}", port - base);
            Member { home: dir.join(&name), name, address: (Ipv4Addr::LOCALHOST, port).into() }
        })
        .collect();
    let path = |shard| dir.join(home::committee_file(shard));
    layout.shards().map(path).try_for_each(home::require_absent)?;
    members.iter().try_for_each(|member| home::require_absent(member.home.clone()))?;

    let mut validators = Vec::new();
    for (node, Member { name, home, address }) in members.iter().enumerate() {
        let served = layout.shards().filter(|shard| layout.members(*shard).any(|one| one == node));
        let served = served.map(|shard| (shard, format!("../{}", home::committee_file(shard))));
        let key = home::create(home, &served.collect::<Vec<_>>(), None, Some(*address))?;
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
