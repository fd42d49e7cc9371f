//! Runs each target on fixed inputs, and on what the fuzzers have found.

use std::fs;
use std::path::Path;

fn passes(name: &str, target: fn(&[u8]), count: u64) {
    for seed in 0..count {
        let mut rng = fastrand::Rng::with_seed(seed);
        target(&(0..rng.usize(..1500)).map(|_| rng.u8(..)).collect::<Vec<_>>());
    }
    let findings = Path::new(env!("CARGO_MANIFEST_DIR")).join("findings").join(name);
    if findings.exists() {
        for file in fs::read_dir(findings).unwrap() {
            let path = file.unwrap().path();
            println!("{}", path.display());
            target(&fs::read(path).unwrap());
        }
    }
}

#[test]
fn wire() {
    passes("wire", crate::wire, 500);
}

#[test]
fn journal() {
    passes("journal", crate::journal, 500);
}

/// The engine's own tests run hundreds more, optimised.
#[test]
fn replica() {
    passes("replica", crate::replica, 5);
}
