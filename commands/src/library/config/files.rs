//! Reading small text files, and creating them without overwriting.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::error::ConfigError;

/// Several times the largest committee, with the longest names.
const MAX_FILE_BYTES: usize = 1 << 20;

pub(super) fn open(path: &Path) -> Result<File, ConfigError> {
    File::open(path).map_err(|error| ConfigError::Read { path: path.into(), error })
}

/// The text of `file`, without a byte order mark.
pub(super) fn read_text(file: &File, path: &Path) -> Result<String, ConfigError> {
    let unreadable = |error| ConfigError::Read { path: path.into(), error };
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(unreadable(io::Error::other("it is larger than 1 MiB")));
    }
    let text = str::from_utf8(&bytes).map_err(|error| ConfigError::Invalid {
        path: path.into(),
        line: line_at(&bytes, error.valid_up_to()),
        cause: "this is not UTF-8 text: save the file as UTF-8".into(),
    })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(super) fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// Creates `path`, which has `mode` from its first instant, and syncs it and its directory.
pub(super) fn create(path: &Path, mode: u32, text: &str) -> Result<(), ConfigError> {
    let write = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        sync_parent(path)
    };
    write().map_err(|error| ConfigError::Create { path: path.into(), error })
}

/// Like [`create`], for a file that nobody would think to remove if a crash left half of it. It
/// replaces any file at `path`.
pub(super) fn create_whole(path: &Path, mode: u32, text: &str) -> Result<(), ConfigError> {
    let draft = path.with_added_extension("new");
    // If one is there and stays, `create` says so.
    let _ = fs::remove_file(&draft);
    create(&draft, mode, text)?;
    let renamed = fs::rename(&draft, path).and_then(|()| sync_parent(path));
    renamed.map_err(|error| ConfigError::Create { path: path.into(), error })
}

/// Gives `path` new text in one step. It keeps its mode, and a link to it stays a link.
pub(super) fn replace(path: &Path, text: &str) -> Result<(), ConfigError> {
    let write = || {
        let target = fs::canonicalize(path)?;
        let draft = target.with_extension("new");
        let mut file = File::create(&draft)?;
        file.set_permissions(fs::metadata(&target)?.permissions())?;
        file.write_all(text.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, &target)?;
        sync_parent(&target)
    };
    write().map_err(|error| ConfigError::Create { path: path.into(), error })
}

pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
