//! Budgets, threads and cancellation.

use std::sync::Arc;

use outgrow_runtime::{Cancel, ErrorKind, Event, Job, JobOptions, MIB};
use outgrow_store::{Destination, Store};

use crate::support::*;

#[test]
fn budget_threads_and_files_change_no_cell() {
    const ROWS: u64 = 210_000;
    let line = |row: u64| {
        let (x, skewed) = (uniform(row), (uniform(!row).powi(4) * 3e5) as u64);
        format!("{},k{skewed},{}", (x * 1e5).round(), row % 3)
    };
    let hashes =
        [(512, 8, ROWS), (44, 1, 77_777), (64, 2, ROWS / 2)].map(|(memory, threads, step)| {
            let bench = Bench::sized(memory, threads);
            let part = |first: u64| bench.file(&csv("x,k,y", first..ROWS.min(first + step), line));
            let files: Vec<_> = (0..ROWS).step_by(step as usize).map(part).collect();
            let free = bench.job.budget().available();
            let mut table = open(&files, &bench.job);
            let store = Store::ingest(&mut table, &options(), Destination::Scratch, &bench.job);
            let hash = store.unwrap().content_hash;
            drop(table);
            assert_eq!(bench.job.budget().available(), free);
            hash
        });
    assert_eq!(hashes, [hashes[0]; 3]);
}

#[test]
fn a_refused_budget_names_one_that_does() {
    let header = Vec::from_iter((0..2000).map(|column| format!("f{column}"))).join(",") + ",y";
    let line =
        |row: u64| Vec::from_iter((0..2001).map(|column| (row ^ column).to_string())).join(",");
    let text = csv(&header, 0..260, line);
    let refusal = Bench::sized(36, 1).ingest(&text, &options()).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Budget);
    let message = refusal.to_string();
    let named = message.rsplit(' ').next().unwrap().trim_end_matches("MiB").parse().unwrap();
    assert_eq!(Bench::sized(named, 1).ingest(&text, &options()).unwrap().features.len(), 2000);
}

#[test]
fn cancelling_in_either_pass_leaves_nothing() {
    let bench = Bench::new();
    let (input, path) = (bench.file("a,y\n1,0\n"), bench.path("store"));
    for when in ["survey", "bin"] {
        let (cancel, mut settings) = (Cancel::new(), JobOptions::default());
        (settings.memory, settings.cancel) = (Some(64 * MIB), cancel.clone());
        settings.observer = Some(Arc::new(move |event| {
            if matches!(event, Event::Progress { phase, .. } if phase == when) {
                cancel.cancel();
            }
        }));
        let job = Job::new(settings).unwrap();
        let mut table = open(&[&input], &job);
        let stopped = Store::ingest(&mut table, &options(), Destination::Path(&path), &job);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
        assert!(!path.exists());
    }
}
