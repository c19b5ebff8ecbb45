//! Runs one target under libFuzzer. See "Fuzzing" in `docs/reliability.md`.
//!
//! Usage: `outgrow-fuzz TARGET FOLDER CPU_SECONDS [libFuzzer's flags, or inputs to replay]`

mod binary;
mod findings;
mod libfuzzer;
mod models;
mod mutate;
mod stored;
mod tables;
mod tally;
mod text;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use outgrow_runtime::{Job, MIB};

/// A parser, and what is done with whatever it accepts. A panic is a finding; an error is not.
struct Target {
    name: &'static str,
    /// Valid inputs to start from.
    seeds: fn(&Bench) -> Vec<Vec<u8>>,
    /// Words of the format, separated by `|`.
    words: &'static str,
    run: fn(&[u8], &Bench),
}

const TARGETS: &[Target] = &[
    text::CSV,
    text::JSON,
    text::LIBSVM,
    binary::BINARY,
    models::MODEL,
    models::IMPORT,
    stored::STORED,
];

/// What a target works with.
struct Bench {
    job: Job,
    files: PathBuf,
}

impl Bench {
    fn path(&self, name: &str) -> PathBuf {
        self.files.join(name)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> PathBuf {
        let path = self.path(name);
        fs::write(&path, bytes).unwrap();
        path
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, folder, seconds, rest @ ..] = &arguments[..] else { return usage() };
    let target = TARGETS.iter().find(|target| target.name == name);
    let (Some(target), Ok(seconds)) = (target, seconds.parse()) else { return usage() };
    let (folder, job) = (Path::new(folder), Job::sized(128 * MIB, 1).unwrap());
    let files = job.scratch_dir().unwrap();
    let bench = Bench { job: job.clone(), files: files.path().into() };

    let (corpus, found) = (folder.join("corpus"), folder.join("findings"));
    [&corpus, &found].into_iter().try_for_each(fs::create_dir_all).unwrap();
    for (index, seed) in (target.seeds)(&bench).into_iter().enumerate() {
        fs::write(corpus.join(format!("seed-{index}")), seed).unwrap();
    }
    let mut flags = vec![
        format!("-artifact_prefix={}/", found.display()),
        "-max_len=8192".into(),
        "-rss_limit_mb=1024".into(),
        "-entropic_scale_per_exec_time=1".into(),
        // Its own timers would take a suspended process for a hang.
        "-timeout=0".into(),
        "-report_slow_units=1000000".into(),
    ];
    flags.extend_from_slice(rest);
    if rest.iter().all(|flag| flag.starts_with('-')) {
        flags.push(corpus.display().to_string());
        findings::keep_in(found);
        tally::watch(folder.join("tally"), seconds);
    }
    // On the job's own thread, an execution costs no switch between threads.
    job.install(|| libfuzzer::drive(target, bench, flags))
}

fn usage() -> ExitCode {
    let names: Vec<_> = TARGETS.iter().map(|target| target.name).collect();
    eprintln!("usage: fuzz/run {} [CPU_SECONDS] [INPUT...]", names.join("|"));
    ExitCode::from(2)
}
