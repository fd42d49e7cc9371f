//! From a directory to a state: opening it, upgrading it, and checking it at rest.

use std::io;
use std::path::Path;

use rota_engine::{Digest, Height};

use super::disk::damage::Damage;
use super::disk::directory::{self, Directory, Format};
use super::disk::table::Table;
use super::error::KvError;
use super::state::State;
use super::upgrade;

/// The state in `dir`, in the present format, with the note of any damage that is found in it
/// later. One that is found damaged now gives way to an empty one.
pub(super) fn open(dir: &Directory) -> Result<(State, Damage), KvError> {
    dir.clear_if_garbled()?;
    if directory::format(dir.path())? == Some(Format::Redb) {
        let path = dir.path().display();
        tracing::info!(event = "state_upgrading", dir = %path, "copying the key-value store to format 2");
        if unless_damaged(dir, Format::Redb, |damage| upgrade(dir, damage))?.is_none() {
            dir.remove_state(Format::Runs)?;
        }
    }
    dir.adopt_present_format()?;
    let open = |damage: &Damage| {
        let state = load(&dir.state()?, damage)?;
        state.tidy()?;
        Ok((state, damage.clone()))
    };
    unless_damaged(dir, Format::Runs, open)?.map_or_else(|| open(&Damage::default()), Ok)
}

/// Checks every byte of the store in `dir`, and its records against its root. Gives its height, if
/// there is a store. It changes nothing, and works beside a running node unless [`changes_in_place`].
pub(crate) fn verify(dir: &Path) -> Result<Option<Height>, KvError> {
    let Some(format) = directory::format(dir)? else { return Ok(None) };
    let (path, damage) = (format.state(dir), Damage::default());
    damage.guard(|| match format {
        Format::Redb => {
            upgrade::read(&path, |height, old| old.write(&mut io::sink()).map(|()| height))
        }
        Format::Runs => {
            let state = load(&path, &damage)?;
            let (scrubber, mut offset) = (state.scrubber(), 0);
            while let Some(next) = scrubber.step(offset)? {
                offset = next;
            }
            state.freeze()?.contents().write(&mut io::sink())?;
            Ok(Some(state.height))
        }
    })
}

/// Whether the store in `dir` has format 1, whose file cannot be read while its node runs.
pub(crate) fn changes_in_place(dir: &Path) -> Result<bool, KvError> {
    Ok(directory::format(dir)? == Some(Format::Redb))
}

/// The height and the root from which [`open`] would start. It changes nothing.
pub(crate) fn last_checkpoint(dir: &Path) -> Result<(Height, Digest), KvError> {
    let Some(format) = directory::format(dir)? else { return Ok(Default::default()) };
    let (path, damage) = (format.state(dir), Damage::default());
    damage.guard(|| match format {
        Format::Redb => upgrade::read(&path, |height, old| Ok((height, old.root)))
            .map(Option::unwrap_or_default),
        Format::Runs => load(&path, &damage).map(|state| (state.height, state.root)),
    })
}

fn load(path: &Path, damage: &Damage) -> Result<State, KvError> {
    State::load(Table::open(path, damage)?)
}

fn unless_damaged<T>(
    dir: &Directory,
    format: Format,
    attempt: impl FnOnce(&Damage) -> Result<T, KvError>,
) -> Result<Option<T>, KvError> {
    let damage = Damage::default();
    let outcome = damage.guard(|| attempt(&damage));
    let Some(finding) = damage.finding() else { return outcome.map(Some) };
    drop(outcome);
    dir.set_aside(format, finding).map(|()| None)
}

/// Copies the state as a snapshot would, so that it is checked against its root on the way. The old
/// file stays as it is, and counts until the `format` file says otherwise.
fn upgrade(dir: &Directory, damage: &Damage) -> Result<(), KvError> {
    dir.remove_state(Format::Runs)?;
    let mut new = load(&dir.state()?, damage)?;
    let copied =
        upgrade::read(&Format::Redb.state(dir.path()), |height, old| new.import(height, old));
    drop(new);
    // It may be large, and the disk full.
    copied.map(drop).inspect_err(|_| _ = dir.remove_state(Format::Runs))
}
