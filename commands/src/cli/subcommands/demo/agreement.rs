//! Whether the validators ended up with one chain and one state.

use super::load::Write;
use crate::cli::support::client::Client;
use crate::cli::support::failure::{Failure, Result};

/// The id of the block at `height`, if all have the same. It hashes the whole chain below it.
pub fn common_block(nodes: &[(String, Client)], height: u64) -> Result<String> {
    let mut ids = Vec::new();
    for (name, client) in nodes {
        ids.push((name.as_str(), client.block(height)?.id));
    }
    same_id(height, &ids)
}

fn same_id(height: u64, ids: &[(&str, String)]) -> Result<String> {
    let (first, id) = &ids[0];
    match ids.iter().find(|(_, other)| other != id) {
        None => Ok(id.clone()),
        Some((name, other)) => Err(Failure::Disagreement(format!(
            "block {height} is {id} on {first}, but {other} on {name}"
        ))),
    }
}

/// Reads each write back from each validator.
pub fn read_back(nodes: &[(String, Client)], writes: &[Write]) -> Result {
    for (name, client) in nodes {
        for Write { key, value } in writes {
            if client.get(key)? != *value {
                let fault = format!("{name} does not hold the last value written to {key}");
                return Err(Failure::Disagreement(fault));
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::thread;

    use axum::Router;

    use super::*;

    #[test]
    fn a_stale_value_is_a_failure() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let nodes = [("a".into(), Client::new(listener.local_addr().unwrap(), None))];
        thread::spawn(|| {
            tokio::runtime::Runtime::new()?.block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener)?;
                axum::serve(listener, Router::new().fallback("1")).await
            })
        });
        let wrote = |value: &str| [Write { key: "k".into(), value: value.into() }];
        read_back(&nodes, &wrote("1")).unwrap();
        assert!(matches!(read_back(&nodes, &wrote("2")), Err(Failure::Disagreement(_))));
    }

    #[test]
    fn one_differing_block_is_a_failure() {
        let ids = [("a", "11".into()), ("b", "11".into()), ("c", "22".into())];
        assert_eq!(same_id(9, &ids[..2]).unwrap(), "11");
        assert_eq!(
            same_id(9, &ids).unwrap_err().to_string(),
            "the validators disagree: block 9 is 11 on a, but 22 on c"
        );
    }
}
