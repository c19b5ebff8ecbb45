//! Memory maps and read-ahead: the store's calls to the operating system.
#![allow(unsafe_code)]

use std::ops::Range;

use memmap2::{Mmap, MmapOptions};
use outgrow_runtime::{IoContext, Result};

use super::ColumnFile;

/// Maps `span` of `file`. A map of its own bounds how much of the file can become resident.
pub(super) fn map(file: &ColumnFile, span: &Range<u64>) -> Result<Mmap> {
    let mut options = MmapOptions::new();
    options.offset(span.start).len((span.end - span.start) as usize);
    // SAFETY: a column file is never written to or shortened once it is read, and its size was
    // checked against the layout that `span` comes from.
    unsafe { options.map(&file.file) }.cannot("map", file.path())
}

/// Faults `part` of `map` in at once, so that a failed read is an error here and not a signal later.
pub(super) fn populate(map: &Mmap, part: Range<usize>, file: &ColumnFile) -> Result<()> {
    #[cfg(target_os = "linux")]
    match map.advise_range(memmap2::Advice::PopulateRead, part.start, part.len()) {
        // Kernels before 5.14 do not know this advice, and fault pages in as they are touched.
        Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => {}
        Err(cause) if cause.raw_os_error() == Some(libc::EFAULT) => {
            let problem = "it was cut short while in use, or the disk cannot read it";
            return Err(outgrow_runtime::Error::corrupt(file.path(), problem));
        }
        outcome => outcome.cannot("read", file.path())?,
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (map, part, file);
    Ok(())
}

/// Starts writing `span` to the disk, so that the sync at the end has little left to wait for.
pub(super) fn start_write_back(file: &ColumnFile, span: &Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let (start, length) = (span.start as _, (span.end - span.start) as _);
        // SAFETY: the descriptor is open, and the call touches no memory of this process.
        unsafe {
            libc::sync_file_range(file.file.as_raw_fd(), start, length, libc::SYNC_FILE_RANGE_WRITE)
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, span);
}

/// Asks for `span` to be read into the page cache in the background.
pub(super) fn read_ahead(file: &ColumnFile, span: &Range<u64>) {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let (start, length) = (span.start as libc::off_t, (span.end - span.start) as libc::off_t);
        // SAFETY: the descriptor is open, and the call touches no memory of this process.
        unsafe {
            libc::posix_fadvise(file.file.as_raw_fd(), start, length, libc::POSIX_FADV_WILLNEED)
        };
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, span);
}

/// Whether the end of `span` is in the page cache. It never waits for the disk.
pub(super) fn is_cached(file: &ColumnFile, span: &Range<u64>) -> bool {
    #[cfg(target_os = "linux")]
    {
        use std::os::fd::AsRawFd;
        let mut byte = 0u8;
        let buffer = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let (descriptor, last) = (file.file.as_raw_fd(), span.end.saturating_sub(1) as libc::off_t);
        // SAFETY: the descriptor is open, and the call writes only to `byte`.
        unsafe { libc::preadv2(descriptor, &buffer, 1, last, libc::RWF_NOWAIT) == 1 }
    }
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (file, span);
        false
    }
}
