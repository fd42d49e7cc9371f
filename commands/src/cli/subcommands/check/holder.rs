//! Which ports a running node has, as Linux shows under `/proc`.
//!
//! The node cannot be asked, since its HTTP port or its token may be what was edited.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// The local ports for `protocol`, `udp` or `tcp`, of the processes that have one of `stores` open.
/// It is `None` if no such process with a port can be seen, as from another container or system.
pub fn ports(stores: &[PathBuf], protocol: &str) -> Option<BTreeSet<u16>> {
    let stores: Vec<_> = stores.iter().filter_map(|store| store.canonicalize().ok()).collect();
    let mut ports = BTreeSet::new();
    for process in fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path()) {
        let files = open_files(&process);
        if stores.iter().any(|store| files.contains(store)) {
            for table in [protocol.to_owned(), format!("{protocol}6")] {
                let table = fs::read_to_string(process.join("net").join(table)).unwrap_or_default();
                let sockets = table.lines().filter_map(socket);
                ports.extend(sockets.filter(|(_, name)| files.contains(name)).map(|own| own.0));
            }
        }
    }
    Some(ports).filter(|ports| !ports.is_empty())
}

fn open_files(process: &Path) -> BTreeSet<PathBuf> {
    let descriptors = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
    descriptors.filter_map(|entry| fs::read_link(entry.path()).ok()).collect()
}

/// The local port in a row of a table of sockets, and the socket's name among open files.
fn socket(row: &str) -> Option<(u16, PathBuf)> {
    let column = |index| row.split_whitespace().nth(index);
    let port = u16::from_str_radix(column(1)?.rsplit_once(':')?.1, 16).ok()?;
    Some((port, format!("socket:[{}]", column(9)?).into()))
}
