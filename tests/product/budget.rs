//! The shapes and the limits that break other trainers' use of memory and threads.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::sandbox::{Sandbox, noise};

/// The results of `line`, which must keep within `mebibytes`.
#[track_caller]
fn within(sandbox: &Sandbox, line: &str, mebibytes: u64) -> Value {
    let found = sandbox.json(&format!("{line} --memory {mebibytes}MiB --threads 2"));
    let peak = found["usage"]["peak_memory"].as_u64().unwrap();
    assert!(peak <= mebibytes << 20, "{line}: {} MiB", peak >> 20);
    found
}

#[test]
fn a_nearly_unique_column_of_millions_of_rows_is_pooled_within_the_budget() {
    let sandbox = Sandbox::new();
    let mut text = "visitor,y\n".to_owned();
    for row in 0..2_000_000 {
        let visitor = if row % 100 == 0 { row % 1000 } else { row };
        writeln!(text, "visitor-number-{visitor:012},{}", u8::from(noise(row, 0) < 0.5)).unwrap();
    }
    sandbox.write("visits.csv", &text);
    let found = within(&sandbox, "train visits.csv --label y --trees 1 --out model", 96);
    assert!(found["usage"]["warnings"].to_string().contains("visitor"), "{found}");
}

#[test]
fn deep_members_on_a_wide_table_keep_within_the_budget() {
    let sandbox = Sandbox::new();
    let mut text: String = (0..2000).map(|column| format!("f{column},")).collect();
    text += "y\n";
    for row in 0..2000 {
        (0..2000)
            .for_each(|column| write!(text, "{},", (999.0 * noise(row, column)) as u32).unwrap());
        writeln!(text, "{}", (0..12).map(|column| noise(row, column)).sum::<f64>()).unwrap();
    }
    sandbox.write("wide.csv", &text);
    let train = "train wide.csv --label y --trees 1 --depth 12 --members 3 --member-rows 0.9";
    within(&sandbox, &format!("{train} --out model"), 256);
    // Holding a histogram for each of this many leaves would take several times the budget.
    let leaves = sandbox.ok("inspect model --tree 1").lines().count() / 2;
    assert!(leaves > 150, "{leaves}");
}

#[test]
fn the_default_threads_follow_the_usable_cpus() {
    let sandbox = Sandbox::new();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap();
    let first = allowed.trim().split([',', '-']).next().unwrap();
    let mut command = Command::new("taskset");
    command.args(["-c", first, env!("CARGO_BIN_EXE_outgrow"), "inspect", "--json"]);
    let output = command.arg(sandbox.path("train.csv")).output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(found["usage"]["threads"], 1);
}

#[test]
fn the_smallest_budget_of_a_sparse_table_follows_its_bins_and_is_enough() {
    let sandbox = Sandbox::new();
    sandbox.write_sparse("words.svm", 2000, 40_000);
    sandbox.ok("ingest words.svm --label label --out store");
    let peak = |line: &str| sandbox.json(line)["usage"]["peak_memory"].as_u64().unwrap() >> 20;
    let excess = sandbox.excess_code_mebibytes();
    for data in ["words.svm", "store"] {
        let summary = sandbox.json(&format!("inspect {data} --threads 2"));
        let smallest = summary["smallest_budget"].as_u64().unwrap() >> 20;
        // The cuts of as many dense features would alone take more.
        let dense_cuts = (summary["columns"].as_array().unwrap().len() as u64 * 8 * 256) >> 20;
        assert!(smallest < 32 + dense_cuts, "{data}: {smallest} MiB, {dense_cuts}");
        let train = format!("train {data} --label label --trees 3 --threads 2 --out model");
        let used = peak(&format!("{train} --memory {smallest}MiB"));
        assert!(used < smallest + excess, "{data}: {used} MiB of {smallest} and {excess}");
    }
}
