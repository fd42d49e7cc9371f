//! The store's files. Each appears by a rename, so a crash leaves it whole or absent.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use redb::Database;

use super::error::KvError;

/// It has a file of its own because opening the database writes to it.
const FORMAT: u32 = 1;

/// All of the database that is held in memory, unwritten pages included.
const CACHE_BYTES: usize = 64 << 20;

pub(super) fn open(dir: &Path) -> Result<Database, KvError> {
    rota_storage::create_private_dir(dir).map_err(at(dir))?;
    let (format, state) = (dir.join("format"), dir.join("state.redb"));
    let has_state = state.try_exists().map_err(at(&state))?;
    match fs::read_to_string(&format) {
        Ok(text) => check_format(&text)?,
        Err(error) if error.kind() == io::ErrorKind::NotFound && !has_state => {
            create(&format, |draft| fs::write(draft, format!("{FORMAT}\n")).map_err(at(draft)))?;
        }
        Err(error) => return Err(at(&format)(error)),
    }
    if !has_state {
        create(&state, |draft| Ok(Database::create(draft)?.close()?))?;
    }
    Ok(Database::builder().set_cache_size(CACHE_BYTES).open(state)?)
}

/// Changes nothing.
pub(super) fn check(dir: &Path) -> Result<(), KvError> {
    let format = dir.join("format");
    match fs::read_to_string(&format) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        text => check_format(&text.map_err(at(&format))?),
    }
}

fn check_format(text: &str) -> Result<(), KvError> {
    match text.trim().parse() {
        Ok(FORMAT) => Ok(()),
        Ok(found) if found > FORMAT => Err(KvError::NewerFormat { found, supported: FORMAT }),
        _ => Err(KvError::Damaged("its `format` file holds no version")),
    }
}

fn create(path: &Path, fill: impl FnOnce(&Path) -> Result<(), KvError>) -> Result<(), KvError> {
    let draft = path.with_extension("new");
    let file = File::create(&draft).map_err(at(&draft))?;
    fill(&draft)?;
    file.sync_all().map_err(at(&draft))?;
    fs::rename(&draft, path).map_err(at(path))?;
    let dir = path.with_file_name(".");
    File::open(&dir).and_then(|dir| dir.sync_all()).map_err(at(&dir))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> KvError {
    move |cause| KvError::File { path: path.to_owned(), cause }
}
