//! `rota check`. It changes nothing, and works beside a running node.

mod access;
mod data;
mod ports;

use std::path::Path;

use serde_json::json;

use crate::Signer;
use crate::cli::support::failure::Result;
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::output;
use crate::cli::support::tolerance::Tolerance;
use crate::config::{HttpAccess, NodeConfig, ShardConfig, Value, settings};

/// What is shown of the present key, and of the next.
const KEY_SETTINGS: [[&str; 4]; 2] = [
    ["public_key", "key_file", "signer.address", "signer.client_key"],
    ["next_public_key", "next_key_file", "next_signer.address", "next_signer.client_key"],
];

pub fn run(args: &NodeArgs) -> Result {
    let config = NodeConfig::load(&args.home)?;
    let mut warnings = config.warnings();
    let shards = args.shards(&config)?;
    let later = shards.iter().filter(|shard| shard.committee.epoch().0 > 0);
    let notes = later.map(|shard| {
        format!(
            "note: {} is for epoch {}, which must have begun already: a new chain starts at epoch 0",
            shard.committee_file.display(),
            shard.committee.epoch()
        )
    });
    notes.for_each(output::note);
    access::check_token(&config)?;
    let key = data::key(&config);
    for shard in &shards {
        access::check_stores(shard)?;
        warnings.extend(data::check(&config, shard, key)?);
    }
    warnings.extend(ports::check(&config)?);
    if args.json {
        return output::print_json(&as_json(&config, shards[0], &warnings));
    }
    let texts: Vec<_> = shards.iter().map(|shard| as_text(&config, shard)).collect();
    output::print(texts.join("\n\n"))?;
    warnings.iter().for_each(|warning| output::note(format_args!("warning: {warning}")));
    Ok(())
}

fn in_effect(config: &NodeConfig, shard: &ShardConfig) -> Vec<(&'static str, Value)> {
    let path = |path: &Path| Value::Text(path.display().to_string());
    let name = shard.validator().map_or("follower", |one| &one.name);
    let mut own = vec![("name", Value::Text(name.into()))];
    for (key, [public_key, key_file, address, client_key]) in config.keys().zip(KEY_SETTINGS) {
        own.push((public_key, Value::Text(key.public_key.to_string())));
        match &key.signer {
            None => own.push((key_file, path(&key.file))),
            Some(signer) => own.extend([
                (address, Value::Text(signer.clone())),
                (client_key, Value::Text(key.secret.public_key().to_string())),
            ]),
        }
    }
    let node = [
        ("data", path(&shard.data)),
        ("listen", Value::Text(config.listen.to_string())),
        ("memory", Value::Size(config.memory as u64)),
        ("retain", config.options.retain.map_or(Value::Text("for good".into()), Value::Duration)),
        ("snapshot_distance", Value::Number(config.options.snapshot_distance)),
        ("http.listen", Value::Text(config.http.listen.to_string())),
        ("http.max_body_bytes", Value::Size(config.http.max_body_bytes as u64)),
        ("http.token_required", Value::Switch(config.http.access != HttpAccess::Open)),
        ("committee_file", path(&shard.committee_file)),
        ("committee_id", Value::Text(shard.committee.id().to_string())),
    ];
    let shared = settings(shard.in_effect.spec()).into_iter().map(|one| (one.path, one.value));
    let increment = config.options.turn_increment_for(&shard.in_effect.spec().timing);
    let increment = ("timing.turn_increment", Value::Duration(increment));
    own.into_iter().chain(node).chain([increment]).chain(shared).collect()
}

fn as_text(config: &NodeConfig, shard: &ShardConfig) -> String {
    let committee = &shard.in_effect;
    let settings =
        in_effect(config, shard).into_iter().map(|(path, value)| format!("{path} = {value}\n"));
    let header = ["VALIDATOR", "WEIGHT", "ADDRESS", "KEY"].map(String::from);
    let rows = committee.spec().validators.iter().map(|one| {
        [one.name.clone(), one.weight.to_string(), one.address.clone(), one.key.to_string()]
    });
    let peers = config.options.peers.iter().map(|one| {
        let address = one.address.clone().unwrap_or("-".into());
        [one.name.clone(), "peer".into(), address, one.key.to_string()]
    });
    let Tolerance { validators, weight } = Tolerance::of(committee);
    format!(
        "{}\n{}\n\nThe committee can bear {validators} {} among its {}, whichever they are.\n\
         By weight: a quorum is {} of {}, so {weight} may fail.",
        settings.collect::<String>(),
        output::table([header].into_iter().chain(rows).chain(peers)),
        if validators == 1 { "failure" } else { "failures" },
        match committee.size() {
            1 => "1 validator".into(),
            size => format!("{size} validators"),
        },
        committee.quorum(),
        committee.total_weight(),
    )
}

fn as_json(config: &NodeConfig, shard: &ShardConfig, warnings: &[String]) -> serde_json::Value {
    let committee = &shard.in_effect;
    let validators = committee.spec().validators.iter().map(|one| {
        let (key, weight) = (one.key.to_string(), one.weight.0);
        json!({"name": one.name, "key": key, "address": one.address, "weight": weight})
    });
    let peers =
        config.options.peers.iter().map(
            |one| json!({"name": one.name, "key": one.key.to_string(), "address": one.address}),
        );
    let mut report = json!({
        "peers": peers.collect::<Vec<_>>(),
        "validators": validators.collect::<Vec<_>>(),
        "total_weight": committee.total_weight().0,
        "quorum": committee.quorum().0,
        "tolerates": Tolerance::of(committee),
        "warnings": warnings,
    });
    for (path, value) in in_effect(config, shard) {
        *path.split('.').fold(&mut report, |table, name| &mut table[name]) = json!(value);
    }
    report
}
