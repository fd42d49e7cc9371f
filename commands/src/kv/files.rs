//! From a directory to a state: opening it, upgrading it, and checking it at rest.

use std::fs::File;
use std::io;
use std::path::Path;
use std::{panic, thread};

use redb::backends::FileBackend;
use redb::{Builder, Database, StorageBackend};
use rota_engine::{Digest, Height};

use super::disk::checked::{CheckedFile, Scrubber};
use super::disk::damage::Damage;
use super::disk::directory::{self, Directory, Format};
use super::disk::overlay::Overlay;
use super::error::KvError;
use super::state::{IMPORT_STEP_BYTES, State};

/// All of the database that is held in memory, unwritten pages included.
const CACHE_BYTES: usize = 64 << 20;

/// A state, with the means to find and to note damage in its file.
pub(super) struct Loaded {
    pub state: State,
    pub damage: Damage,
    pub scrubber: Scrubber,
}

impl Loaded {
    /// The state in `file`, or an empty one if the file is empty.
    pub fn new(
        builder: &Builder,
        file: impl StorageBackend,
        damage: &Damage,
    ) -> Result<Self, KvError> {
        let file = CheckedFile::new(file, damage.clone());
        let scrubber = file.scrubber();
        let state = damage.guard(|| State::load(builder.create_with_backend(file)?))?;
        Ok(Self { state, damage: damage.clone(), scrubber })
    }
}

/// The state in `dir`, in the present format. One that is found damaged gives way to an empty one.
pub(super) fn open(dir: &Directory) -> Result<Loaded, KvError> {
    dir.clear_if_garbled()?;
    if let Some((Format::Plain, old)) = directory::read_state(dir.path())? {
        unless_damaged(dir, |damage| upgrade(dir, old, damage))?;
    }
    let load = |damage: &Damage| {
        let file = dir.open_state(|new| create(new).map(drop))?;
        Loaded::new(&builder(), damage.guard(|| existing(file))?, damage)
    };
    unless_damaged(dir, load)?.map_or_else(|| load(&Damage::default()), Ok)
}

/// Checks every byte of the store in `dir`, and its records against its root. Gives its height, if
/// there is a store. It changes nothing, and the store must not be in use.
pub(crate) fn verify(dir: &Path) -> Result<Option<Height>, KvError> {
    let Some((format, file)) = directory::read_state(dir)? else { return Ok(None) };
    let damage = Damage::default();
    damage.guard(|| {
        let mut state = match format {
            Format::Plain => load_untouched(existing(file)?)?,
            Format::Checked => {
                let file = CheckedFile::new(existing(file)?, damage.clone());
                let (scrubber, mut offset) = (file.scrubber(), 0);
                while let Some(next) = scrubber.step(offset).map_err(redb::StorageError::from)? {
                    offset = next;
                }
                load_untouched(file)?
            }
        };
        state.freeze()?.write(&mut io::sink())?;
        Ok(Some(state.height))
    })
}

/// The height and the root from which [`open`] would start. It changes nothing,
/// and the store must not be in use.
pub(crate) fn last_checkpoint(dir: &Path) -> Result<(Height, Digest), KvError> {
    let Some((format, file)) = directory::read_state(dir)? else { return Ok(Default::default()) };
    let damage = Damage::default();
    let state = damage.guard(|| match format {
        Format::Plain => load_untouched(existing(file)?),
        Format::Checked => {
            let file = Overlay::new(CheckedFile::new(existing(file)?, damage.clone()));
            State::load(builder().create_with_backend(file)?)
        }
    })?;
    Ok((state.height, state.root))
}

fn unless_damaged<T>(
    dir: &Directory,
    attempt: impl FnOnce(&Damage) -> Result<T, KvError>,
) -> Result<Option<T>, KvError> {
    let damage = Damage::default();
    let outcome = attempt(&damage);
    match damage.finding() {
        Some(finding) => dir.set_aside(finding).map(|()| None),
        None => outcome.map(Some),
    }
}

/// Copies the state as a snapshot would, so that it is checked against its root on the way. The old
/// file stays as it is until the new one is whole.
fn upgrade(dir: &Directory, old: File, damage: &Damage) -> Result<(), KvError> {
    let path = dir.path().display();
    tracing::info!(event = "state_upgrading", dir = %path, "copying the key-value store to format 2");
    let mut old = damage.guard(|| load_untouched(existing(old)?))?;
    let frozen = damage.guard(|| old.freeze())?;
    dir.stage_upgrade(|file| {
        let mut new = create(file)?;
        let (mut reader, mut writer) = io::pipe().map_err(KvError::Stream)?;
        thread::scope(|scope| {
            let export = scope.spawn(move || damage.guard(|| frozen.write(&mut writer)));
            let imported = new.import(old.height, &mut reader, IMPORT_STEP_BYTES);
            drop(reader);
            match export.join().unwrap_or_else(|cause| panic::resume_unwind(cause)) {
                // The import stopped reading, and knows why.
                Ok(()) | Err(KvError::Stream(_)) => imported,
                failure => failure,
            }
        })
    })
}

fn create(file: File) -> Result<State, KvError> {
    Ok(Loaded::new(&builder(), FileBackend::new(file), &Damage::default())?.state)
}

/// The database would take an empty file for a new one.
fn existing(file: File) -> Result<FileBackend, KvError> {
    let file = FileBackend::new(file);
    match file.len().map_err(redb::StorageError::from)? {
        0 => Err(KvError::Damaged("its file is empty")),
        _ => Ok(file),
    }
}

/// Has the database check its own tree of checksums first, which reads all that is in use.
fn load_untouched(file: impl StorageBackend) -> Result<State, KvError> {
    let mut builder = builder();
    builder.set_check_integrity_on_open(true);
    State::load(builder.create_with_backend(Overlay::new(file))?)
}

fn builder() -> Builder {
    let mut builder = Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    builder
}
