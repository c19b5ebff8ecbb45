//! The one way a result reaches its final name: write, sync, rename, sync the folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{IoContext, Result};

/// A file that appears under its name whole, or not at all. Dropping it discards it.
#[derive(Debug)]
pub struct AtomicFile {
    writer: BufWriter<NamedTempFile>,
    path: PathBuf,
}

impl AtomicFile {
    /// Starts a file that will replace `path` on [`commit`](Self::commit).
    pub fn create(path: &Path) -> Result<Self> {
        // Renaming over a link or a device would destroy it.
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        if fs::metadata(&path).is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it is not a regular file")).cannot("write", &path);
        }
        let temporary = tempfile::Builder::new()
            .prefix(".outgrow-")
            .suffix(".partial")
            .make_in(folder_of(&path), |name| File::create_new(name))
            .cannot("write", &path)?;
        Ok(Self { writer: BufWriter::with_capacity(1 << 16, temporary), path })
    }

    /// The final name.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the contents durable and gives them their final name.
    pub fn commit(self) -> Result<()> {
        let Self { writer, path } = self;
        let temporary = writer.into_inner().map_err(|e| e.into_error()).cannot("write", &path)?;
        temporary.as_file().sync_all().cannot("write", &path)?;
        let mut name = temporary.into_temp_path();
        rename_durably(&name, &path)?;
        name.disable_cleanup(true);
        Ok(())
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Renames a file or folder whose contents are already synced, and syncs the new name.
pub fn rename_durably(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).cannot("write", to)?;
    File::open(folder_of(to)).and_then(|folder| folder.sync_all()).cannot("write", to)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_file_stands_until_the_commit() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        fs::write(&path, "old").unwrap();
        for (commit, expected) in [(false, "old"), (true, "new")] {
            let mut file = AtomicFile::create(&path).unwrap();
            file.write_all(b"new").unwrap();
            if commit {
                file.commit().unwrap();
            } else {
                drop(file);
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), expected);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
        }
    }

    #[test]
    fn a_folder_is_not_replaced() {
        let folder = tempfile::tempdir().unwrap();
        assert!(AtomicFile::create(folder.path()).unwrap_err().to_string().contains("regular"));
    }
}
