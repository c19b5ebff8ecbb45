//! A disk that fails on demand, under one folder.
//!
//! The linker binds this test program's calls to `write`, `fsync`, `rename` and the like to the
//! functions here instead of the C library's. So every write of every crate is seen, and the
//! product needs no hook.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_char, c_int, c_long, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Action {
    Write,
    Sync,
    Rename,
}

/// What was done, and to which file. For a rename that is the old name.
pub type Call = (Action, PathBuf);

struct Watch {
    folder: PathBuf,
    failing: Range<usize>,
    calls: Vec<Call>,
}

fn watches() -> MutexGuard<'static, Vec<Watch>> {
    static WATCHES: Mutex<Vec<Watch>> = Mutex::new(Vec::new());
    WATCHES.lock().unwrap()
}

/// Runs `work`, failing the calls under `folder` whose numbers are in `failing`.
pub fn watch<T>(folder: &Path, failing: Range<usize>, work: impl FnOnce() -> T) -> (T, Vec<Call>) {
    watches().push(Watch { folder: folder.to_owned(), failing, calls: Vec::new() });
    let outcome = work();
    let watch = watches().extract_if(.., |watch| watch.folder == folder).next().unwrap();
    (outcome, watch.calls)
}

fn pass_on(action: Action, path: PathBuf, call: impl FnOnce() -> c_long) -> c_long {
    let fails =
        watches().iter_mut().find(|one| path.starts_with(&one.folder)).is_some_and(|watch| {
            watch.calls.push((action, path));
            watch.failing.contains(&(watch.calls.len() - 1))
        });
    if !fails {
        return call();
    }
    // SAFETY: the pointer is to this thread's own `errno`.
    unsafe { *libc::__errno_location() = libc::ENOSPC };
    -1
}

macro_rules! intercept {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $call:ident, $action:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(file: c_int, $($argument: $type),*) -> $result {
            let path = std::fs::read_link(format!("/proc/self/fd/{file}")).unwrap_or_default();
            // SAFETY: the arguments are the caller's, for the same call.
            let call = || unsafe { libc::syscall(libc::$call, file, $($argument),*) };
            let result = pass_on(Action::$action, path.clone(), call) as $result;
            if libc::$call == libc::SYS_ftruncate && result == 0 {
                crate::small_disk::note_use(&path);
            }
            result
        }
    )*};
}

intercept! {
    write(bytes: *const c_void, length: usize) -> isize = SYS_write, Write;
    writev(pieces: *const libc::iovec, count: c_int) -> isize = SYS_writev, Write;
    pwrite64(bytes: *const c_void, length: usize, offset: i64) -> isize = SYS_pwrite64, Write;
    ftruncate64(length: i64) -> c_int = SYS_ftruncate, Write;
    fsync() -> c_int = SYS_fsync, Sync;
    fdatasync() -> c_int = SYS_fdatasync, Sync;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the caller gives a C string.
    let path = OsStr::from_bytes(unsafe { CStr::from_ptr(from) }.to_bytes()).into();
    // SAFETY: the arguments are the caller's, for an equivalent call.
    let call = || unsafe { libc::renameat(libc::AT_FDCWD, from, libc::AT_FDCWD, to) }.into();
    pass_on(Action::Rename, path, call) as c_int
}
