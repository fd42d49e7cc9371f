//! Writing config files, each setting with a comment.

use std::net::SocketAddr;
use std::path::Path;

use rota_engine::{
    Committee, CommitteeSpec, Limits, Options, PublicKey, Suspension, Timing, Validator,
};

use super::document::VERSION;
use super::error::ConfigError;
use super::files;
use super::http::DEFAULT_MAX_BODY_BYTES;
use super::secrets::{KEY_FILE, TOKEN_FILE};
use super::values::Value;

/// One setting of a committee.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its path in a committee file, such as `timing.view_timeout`.
    pub path: &'static str,
    /// Its value.
    pub value: Value,
    /// What it does, in one sentence.
    pub about: &'static str,
}

/// Everything in `spec` but its validators, in the order of a committee file.
pub fn settings(spec: &CommitteeSpec) -> Vec<Setting> {
    use Value::{Duration, Number, Size, Switch, Text};
    // No `..` in these patterns, so that a new setting cannot be left out.
    let CommitteeSpec {
        network,
        shard,
        epoch,
        timing,
        suspension,
        limits,
        validators: _,
        previous_keys: _,
    } = spec;
    let Timing {
        view_timeout,
        max_view_timeout,
        idle_interval,
        max_clock_drift,
        snapshot_interval,
    } = *timing;
    let Suspension { enabled, suspend_after, resume_votes, max_resume_votes, forgive_after } =
        *suspension;
    let Limits { max_transaction_bytes, max_block_bytes, max_execution_lag } = *limits;
    #[rustfmt::skip]
    let rows = [
        ("network", Text(network.clone()),
            "The network's name. Nothing signed for one network counts in another."),
        ("shard", Number(shard.0.into()),
            "Which of the network's chains this committee runs."),
        ("epoch", Number(epoch.0),
            "Which term of that chain."),
        ("timing.view_timeout", Duration(view_timeout),
            "How long a view may take. Keep it above twice the network's one-way delay."),
        ("timing.max_view_timeout", Duration(max_view_timeout),
            "How far a slow network may lengthen that."),
        ("timing.idle_interval", Duration(idle_interval),
            "How long a leader with nothing to order waits before it proposes an empty block."),
        ("timing.max_clock_drift", Duration(max_clock_drift),
            "How far ahead of a validator's clock a block's timestamp may be."),
        ("timing.snapshot_interval", Duration(snapshot_interval),
            "How often the state is written out, for nodes that join and for pruning."),
        ("suspension.enabled", Switch(enabled),
            "If false, leaders keep their turns whatever they miss."),
        ("suspension.suspend_after", Number(suspend_after.into()),
            "How many missed turns get a validator suspended."),
        ("suspension.resume_votes", Number(resume_votes.into()),
            "How many votes bring it back the first time. Each relapse costs four times as many."),
        ("suspension.max_resume_votes", Number(max_resume_votes.into()),
            "The most votes that a return can cost."),
        ("suspension.forgive_after", Number(forgive_after.into()),
            "How many proposals in a row cancel one miss."),
        ("limits.max_transaction_bytes", Size(max_transaction_bytes),
            "The largest transaction."),
        ("limits.max_block_bytes", Size(max_block_bytes),
            "The most transaction bytes in one block."),
        ("limits.max_execution_lag", Number(max_execution_lag),
            "How many blocks the application may trail before blocks must be empty."),
    ];
    rows.into_iter().map(|(path, value, about)| Setting { path, value, about }).collect()
}

/// The `[[validator]]` table for `validator`, as a committee file holds it.
pub fn validator_entry(validator: &Validator) -> String {
    let Validator { name, key, address, weight } = validator;
    let (name, address) = (Value::Text(name.clone()), Value::Text(address.clone()));
    format!(
        "[[validator]]\nname = {name}\nkey = \"{key}\"\naddress = {address}\nweight = {weight}\n"
    )
}

/// The `[[peer]]` table with which another node's `node.toml` admits `node`.
pub fn peer_entry(node: &Validator) -> String {
    let (name, address) = (Value::Text(node.name.clone()), Value::Text(node.address.clone()));
    format!("[[peer]]\nname = {name}\nkey = \"{}\"\naddress = {address}\n", node.key)
}

/// Creates a committee file that spells out every setting.
///
/// # Errors
/// If the file exists or cannot be written.
pub fn write_committee(path: impl AsRef<Path>, committee: &Committee) -> Result<(), ConfigError> {
    files::create(path.as_ref(), 0o666, &committee_text(committee))
}

/// What [`write_committee`] writes.
pub fn committee_text(committee: &Committee) -> String {
    let mut text = format!(
        "# Every member of the committee uses this same file.\n\n\
         # The format of this file.\nversion = {VERSION}\n"
    );
    let mut current = "";
    for Setting { path, value, about } in settings(committee.spec()) {
        let (table, name) = path.split_once('.').unwrap_or(("", path));
        if table != current {
            text += &format!("\n[{table}]\n");
            current = table;
        }
        text += &format!("# {about}\n{name} = {value}\n");
    }
    text += "\n# Validators lead in this order. Weight is a share of the votes and of the turns.";
    for validator in &committee.spec().validators {
        text += &format!("\n{}", validator_entry(validator));
        if let Some(previous) = committee.spec().previous_keys.get(&validator.key) {
            text += &format!("previous_key = \"{previous}\"\n");
        }
    }
    text
}

/// What a new `node.toml` says. All else is left at its default.
#[derive(Clone, Copy, Debug)]
pub struct NodeTemplate<'a> {
    /// The committee files, absolute or relative to `node.toml`.
    pub committees: &'a [String],
    /// The public key, noted in a comment.
    pub key: PublicKey,
    /// Where it listens for peers, if not at its default. A follower has no default.
    pub listen: Option<SocketAddr>,
    /// Where the HTTP API listens, if not at its default.
    pub http_listen: Option<SocketAddr>,
}

impl NodeTemplate<'_> {
    /// Creates the file.
    ///
    /// # Errors
    /// If it exists or cannot be written.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), ConfigError> {
        self.write_with(path.as_ref(), false)
    }

    /// Creates the file, with `http.open` set if `is_open`.
    pub(crate) fn write_with(&self, path: &Path, is_open: bool) -> Result<(), ConfigError> {
        let open = if is_open { "open = true" } else { "# open = true" };
        let committees = self.committees.iter().map(|file| Value::Text(file.clone()).to_string());
        let (committees, key) = (committees.collect::<Vec<_>>().join(", "), self.key);
        let max_body_bytes = Value::Size(DEFAULT_MAX_BODY_BYTES as u64);
        let listen = match self.listen {
            Some(address) => format!("listen = \"{address}\""),
            None => "# listen = \"0.0.0.0:7000\"".into(),
        };
        let distance = Options::default().snapshot_distance;
        let http_listen = match self.http_listen {
            Some(address) => format!("listen = \"{address}\""),
            None => "# listen = \"127.0.0.1:8000\"".into(),
        };
        let text = format!(
            r#"# One node's own settings. Paths are relative to this file.

# The format of this file.
version = {VERSION}
# The committee file of each shard that it serves. Add one with rota init --shard.
committees = [{committees}]
# Its secret key. The public key, for the committee file, is
# {key}
key_file = "{KEY_FILE}"
# Where it listens for peers (UDP). By default, at its address in the committee file if that
# is loopback, and otherwise on that address's port on every interface. A follower must set it.
{listen}
# The memory that the process may take, for all its shards together.
# memory = "512 MiB"
# How long to keep blocks that a snapshot covers. By default, for good.
# retain = "7d"
# How many blocks a snapshot must spare this node before it fetches one in their place.
# snapshot_distance = {distance}

[http]
# Where the HTTP API listens (TCP). By default, on loopback at the port of its address.
{http_listen}
# The largest request body.
max_body_bytes = {max_body_bytes}
# A file with the token that clients must present. Needed to listen beyond loopback. By default,
# the node makes {TOKEN_FILE}, and serves /health, /metrics and /v1/status without it.
# token_file = "{TOKEN_FILE}"
# Whether to serve every user of this machine without a token.
{open}

# Timeouts for this node alone, in place of the committee file's.
# [timing]
# view_timeout = "2s"
# The least time that a leader gains at each turn. By default, a tenth of view_timeout.
# turn_increment = "200ms"

# A rota signer that holds the validator's key, in place of key_file.
# [signer]
# address = "192.0.2.5:7100"
# key = "<the validator's public key>"
# client_key_file = "client.key"

# Addresses at which this node reaches validators, in place of the committee file's.
# [addresses]
# node1 = "192.0.2.1:7000"

# One table for each follower to admit or further node to ask. Without an address it is not dialled.
# SIGHUP makes a running node read them again.
# [[peer]]
# name = "watcher"
# key = "<64 hex digits>"
# address = "192.0.2.9:7000"
"#
        );
        files::create(path, 0o666, &text)
    }
}
