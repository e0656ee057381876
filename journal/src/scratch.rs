//! Temporary copies. Each is locked while it is in use, so one that a killed process left can be told and removed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Once;

use tempfile::TempDir;

pub(crate) const PREFIX: &str = "tenon-copy-";
/// Another process may take a copy for abandoned in the instant before it is locked.
const MAX_ATTEMPTS: usize = 8;

/// A temporary directory, which goes when this is dropped.
pub struct Scratch {
    directory: TempDir,
    _lock: File,
}

impl Scratch {
    /// In `TMPDIR`.
    pub fn new() -> io::Result<Self> {
        static CLEANED: Once = Once::new();
        CLEANED.call_once(|| remove_abandoned(&std::env::temp_dir(), PREFIX));
        Self::within(&std::env::temp_dir())
    }

    pub(crate) fn within(folder: &Path) -> io::Result<Self> {
        let (directory, lock) = create_locked(|| tempfile::Builder::new().prefix(PREFIX).tempdir_in(folder))?;
        Ok(Self { directory, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }
}

/// Gives what `create` made, and the file that holds its lock.
pub(crate) fn create_locked<T: AsRef<Path>>(create: impl Fn() -> io::Result<T>) -> io::Result<(T, File)> {
    for _ in 0..MAX_ATTEMPTS {
        let created = create()?;
        let file = match File::open(&created) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        // Where there are no locks, nothing is taken for abandoned either.
        let is_taken = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
        if !is_taken
            && created.as_ref().metadata().is_ok_and(|it| file.metadata().is_ok_and(|own| own.ino() == it.ino()))
        {
            return Ok((created, file));
        }
    }
    Err(io::Error::other("other processes keep removing temporary files"))
}

/// What cannot be removed is another user's, or is tried again next time.
pub(crate) fn remove_abandoned(folder: &Path, prefix: &str) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(prefix.as_bytes())
            && entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && file.try_lock().is_ok()
        {
            _ = crate::directory::remove(&entry.path());
        }
    }
}
