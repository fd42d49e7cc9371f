//! `rota committee rotate`.

use std::path::PathBuf;

use serde_json::json;

use super::chain::Chain;
use crate::cli::support::failure::{Result, SubcommandError};
use crate::cli::support::home::unlisted_data;
use crate::cli::support::node_args::NodeArgs;
use crate::cli::support::output;
use crate::config::{NEXT_KEY_FILE, committee_text, create_key};
use crate::{Committee, Signer};

#[derive(Debug, thiserror::Error)]
enum RotateError {
    #[error("this node is not in the committee in effect, so it has no place to pass on")]
    NotAMember,
    #[error(
        "the committee in effect has this node's next key already: finish that rotation first, by \
         making it the present key"
    )]
    Unfinished,
    #[error(
        "this node's key is at a signer: start one with a new key, and name it in node.toml as \
         [next_signer]"
    )]
    NoNextSigner,
    #[error(
        "{} is of a shard that node.toml does not list, and the next key could not open it. List \
         that shard and rotate in it too, or move its data away if this node has no more part in it",
        .0.display()
    )]
    Unlisted(PathBuf),
}

impl SubcommandError for RotateError {}

pub fn run(node: &NodeArgs) -> Result {
    let chain = Chain::ask(node, None)?;
    if let Some(data) = unlisted_data(&node.home, &chain.config) {
        return Err(RotateError::Unlisted(data).into());
    }
    let (present, next) = (&chain.config.present_key, chain.config.next_key.as_ref());
    let is_member = |key| chain.committee.index_of(key).is_some();
    let new = match next {
        Some(next) if is_member(&next.public_key) => return Err(RotateError::Unfinished.into()),
        _ if !is_member(&present.public_key) => return Err(RotateError::NotAMember.into()),
        Some(next) => next.public_key,
        None if present.signer.is_some() => return Err(RotateError::NoNextSigner.into()),
        None => create_key(node.home.join(NEXT_KEY_FILE))?.public_key(),
    };
    let mut spec = chain.committee.spec().clone();
    if !spec.rotate_key(present.public_key, new) {
        return Err(RotateError::NotAMember.into());
    }
    let text = committee_text(&Committee::new(spec)?);
    if chain.config.shards.len() > 1 {
        output::note(
            "warning: a node has one key for all its shards, so it is absent from this one until each of \
             them has rotated. First take those that it only follows out of node.toml, and remove their data.",
        );
    }
    if node.json {
        let (key, previous) = (new.to_string(), present.public_key.to_string());
        return output::print_json(&json!({"key": key, "previous_key": previous, "file": text}));
    }
    output::print(text.trim_end())?;
    output::note(format_args!(
        "The next key is {new}. Send the node SIGHUP, so that it reads that key. Then have a quorum \
         approve this file."
    ));
    Ok(())
}
