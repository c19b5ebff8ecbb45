//! What the file system says about a folder.

use std::path::Path;

use crate::{Error, ErrorKind, MIB, Result, format_size};

/// Refuses to start on `bytes` of files, named by `purpose`, that `folder` has no room for.
pub fn require_disk_space(folder: &Path, bytes: u64, purpose: &str) -> Result<()> {
    let needed = bytes.saturating_add(MIB);
    // Some network and virtual file systems report no size at all.
    let status = rustix::fs::statvfs(folder).ok().filter(|status| status.f_blocks > 0);
    match status.map(|status| status.f_bavail.saturating_mul(status.f_frsize)) {
        Some(free) if free < needed => {
            let (needed, free) = (format_size(needed), format_size(free));
            let message = format!(
                "{purpose} needs {needed} in {}, where {free} is free; \
                 free some space, or name another folder with --out or --scratch",
                folder.display()
            );
            Err(Error::new(ErrorKind::Io, message))
        }
        _ => Ok(()),
    }
}

/// Whether files in `folder` are held in memory rather than on a disk.
#[cfg(target_os = "linux")]
pub(crate) fn is_memory_backed(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58f6;
    rustix::fs::statfs(folder).is_ok_and(|status| [TMPFS, RAMFS].contains(&(status.f_type as u32)))
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn is_memory_backed(_folder: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_the_disk_holds_is_refused() {
        let folder = std::env::temp_dir();
        let refusal = require_disk_space(&folder, 1 << 60, "the store").unwrap_err().to_string();
        assert!(refusal.starts_with("the store needs") && refusal.contains("is free"), "{refusal}");
        require_disk_space(&folder, 1, "a byte").unwrap();
    }
}
