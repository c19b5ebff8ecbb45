//! A run that the disk has no room for is refused before its long work, and no other run is.
//!
//! As in `faulty_disk`, the linker binds this program's calls to `statvfs` to the function here.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use outgrow::ndarray::Array2;
use outgrow::{ErrorKind, Event, Matrix, Result, Trainer};
use outgrow_runtime::{MIB, hash};

use crate::support::*;

/// Folders that pass for disks, their sizes, and the most that has been in use.
static DISKS: Mutex<Vec<(PathBuf, u64, u64)>> = Mutex::new(Vec::new());

/// To be called whenever a `file` has been given its size.
pub fn note_use(file: &Path) {
    let mut disks = DISKS.lock().unwrap();
    if let Some((folder, _, most)) = disks.iter_mut().find(|disk| file.starts_with(&disk.0)) {
        *most = open_bytes(folder).max(*most);
    }
}

#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn statvfs(name: *const c_char, status: *mut libc::statvfs) -> c_int {
    // SAFETY: the caller gives a C string, and room for a status, of which all zeros are one.
    let (name, status) = unsafe {
        status.write_bytes(0, 1);
        (Path::new(OsStr::from_bytes(CStr::from_ptr(name).to_bytes())), &mut *status)
    };
    // Any other folder reports no size, and so is never refused.
    if let Some((folder, size, _)) =
        DISKS.lock().unwrap().iter().find(|disk| name.starts_with(&disk.0))
    {
        (status.f_frsize, status.f_blocks) = (1, *size);
        status.f_bavail = size.saturating_sub(open_bytes(folder));
    }
    0
}

/// The size of the open files under `folder`. Scratch files have no names to list.
fn open_bytes(folder: &Path) -> u64 {
    let files = fs::read_dir("/proc/self/fd").unwrap().flatten().map(|entry| entry.path());
    let inside = files.filter(|file| fs::read_link(file).is_ok_and(|to| to.starts_with(folder)));
    inside.filter_map(|file| fs::metadata(file).ok()).map(|status| status.len()).sum()
}

struct Seen {
    phases: Vec<String>,
    most_bytes: u64,
}

/// Trains one round on a disk of `size` bytes. The last column of `table` is the label.
fn train(table: &Array2<f32>, settings: &[(&str, &str)], size: u64) -> (Result<()>, Seen) {
    let folder = tempfile::tempdir().unwrap();
    let disk = folder.path().canonicalize().unwrap();
    DISKS.lock().unwrap().push((disk.clone(), size, 0));
    let phases = Arc::new(Mutex::new(Vec::new()));
    let noted = Arc::clone(&phases);
    let job = job_in(&disk).memory(64 * MIB).observer(move |event| {
        if let Event::Progress { phase, .. } = event {
            noted.lock().unwrap().push(phase.to_owned());
        }
    });
    let job = job.build().unwrap();
    let names = (0..table.ncols()).rev().map(|column| format!("c{column}"));
    let data = Matrix::array(table.clone()).names(names).into_data(&job).unwrap();
    let all = [("trees", "1"), ("depth", "1")].iter().chain(settings);
    let trainer =
        all.fold(Trainer::new("c0"), |trainer, (name, to)| trainer.set(name, to).unwrap());
    let outcome = trainer.train(data, &job).map(drop);
    let own = DISKS.lock().unwrap().extract_if(.., |one| one.0 == disk).next();
    let phases = std::mem::take(&mut *phases.lock().unwrap());
    (outcome, Seen { phases, most_bytes: own.unwrap().2 })
}

/// A disk `slack` larger than what the run really uses will do. One that is `slack` smaller is
/// refused before the phase `spared`.
fn assert_estimated(table: &Array2<f32>, settings: &[(&str, &str)], slack: u64, spared: &str) {
    let (outcome, Seen { most_bytes, phases }) = train(table, settings, u64::MAX);
    assert!(outcome.is_ok() && phases.contains(&spared.to_owned()), "{outcome:?}");
    // Every check asks for one mebibyte more than its estimate.
    train(table, settings, most_bytes + MIB + slack).0.unwrap();
    let (outcome, seen) = train(table, settings, most_bytes + MIB - slack);
    let refusal = outcome.expect_err(&format!("{settings:?} takes {most_bytes} bytes"));
    assert_eq!(refusal.kind(), ErrorKind::Io);
    assert!(refusal.to_string().starts_with("training on this table needs"), "{refusal}");
    assert!(!seen.phases.contains(&spared.to_owned()));
}

fn random_table(rows: usize, columns: usize, values: u64) -> Array2<f32> {
    let cell = |(row, column)| (hash::keyed(hash::mix(column as u64), row as u64) % values) as f32;
    Array2::from_shape_fn((rows, columns), cell)
}

#[test]
fn samples_and_copied_views_are_counted_before_the_ingest() {
    let table = random_table(60_000, 16, 200);
    let drawn_twice = [("sample", "0.5"), ("sample-rounds", "1"), ("trees", "2")];
    for settings in [&drawn_twice[..1], &drawn_twice, &[("valid-fraction", "0.5")]] {
        assert_estimated(&table, settings, MIB / 16, "survey");
    }
}

#[test]
fn bundles_are_counted_before_they_are_written() {
    let settings = [("objective", "squared")];
    assert_estimated(&random_table(60_000, 16, 10), &settings, MIB / 16, "boost");
}

#[test]
fn state_that_spills_is_counted_before_the_first_tree() {
    // The state takes 73 MiB. The estimate leaves out what histograms take of the budget.
    let settings = [("objective", "multiclass")];
    assert_estimated(&random_table(65_000, 2, 145), &settings, 20 * MIB, "boost");
}
