//! The `[[peer]]` tables of `node.toml`: followers to admit, and further nodes to ask.

use rota_engine::{Committee, CommitteeSpec, MAX_PEERS, Peer, Place, PublicKey, Validator, Weight};
use serde::Deserialize;

use super::document::Document;
use super::error::ConfigError;
use super::values::Key;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[peer]] table")]
pub(super) struct PeerTable {
    name: String,
    key: Key,
    address: Option<String>,
}

pub(super) fn read(tables: &[PeerTable], document: &Document) -> Result<Vec<Peer>, ConfigError> {
    if tables.len() > MAX_PEERS {
        let cause = format!("a node admits at most {MAX_PEERS} peers, not {}", tables.len());
        return Err(document.refuse(&format!("peer.{MAX_PEERS}"), cause));
    }
    let mut peers = Vec::<Peer>::new();
    for (place, PeerTable { name, key: Key(key), address }) in tables.iter().enumerate() {
        let refuse = |(field, cause): (&str, String)| {
            document.refuse(&format!("peer.{place}.{field}"), format!("peer {cause}"))
        };
        let address = address.as_ref().map(|address| address.trim().to_owned());
        check(name, *key, address.as_deref()).map_err(refuse)?;
        if let Some(other) = peers.iter().find(|other| other.key == *key || other.name == *name) {
            let field = if other.key == *key { "key" } else { "name" };
            let cause =
                format!("{name:?}: its {field} is also that of the earlier peer {:?}", other.name);
            return Err(refuse((field, cause)));
        }
        peers.push(Peer { name: name.clone(), key: *key, address });
    }
    Ok(peers)
}

/// Holds a node to the rules for a validator. A fault comes with its field, and starts with the name.
pub(super) fn check(
    name: &str,
    key: PublicKey,
    address: Option<&str>,
) -> Result<(), (&'static str, String)> {
    let address = address.unwrap_or("localhost:1").into();
    let alone = Validator { name: name.into(), key, address, weight: Weight(1) };
    Committee::new(CommitteeSpec::new("peers", vec![alone])).map(drop).map_err(|error| {
        let field = if let Place::Validator(_, field) = error.place { field } else { "name" };
        (field, error.cause.trim_start_matches("validator ").into())
    })
}
