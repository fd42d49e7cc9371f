//! `rota testnet`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use rota::config::write_committee;
use rota::{Committee, CommitteeSpec, Validator, Weight};

use crate::failure::{Failure, Result};
use crate::{args, home, output};

pub const COMMITTEE_FILE: &str = "committee.toml";

/// One validator of a testnet.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub home: PathBuf,
    /// UDP for its peers, TCP for HTTP.
    pub address: SocketAddr,
}

pub fn run(args: &args::Testnet) -> Result {
    let members = write(&args.dir, args.validators, args.base_port)?;
    let committee = args.dir.join(COMMITTEE_FILE);
    output::print(format_args!("Wrote {}. Start each validator with:", committee.display()))?;
    output::print(output::table(members.iter().map(|Member { home, address, .. }| {
        [format!("  rota run --home {}", home.display()), format!("# http://{address}")]
    })))
}

/// Writes the committee file and every member's home. `count` is at least 1.
pub fn write(dir: &Path, count: u16, base: u16) -> Result<Vec<Member>> {
    let last = base.checked_add(count - 1).ok_or(Failure::PortRange { base, count })?;
    let members: Vec<_> = (base..=last)
        .map(|port| {
            let name = format!("node{}", port - base);
            Member { home: dir.join(&name), name, address: (Ipv4Addr::LOCALHOST, port).into() }
        })
        .collect();
    home::require_absent(dir.join(COMMITTEE_FILE))?;
    members.iter().try_for_each(|member| home::require_absent(member.home.clone()))?;

    let mut validators = Vec::new();
    for Member { name, home, address } in &members {
        let key = home::create(home, &format!("../{COMMITTEE_FILE}"), Some(*address))?;
        let (name, address) = (name.clone(), address.to_string());
        validators.push(Validator { name, key, address, weight: Weight(1) });
    }
    let committee = Committee::new(CommitteeSpec::new("testnet", validators))?;
    write_committee(dir.join(COMMITTEE_FILE), &committee)?;
    Ok(members)
}
