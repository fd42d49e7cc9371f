//! What makes a committee unusable.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use super::spec::{CommitteeSpec, Timing, Validator};

/// The most validators in one committee.
pub const MAX_VALIDATORS: usize = 256;

const MAX_TEXT_BYTES: usize = 255;

const MAX_TRANSACTION_BYTES: u64 = 16 << 20;
const MAX_BLOCK_BYTES: u64 = 256 << 20;
/// A block's result is at least two blocks below it, and reports of it take one more.
const MIN_EXECUTION_LAG: u64 = 4;

/// Why a committee was refused, and which part of it is at fault.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct CommitteeError {
    /// Where, so that a reader of files can name the line.
    pub place: Place,
    /// The cause, which names the validator or the setting.
    pub cause: String,
}

/// A part of a [`CommitteeSpec`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A setting, by its path in a committee file, such as `timing.view_timeout`.
    Setting(&'static str),
    /// The list of validators as a whole.
    Validators,
    /// One validator, by its place in the list, and the name of the field.
    Validator(usize, &'static str),
}

pub(super) fn check(spec: &CommitteeSpec) -> Result<(), CommitteeError> {
    check_settings(spec)?;
    let count = spec.validators.len();
    if !(1..=MAX_VALIDATORS).contains(&count) {
        let cause = format!("a committee has 1 to {MAX_VALIDATORS} validators, not {count}");
        return Err(CommitteeError { place: Place::Validators, cause });
    }
    if spec.previous_keys.len() > MAX_VALIDATORS {
        let cause = format!("a committee states at most {MAX_VALIDATORS} previous keys");
        return Err(CommitteeError { place: Place::Validators, cause });
    }
    (0..count)
        .try_for_each(|index| check_validator(&spec.validators[..index], &spec.validators[index]))
}

/// E8: a new key takes the place of one key that leaves. A mistake must not pass for a newcomer, which
/// would start with a clean standing and could not use the store.
pub(super) fn check_rotations(
    present: &CommitteeSpec,
    next: &CommitteeSpec,
) -> Result<(), CommitteeError> {
    let has = |spec: &CommitteeSpec, key| spec.validators.iter().any(|one| one.key == key);
    let mut replaced = BTreeSet::new();
    for (index, member) in next.validators.iter().enumerate() {
        let fault = match next.previous_keys.get(&member.key).copied() {
            None => continue,
            Some(_) if has(present, member.key) => continue,
            Some(old) if !has(present, old) => "is not a key of the present committee",
            Some(old) if has(next, old) => "is still a key of the next committee",
            Some(old) if !replaced.insert(old) => "is also that of an earlier validator",
            Some(_) => continue,
        };
        let cause = format!("validator {:?}: its previous_key {fault}", member.name);
        return Err(CommitteeError { place: Place::Validator(index, "previous_key"), cause });
    }
    Ok(())
}

fn check_settings(spec: &CommitteeSpec) -> Result<(), CommitteeError> {
    let require = |holds: bool, setting: &'static str, demand: &str| {
        let cause = || format!("{setting} must be {demand}");
        holds
            .then_some(())
            .ok_or_else(|| CommitteeError { place: Place::Setting(setting), cause: cause() })
    };
    let CommitteeSpec { timing, suspension, limits, .. } = spec;
    require(is_label(&spec.network), "network", LABEL)?;
    for (setting, value) in [
        ("timing.view_timeout", timing.view_timeout),
        ("timing.max_view_timeout", timing.max_view_timeout),
        ("timing.idle_interval", timing.idle_interval),
        ("timing.max_clock_drift", timing.max_clock_drift),
        ("timing.snapshot_interval", timing.snapshot_interval),
    ] {
        let sane = (Timing::SHORTEST..=Timing::LONGEST).contains(&value);
        require(sane, setting, "from 1ms to 24h")?;
    }
    require(
        timing.view_timeout <= timing.max_view_timeout,
        "timing.view_timeout",
        &format!("at most max_view_timeout ({:?})", timing.max_view_timeout),
    )?;
    for (setting, value) in [
        ("suspension.suspend_after", suspension.suspend_after),
        ("suspension.resume_votes", suspension.resume_votes),
        ("suspension.max_resume_votes", suspension.max_resume_votes),
        ("suspension.forgive_after", suspension.forgive_after),
    ] {
        require(value > 0, setting, "at least 1")?;
    }
    require(
        suspension.resume_votes <= suspension.max_resume_votes,
        "suspension.resume_votes",
        &format!("at most max_resume_votes ({})", suspension.max_resume_votes),
    )?;
    require(
        (1..=MAX_TRANSACTION_BYTES).contains(&limits.max_transaction_bytes),
        "limits.max_transaction_bytes",
        "from 1 B to 16 MiB",
    )?;
    require(
        (limits.max_transaction_bytes..=MAX_BLOCK_BYTES).contains(&limits.max_block_bytes),
        "limits.max_block_bytes",
        &format!("from max_transaction_bytes ({} B) to 256 MiB", limits.max_transaction_bytes),
    )?;
    require(
        limits.max_execution_lag >= MIN_EXECUTION_LAG,
        "limits.max_execution_lag",
        &format!("at least {MIN_EXECUTION_LAG}"),
    )
}

fn check_validator(earlier: &[Validator], validator: &Validator) -> Result<(), CommitteeError> {
    let refuse = |field, fault: &str| {
        let cause = format!("validator {:?}: its {field} {fault}", validator.name);
        Err(CommitteeError { place: Place::Validator(earlier.len(), field), cause })
    };
    if !is_label(&validator.name) {
        return refuse("name", &format!("must be {LABEL}"));
    }
    if !validator.key.is_strong() {
        return refuse("key", "is weak or is not an Ed25519 public key");
    }
    let Some(address) = normal_address(&validator.address) else {
        return refuse(
            "address",
            "must be a host and a port that peers can reach, as in 192.0.2.1:7000, \
             [::1]:7000 or example.org:7000",
        );
    };
    if validator.weight.0 == 0 {
        return refuse("weight", "must be at least 1");
    }
    let weight_so_far: u64 = earlier.iter().map(|other| other.weight.0).sum();
    if weight_so_far.checked_add(validator.weight.0).is_none() {
        return refuse("weight", &format!("takes the total past {}", u64::MAX));
    }
    for other in earlier {
        let shared = [
            ("name", other.name == validator.name),
            ("key", other.key == validator.key),
            ("address", normal_address(&other.address).as_ref() == Some(&address)),
        ];
        if let Some((field, _)) = shared.into_iter().find(|(_, same)| *same) {
            return refuse(
                field,
                &format!("is also that of the earlier validator {:?}", other.name),
            );
        }
    }
    Ok(())
}

const LABEL: &str = "1 to 255 bytes of text, without control characters or spaces at its ends";

fn is_label(text: &str) -> bool {
    (1..=MAX_TEXT_BYTES).contains(&text.len())
        && text.trim() == text
        && !text.chars().any(char::is_control)
}

/// One spelling for each address, or `None` if nobody could dial it.
fn normal_address(address: &str) -> Option<String> {
    if address.len() > MAX_TEXT_BYTES {
        return None;
    }
    if let Ok(socket) = address.parse::<SocketAddr>() {
        return (socket.port() != 0 && !socket.ip().is_unspecified()).then(|| socket.to_string());
    }
    let (host, port) = address.rsplit_once(':')?;
    let port = port.parse::<u16>().ok().filter(|port| *port != 0)?;
    let is_name = !host.is_empty()
        && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        && !host.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    is_name.then(|| format!("{}:{port}", host.to_ascii_lowercase()))
}
