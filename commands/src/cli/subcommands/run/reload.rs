//! SIGHUP: reading `node.toml` again. It takes the shards, the peers, the next key and the memory.

use std::path::Path;

use tracing::{info, warn};

use super::shards::Shards;
use crate::cli::support::failure::Failure;
use crate::config::{HttpConfig, NodeConfig, Token};
use crate::{Options, PublicKey};

/// A fault in any of the files leaves everything as it is. `started` is the config of the start.
pub async fn run(home: &Path, started: &NodeConfig, shards: &mut Shards) -> Option<NodeConfig> {
    let key = shards.key;
    let loaded = NodeConfig::load(home).map_err(Failure::from).and_then(|config| {
        let has_key = config.keys().any(|one| one.public_key == key);
        if has_key { Ok(config) } else { Err(Failure::OtherKey) }
    });
    let refuse =
        |failure: &Failure| warn!(event = "reload_refused", "nothing has changed: {failure}");
    let config = loaded.inspect_err(refuse).ok()?;
    shards.set_peers(&config.options.peers).await;
    shards.expect_next_key(&config).await;
    shards.divide(&config);
    shards.follow(&config).await;
    let ignored = needing_restart(started, &config, key);
    if !ignored.is_empty() {
        warn!(event = "config_warning", "only a restart changes {}", ignored.join(", "));
    }
    let next_key = shards.next_key.map(|key| key.to_string());
    let (shards, peers) = (config.shards.len(), config.options.peers.len());
    info!(event = "reloaded", shards, peers, next_key, "node.toml has been read again");
    Some(config)
}

fn needing_restart(old: &NodeConfig, new: &NodeConfig, key: PublicKey) -> Vec<&'static str> {
    let timing = |it: &Options| {
        [
            it.view_timeout,
            it.max_view_timeout,
            it.idle_interval,
            it.max_clock_drift,
            it.turn_increment,
        ]
    };
    let http = |it: &HttpConfig| {
        let token = it.token.as_ref().map(Token::reveal).map(str::to_owned);
        (it.listen, it.max_body_bytes, it.access.clone(), token)
    };
    let signer = |it: &NodeConfig| it.keys().find(|one| one.public_key == key)?.signer.clone();
    let (before, now) = (&old.options, &new.options);
    let differences = [
        ("listen", old.listen != new.listen),
        ("retain", before.retain != now.retain),
        ("snapshot_distance", before.snapshot_distance != now.snapshot_distance),
        ("[signer]", signer(old) != signer(new)),
        ("[http]", http(&old.http) != http(&new.http)),
        ("[timing]", timing(before) != timing(now)),
        ("[addresses]", before.addresses != now.addresses),
    ];
    differences.into_iter().filter(|(_, differs)| *differs).map(|(setting, _)| setting).collect()
}
