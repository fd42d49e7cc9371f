//! Backups: an application's state in a file, from which a new chain can begin.

mod error;
mod format;
pub(crate) mod origin;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use rota_engine::{Application, BoxError, Committee, Digest, Epoch, Export, Height, Shard};

use self::format::{Fault, Header};
use super::files;

pub use error::BackupError;

/// A file with an application's state, and no key or voting record. It has been checked.
///
/// It is for when a committee has lost its quorum for good. A new committee, with another network
/// name, begins a new chain whose first state is the backup's. Each of its nodes needs the backup
/// whenever its application is at height 0, so keep the file for as long as that chain runs.
///
/// ```
/// use rota::config::Backup;
/// use rota::*;
///
/// # #[derive(Default)]
/// # struct Sum(Height, u64);
/// # impl Application for Sum {
/// #     fn last_applied(&self) -> (Height, Digest) { (self.0, Digest::of("sum", &self.1)) }
/// #     fn apply(&mut self, _: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
/// #         Err("no node runs here".into())
/// #     }
/// #     fn snapshots(&mut self) -> Option<&mut dyn Snapshots> { Some(self) }
/// # }
/// # impl Snapshots for Sum {
/// #     fn export(&mut self) -> Result<Export, BoxError> {
/// #         let frozen = self.1;
/// #         Ok(Box::new(move |out| Ok(out.write_all(&frozen.to_le_bytes())?)))
/// #     }
/// #     fn import(&mut self, height: Height, mut bytes: &mut dyn std::io::Read) -> Result<(), BoxError> {
/// #         *self = Self(height, borsh::from_reader(&mut bytes)?);
/// #         Ok(())
/// #     }
/// # }
/// # let (key, address) = (SecretKey::from_seed([7; 32]).public_key(), "127.0.0.1:7000".into());
/// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
/// # let old = Committee::new(CommitteeSpec::new("old", vec![only.clone()]))?;
/// # let new = Committee::new(CommitteeSpec::new("new", vec![only]))?;
/// # let dir = tempfile::tempdir()?;
/// # let file = dir.path().join("sum.backup");
/// let mut sum = Sum(Height(9), 42);
/// Backup::create(&file, &old, sum.last_applied().0, sum.export()?)?;
///
/// // On every start of a node of the new chain. Give both of these to `Host::add_shard`.
/// let mut sum = Sum::default();
/// let committee = Backup::open(&file)?.restore(&new, &mut sum)?;
/// assert_eq!((sum.0, sum.1), (Height(0), 42));
/// assert!(committee.spec().network.starts_with("new from backup "));
/// # Ok::<(), BoxError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Backup {
    path: PathBuf,
    header: Header,
    id: Digest,
}

impl Backup {
    /// Writes what `export` gives, which is the state at `height` of `committee`'s chain. The file is
    /// private to its owner, and gets its name only once it has been synced and read back.
    ///
    /// # Errors
    /// If `path` exists or cannot be written, or the export fails.
    pub fn create(
        path: impl AsRef<Path>,
        committee: &Committee,
        height: Height,
        export: Export,
    ) -> Result<Self, BackupError> {
        Self::save(path.as_ref(), |out| Self::write(out, committee, height, export), |_| Ok(()))
    }

    /// Reads the whole file, and checks it.
    ///
    /// # Errors
    /// If it is no backup, is damaged, or has a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, BackupError> {
        Self::read(path.as_ref(), |_| Ok(()))
    }

    /// The hash of the application's snapshot. Equal snapshots have the same id, whatever their heights.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// The network that it was taken from.
    pub fn network(&self) -> &str {
        &self.header.network
    }

    /// The shard that it was taken from.
    pub fn shard(&self) -> Shard {
        self.header.shard
    }

    /// The last block of the old chain that its state includes.
    pub fn height(&self) -> Height {
        self.header.height
    }

    /// The committee with which nodes run a chain that begins from this backup, and with which its
    /// proofs verify: `committee`, with ` from backup ` and the [`id`](Self::id) after the network's
    /// name. So nodes with different backups, or with none, refuse each other and log both names.
    /// A committee that has this ending already, as the chain's later ones do, stays as it is.
    ///
    /// # Errors
    /// If `committee` has the old network's name, names another backup, or cannot begin a chain.
    pub fn committee(&self, committee: &Committee) -> Result<Committee, BackupError> {
        match origin::split(&committee.spec().network) {
            (_, Some(wanted)) if wanted != self.id => {
                Err(BackupError::OtherBackup { wanted, found: self.id })
            }
            (name, _) if name == origin::split(self.network()).0 => {
                Err(BackupError::SameNetwork(name.into()))
            }
            (_, None) if committee.epoch() != Epoch(0) => {
                Err(BackupError::LaterEpoch(committee.epoch()))
            }
            _ => Ok(origin::bind(committee.clone(), self.id)?),
        }
    }

    /// Has `application` import the state as that of height 0, unless it has applied a block
    /// already. Gives the [`committee`](Self::committee) to start its node with.
    ///
    /// # Errors
    /// As for `committee`, or if the application has no [`Snapshots`](crate::Snapshots) or its
    /// import fails.
    pub fn restore(
        &self,
        committee: &Committee,
        application: &mut impl Application,
    ) -> Result<Committee, BackupError> {
        let committee = self.committee(committee)?;
        if application.last_applied().0 == Height(0) {
            let import = |state: &mut dyn Read| {
                application
                    .snapshots()
                    .ok_or("the application has no snapshots")?
                    .import(Height(0), state)
            };
            if Self::read(&self.path, import)?.id != self.id {
                return Err(BackupError::of(Fault::Damaged("it changed while in use"), &self.path));
            }
        }
        Ok(committee)
    }

    /// Writes the bytes of a backup to a stream.
    pub(crate) fn write(
        out: &mut dyn Write,
        committee: &Committee,
        height: Height,
        export: Export,
    ) -> Result<(), BoxError> {
        let (network, shard) = (committee.spec().network.clone(), committee.spec().shard);
        format::write(out, &Header { network, shard, height }, export)
    }

    /// As [`create`](Self::create), with the bytes that `fill` writes, if `check` takes their state.
    pub(crate) fn save(
        path: &Path,
        fill: impl FnOnce(&mut dyn Write) -> Result<(), BoxError>,
        check: impl FnOnce(&mut dyn Read) -> Result<(), BoxError>,
    ) -> Result<Self, BackupError> {
        let failed = |error: BoxError| BackupError::Write { path: path.into(), error };
        if path.symlink_metadata().is_ok() {
            return Err(BackupError::Exists(path.into()));
        }
        let draft = tempfile::Builder::new().suffix(".partial").tempfile_in(files::parent(path));
        let mut draft = draft.map_err(|error| failed(error.into()))?;
        fill(draft.as_file_mut()).and_then(|()| Ok(draft.as_file().sync_all()?)).map_err(failed)?;
        let Self { header, id, .. } =
            Self::read(draft.path(), check).map_err(|error| failed(error.into()))?;
        match draft
            .persist_noclobber(path)
            .map_err(io::Error::from)
            .and_then(|_| files::sync_parent(path))
        {
            Ok(()) => Ok(Self { path: path.into(), header, id }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(BackupError::Exists(path.into()))
            }
            Err(error) => Err(failed(error.into())),
        }
    }

    /// As [`open`](Self::open), and gives `take` the state on the way.
    pub(crate) fn read(
        path: &Path,
        take: impl FnOnce(&mut dyn Read) -> Result<(), BoxError>,
    ) -> Result<Self, BackupError> {
        let read = || format::read(BufReader::new(File::open(path).map_err(Fault::Io)?), take);
        let (header, id) = read().map_err(|fault| BackupError::of(fault, path))?;
        Ok(Self { path: path.into(), header, id })
    }
}
