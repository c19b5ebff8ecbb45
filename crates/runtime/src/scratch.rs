//! Named scratch folders, each locked by its owner so that a dead run's can be reclaimed.

use std::fs::{self, File};
use std::path::Path;

use tempfile::TempDir;

use crate::{IoContext, Result};

const PREFIX: &str = ".outgrow-scratch-";

/// A folder that is removed on drop, or by the next run if this process dies.
#[derive(Debug)]
pub struct ScratchDir {
    folder: TempDir,
    _lock: File,
}

impl ScratchDir {
    /// Makes a folder inside `parent`, first removing those whose owners are gone.
    pub fn create_in(parent: &Path) -> Result<Self> {
        reclaim(parent);
        loop {
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .tempdir_in(parent)
                .cannot("make a scratch folder in", parent)?;
            let lock = File::open(folder.path()).and_then(|lock| lock.lock().map(|()| lock));
            // Another run may have reclaimed the folder before it was locked.
            if folder.path().exists() {
                return Ok(Self { _lock: lock.cannot("lock", folder.path())?, folder });
            }
        }
    }

    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

/// Best effort: leftovers of another user cannot be removed, and do not stop this run.
fn reclaim(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = File::open(entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reclaims_dead_folders_and_leaves_live_ones() {
        let parent = tempfile::tempdir().unwrap();
        let live = ScratchDir::create_in(parent.path()).unwrap();
        let dead = parent.path().join(format!("{PREFIX}dead"));
        let foreign = parent.path().join("data");
        fs::create_dir(&dead).unwrap();
        fs::create_dir(&foreign).unwrap();
        let _next = ScratchDir::create_in(parent.path()).unwrap();
        assert!(live.path().exists() && foreign.exists() && !dead.exists());
    }
}
