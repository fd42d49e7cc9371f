//! Keeping other users out of a data directory.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

/// Sees that `dir` exists and that only its owner can enter it. Missing parents are created with
/// mode 0700 too, and those that exist are left as they are.
///
/// Only a directory's owner can change its mode. One that belongs to another user, as a mounted
/// volume may, is left as it is, with a warning in the log.
///
/// # Errors
/// If the directory cannot be created or changed for any other reason.
pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    // An empty path stands for the working directory.
    let dir = if dir.as_os_str().is_empty() { Path::new(".") } else { dir };
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mode = fs::metadata(dir)?.permissions().mode() & 0o7777;
    if mode & 0o077 == 0 {
        return Ok(());
    }
    match fs::set_permissions(dir, Permissions::from_mode(mode & !0o077)) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            tracing::warn!(
                event = "data_exposed",
                ?dir,
                "the directory has mode {mode:04o}, and only its owner can change that to 0700"
            );
            Ok(())
        }
        outcome => outcome,
    }
}
