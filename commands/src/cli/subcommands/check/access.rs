//! Whether this user could write what `rota run` writes.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use rustix::fs::{Access, access};

use crate::DataDir;
use crate::cli::support::failure::{Attempt, Failure, Result};
use crate::cli::support::home::KV_DIR;
use crate::config::{ConfigError, HttpAccess, NodeConfig, ShardConfig};

/// Fails if the node would have to make its token, and could not.
pub fn check_token(config: &NodeConfig) -> Result {
    let (HttpAccess::DefaultToken(path), None) = (&config.http.access, &config.http.token) else {
        return Ok(());
    };
    let refusal = |error| Failure::NoToken(ConfigError::Create { path: path.clone(), error });
    writable(path).map_err(refusal)
}

/// Fails unless all of both stores can be written, since a node repairs even old files in place.
pub fn check_stores(shard: &ShardConfig) -> Result {
    [DataDir::store_path(&shard.data), shard.data.join(KV_DIR)].iter().try_for_each(|it| tree(it))
}

fn tree(path: &Path) -> Result {
    writable(path).to(format!("write to {}", path.display()))?;
    let Ok(entries) = fs::read_dir(path) else { return Ok(()) };
    // A store may be the root of a file system.
    let mut entries = entries.flatten().filter(|entry| entry.file_name() != "lost+found");
    entries.try_for_each(|entry| tree(&entry.path()))
}

/// Whether this user can read and write `path` or, if it is missing, create it.
fn writable(path: &Path) -> io::Result<()> {
    let path = if path.as_os_str().is_empty() { Path::new(".") } else { path };
    let outcome = fs::metadata(path).and_then(|found| {
        let entry = if found.is_dir() { Access::EXEC_OK } else { Access::empty() };
        Ok(access(path, Access::READ_OK | Access::WRITE_OK | entry)?)
    });
    match (outcome, path.parent()) {
        // That includes a file which a running node has just removed.
        (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
            let Ok(target) = fs::read_link(path) else { return writable(parent) };
            Err(io::Error::other(format!(
                "{} is a link to {}, which does not exist: is its disk mounted?",
                path.display(),
                target.display()
            )))
        }
        (outcome, _) => outcome,
    }
}
