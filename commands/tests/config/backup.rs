//! Backups, as an embedder makes and restores them.

use std::fs;
use std::io::Read;
use std::path::Path;

use rota::config::{Backup, BackupError};
use rota::*;

/// Its state is any bytes.
#[derive(Default)]
struct Blob(Height, Vec<u8>);

impl Application for Blob {
    fn last_applied(&self) -> (Height, Digest) {
        (self.0, Digest::of("blob", &self.1))
    }

    fn apply(&mut self, _: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        Err("no node runs here".into())
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Blob {
    fn export(&mut self) -> Result<Export, BoxError> {
        let frozen = self.1.clone();
        Ok(Box::new(move |out| Ok(out.write_all(&frozen)?)))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn Read) -> Result<(), BoxError> {
        *self = Self(height, Vec::new());
        Ok(bytes.read_to_end(&mut self.1).map(drop)?)
    }
}

fn committee(network: &str) -> Committee {
    let (key, address) = (SecretKey::from_seed([7; 32]).public_key(), "127.0.0.1:7000".into());
    let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
    Committee::new(CommitteeSpec::new(network, vec![only])).unwrap()
}

fn create(path: &Path, state: &[u8]) -> Result<Backup, BackupError> {
    Backup::create(
        path,
        &committee("old"),
        Height(9),
        Blob(Height(9), state.into()).export().unwrap(),
    )
}

#[test]
fn a_state_of_any_length_comes_back_but_only_at_height_0() {
    for length in [0, 1, 256 << 10, 700_000] {
        let (dir, state) =
            (tempfile::tempdir().unwrap(), (0..length).map(|it| it as u8).collect::<Vec<_>>());
        create(&dir.path().join("file"), &state).unwrap();
        let backup = Backup::open(dir.path().join("file")).unwrap();
        assert_eq!((backup.network(), backup.height()), ("old", Height(9)));
        let (mut fresh, mut advanced) = (Blob::default(), Blob(Height(1), b"later".into()));
        let first = backup.restore(&committee("new"), &mut fresh).unwrap();
        assert_eq!(backup.restore(&first, &mut advanced).unwrap().id(), first.id());
        assert!(fresh.1 == state && advanced.1 == b"later");
    }
}

#[test]
fn a_committee_is_bound_to_one_state_and_a_new_name() {
    let dir = tempfile::tempdir().unwrap();
    let [one, other] =
        ["one", "other"].map(|it| create(&dir.path().join(it), it.as_bytes()).unwrap());
    let bound = one.committee(&committee("new")).unwrap();
    assert_ne!(bound.id(), other.committee(&committee("new")).unwrap().id());
    assert!(matches!(other.committee(&bound), Err(BackupError::OtherBackup { .. })));
    assert!(matches!(one.committee(&committee("old")), Err(BackupError::SameNetwork(_))));
    assert!(matches!(one.committee(&committee(&"x".repeat(200))), Err(BackupError::Committee(_))));
}

#[test]
fn the_format_never_changes_and_any_byte_changed_missing_or_added_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    create(&file, b"state").unwrap();
    let good = fs::read(&file).unwrap();
    let (contents, checksum) = good.split_at(good.len() - 32);
    let header = b"rota backup\n\x01\0\0\0\x03\0\0\0old\0\0\0\0\x09\0\0\0\0\0\0\0";
    assert_eq!(contents, [&header[..], b"\x05\0\0\0state\0\0\0\0"].concat());
    assert_eq!(
        hex::encode(checksum),
        "337af9699f97d5fc08375e73edac2db87650651d598f29cc87b0140c253680bb"
    );
    let changed =
        (0..good.len()).map(|at| [&good[..at], &[good[at] ^ 0x81], &good[at + 1..]].concat());
    let cut = (0..good.len()).map(|end| good[..end].to_vec());
    for bytes in changed.chain(cut).chain([[&good[..], &[0]].concat()]) {
        fs::write(&file, &bytes).unwrap();
        assert!(Backup::open(&file).is_err(), "{bytes:?}");
    }
}

#[test]
fn an_export_that_fails_leaves_no_file_and_one_that_exists_stays() {
    let dir = tempfile::tempdir().unwrap();
    let file = dir.path().join("file");
    let failing: Export = Box::new(|out| {
        out.write_all(&vec![0; 1 << 20])?;
        Err("broken".into())
    });
    assert!(Backup::create(&file, &committee("old"), Height(1), failing).is_err());
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);

    let rival = file.clone();
    let overtaken: Export = Box::new(|_| Ok(fs::write(rival, "first")?));
    let outcome = Backup::create(&file, &committee("old"), Height(1), overtaken);
    assert!(matches!(outcome, Err(BackupError::Exists(_))));
    assert_eq!(fs::read_to_string(file).unwrap(), "first");
}
