//! Keeps the shortest input for each place that panics, so that one finding does not end a run.

use std::cell::RefCell;
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::OnceLock;

static FOLDER: OnceLock<PathBuf> = OnceLock::new();

thread_local! {
    /// The place and the message.
    static LAST_PANIC: RefCell<(String, String)> = RefCell::default();
}

/// Without this, as when an input is replayed, a finding is printed and ends the process.
pub fn keep_in(folder: PathBuf) {
    FOLDER.get_or_init(|| folder);
}

/// Replaces libFuzzer's hook, which would abort even on a panic that outgrow turns into an error.
pub fn note_panics() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map_or_else(String::new, |place| {
            format!("{}-{}", place.file().rsplit("src/").next().unwrap(), place.line())
        });
        LAST_PANIC.set((place.replace('/', "-"), panic.to_string()));
    }));
}

pub fn watch(input: &[u8], work: impl FnOnce()) {
    if panic::catch_unwind(AssertUnwindSafe(work)).is_ok() {
        return;
    }
    let (place, message) = LAST_PANIC.take();
    let Some(folder) = FOLDER.get() else {
        eprintln!("{message}");
        std::process::exit(1);
    };
    let path = folder.join(format!("panic-{place}"));
    if fs::metadata(&path).is_ok_and(|kept| kept.len() <= input.len() as u64) {
        return;
    }
    eprintln!("{}: {message}", path.display());
    fs::write(path, input).unwrap();
}
