//! The smallest embedding.

use std::fs;

use crate::ports::Ports;
use crate::process::{Process, output};

const GUESTBOOK: &str = env!("CARGO_BIN_EXE_guestbook");

#[test]
fn it_fits_in_100_lines_and_is_the_program_in_the_manual() {
    let source = include_str!("../../embeddings/guestbook.rs");
    assert!(source.lines().count() <= 100);
    assert!(include_str!("../../../docs/embedding.md").contains(source));
}

#[test]
fn four_keep_one_book_through_a_kill_and_a_restart_of_all() {
    let (dir, ports) = (tempfile::tempdir().unwrap(), Ports::reserve(4));
    let (dir, address) = (dir.path(), |node| format!("127.0.0.1:{}", ports.base() + node));
    let init = |node| output(GUESTBOOK, dir, &format!("init n{node} n{node} {}", address(node)));
    let entries: String = (0..4).map(init).collect();
    fs::write(dir.join("committee.toml"), format!("network = \"book\"\n{entries}")).unwrap();
    let start = |node| {
        Process::start(GUESTBOOK, dir, &format!("run n{node} committee.toml {}", address(node)))
    };

    let mut nodes: Vec<_> = (0..4).map(start).collect();
    for (number, node) in (1..).zip(&nodes) {
        assert_eq!(node.ask("hello"), format!("entry {number}"));
    }
    assert_eq!(nodes[0].ask(""), "transaction 0 was refused: an entry has 1 to 280 bytes, not 0");

    nodes.pop();
    assert_eq!(nodes[0].ask("one is down"), "entry 5");
    nodes.push(start(3));
    assert_eq!(nodes[3].ask("it is back"), "entry 6");

    // Now only the disks can remember.
    nodes.into_iter().for_each(Process::finish);
    let nodes: Vec<_> = (0..4).map(start).collect();
    assert_eq!(nodes[1].ask("all are back"), "entry 7");
}
