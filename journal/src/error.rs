use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("there is no journal at {path}: give a journal directory or an exported file")]
    Missing { path: PathBuf },
    #[error(
        "the journal at {path} is locked by a running controller: read it through that controller's admin port, \
         as http://HOST:PORT, or stop the controller"
    )]
    Locked { path: PathBuf },
    #[error("{path} is not a Tenon journal ({detail}): check the path; a new journal needs an empty directory")]
    Foreign { path: PathBuf, detail: String },
    #[error(
        "the journal at {path} was written by a newer Tenon (format {found}, and this one reads up to {supported}): \
         upgrade Tenon, or use another directory"
    )]
    Newer { path: PathBuf, found: u32, supported: u32 },
    /// `position` is the first that cannot be trusted. It is `None` when the damage is outside the records.
    #[error(
        "the journal at {path} is damaged{}: {detail}; restore it from a copy, or move it aside to start a new one",
        position.map(|position| format!(" at position {position}")).unwrap_or_default()
    )]
    Damaged { path: PathBuf, position: Option<u64>, detail: String },
    #[error("cannot {action} {path}: {cause}")]
    Io { path: PathBuf, action: &'static str, cause: io::Error },
}

impl Error {
    /// Whether the machine is at fault and not the journal, so that another attempt may work.
    pub fn is_transient(&self) -> bool {
        use io::ErrorKind::{OutOfMemory, QuotaExceeded, ReadOnlyFilesystem, StorageFull, WouldBlock};
        use rustix::io::Errno;
        let too_many_files = [Errno::MFILE, Errno::NFILE];
        let is_passing = |cause: &io::Error| {
            matches!(cause.kind(), StorageFull | QuotaExceeded | ReadOnlyFilesystem | OutOfMemory | WouldBlock)
                || Errno::from_io_error(cause).is_some_and(|it| too_many_files.contains(&it))
        };
        matches!(self, Self::Io { cause, .. } if is_passing(cause))
    }

    pub(crate) fn damaged(path: &Path, position: Option<u64>, detail: impl Into<String>) -> Self {
        Self::Damaged { path: path.into(), position, detail: detail.into() }
    }

    pub(crate) fn foreign(path: &Path, detail: impl Into<String>) -> Self {
        Self::Foreign { path: path.into(), detail: detail.into() }
    }
}

pub(crate) trait IoContext<T> {
    /// Completes "cannot ACTION PATH".
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn cannot(self, action: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|cause| Error::Io { path: path.into(), action, cause })
    }
}
