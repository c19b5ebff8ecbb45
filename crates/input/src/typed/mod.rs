//! Sources that state their types: Parquet, Arrow IPC and batches in memory.

pub(crate) mod convert;
mod flatten;
pub(crate) mod ipc;
mod pages;
pub(crate) mod parquet;
mod row_group;
pub(crate) mod stream;

use std::cell::Cell;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use outgrow_runtime::{Error, Result};

thread_local! {
    static DECODING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread is in a decoder, whose panic becomes an error and so need not be printed.
pub fn is_decoding() -> bool {
    DECODING.get()
}

/// Runs a library's decoder, which may fail or panic on a damaged file.
fn decode<T, E: Display>(name: &str, work: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let was_decoding = DECODING.replace(true);
    let outcome = catch_unwind(AssertUnwindSafe(work));
    DECODING.set(was_decoding);
    match outcome {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(cause)) => Err(unreadable(name, cause)),
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let cause = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default();
            Err(unreadable(name, format!("it is damaged ({cause})")))
        }
    }
}

pub(crate) fn unreadable(name: &str, cause: impl Display) -> Error {
    Error::input(format!("cannot read {name}: {cause}"))
}
