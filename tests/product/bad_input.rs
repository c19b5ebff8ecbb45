//! Each fault gets one error that names it, and leaves no output.

use crate::sandbox::{Sandbox, sample};

const TRAIN: &str = "train --label y --trees 2 --out model";

#[test]
fn absent_files_and_columns_are_named() {
    let sandbox = Sandbox::new();
    sandbox.fails(&format!("{TRAIN} none.csv"), 1, &["none.csv"]);
    sandbox.fails("train train.csv --label bigg --out model", 1, &["\"bigg\"", "mean \"big\""]);
    sandbox.fails(&format!("{TRAIN} train.csv --weight w"), 1, &["\"w\"", "--weight"]);
    sandbox.fails("train train.csv --label y --out nowhere/model", 1, &["nowhere/model"]);
    sandbox.fails("predict train.csv test.csv", 1, &["train.csv is not an outgrow model"]);
    sandbox.write("valid.csv", "x,z,c\n1,2,a\n");
    sandbox.fails(&format!("{TRAIN} train.csv --valid valid.csv"), 1, &["--valid", "\"y\""]);
}

#[test]
fn a_bad_row_is_named_or_dropped_on_request() {
    let sandbox = Sandbox::new();
    for (row, flags, cause) in [
        ("7,1,1,a,1,no,extra", "", "7 field(s)"),
        ("7,1,1,a,,no", "", "the label \"y\" is missing"),
        ("7,1,1,a,inf,no", "", "not finite"),
        ("7,-1,1,a,1,no", "--weight x", "negative"),
        ("7,1,1,a,-1,no", "--objective poisson", "poisson"),
    ] {
        sandbox.write("bad.csv", &format!("{}{row}\n", sample(0..100)));
        let line = format!("{TRAIN} bad.csv {flags}");
        sandbox.fails(&line, 1, &["bad.csv, line 102", cause]);
        let skipping = sandbox.json(&format!("{line} --on-bad-row skip"));
        assert_eq!(skipping["rows"], 100);
        assert!(skipping["usage"]["warnings"].to_string().contains("skipped 1 "));
    }
}

#[test]
fn a_wrong_call_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.write("typo.toml", "learning_rat = 0.2");
    for (flags, cause) in [
        ("--learning-rat 1", "--learning-rate"),
        ("--depth 0", "--depth"),
        ("--memory lots", "--memory"),
        ("--config typo.toml", "did you mean \"learning-rate\""),
        ("--valid test.csv --valid-fraction 0.2", "not both"),
        ("--metrics acu", "--metrics"),
    ] {
        sandbox.fails(&format!("{TRAIN} train.csv {flags}"), 2, &[cause]);
    }
    sandbox.fails("train train.csv --out model", 2, &["--label"]);
}

#[test]
fn a_small_budget_is_refused_with_the_smallest_that_does() {
    let sandbox = Sandbox::new();
    sandbox.write_dense("dense.arrow", 0..50_000);
    for line in [
        "train dense.arrow --label y --trees 2 --depth 12 --out model",
        "predict model dense.arrow --explain --out out.parquet",
    ] {
        let refusal = sandbox.fails(&format!("{line} --memory 1MiB"), 1, &["--memory 1MiB"]);
        let smallest = refusal.trim().rsplit(' ').next().unwrap().strip_suffix("MiB").unwrap();
        let smallest: u64 = smallest.parse().unwrap();
        sandbox.fails(&format!("{line} --memory {}MiB", smallest - 1), 1, &["too small"]);
        sandbox.ok(&format!("{line} --memory {smallest}MiB"));
    }
}

#[test]
fn the_footer_of_a_wide_parquet_output_counts_against_the_budget() {
    let sandbox = Sandbox::new();
    let names: String = (0..3000).map(|column| format!("f{column},")).collect();
    let rows = [0, 1].map(|value| format!("{value},").repeat(3000) + &format!("{value}.5\n"));
    sandbox.write("wide.csv", &format!("{names}y\n{}", rows.concat().repeat(5)));
    sandbox.ok("train wide.csv --label y --trees 1 --out model");
    sandbox.write("many.svm", &"0 0:1\n".repeat(100_000));
    let line = "predict model many.svm --explain --memory 64MiB --out out.parquet";
    sandbox.fails(line, 1, &["too small", ".arrow"]);
}

#[test]
fn an_input_is_never_overwritten() {
    let sandbox = Sandbox::with_models();
    sandbox.ok("ingest train.csv --label y --out store");
    std::os::unix::fs::symlink("test.csv", sandbox.path("link.csv")).unwrap();
    for line in [
        "train train.csv --label y --out ./train.csv",
        "train train.csv --label y --valid test.csv --out link.csv",
        "train train.csv --continue-from y.model --out y.model",
        "predict y.model test.csv --out link.csv",
        "export y.model --format onnx --out y.model",
        "combine y.model y.model --out y.model",
        "report y.model test.csv --out test.csv",
        "cv train.csv --label y --out train.csv",
    ] {
        sandbox.fails(line, 2, &["is also an input"]);
    }
    sandbox.fails("train store --out store/outgrow-store.json", 2, &["inside a store"]);
    assert_eq!(sandbox.read("test.csv"), sample(1500..2000));
}

#[test]
fn a_late_fault_leaves_the_old_output_whole() {
    let sandbox = Sandbox::with_models();
    sandbox.write("late.csv", &format!("{}1,oops,1,a,1,no\n", sample(0..30_000)));
    sandbox.write("out.csv", "old");
    sandbox.fails("predict y.model late.csv --out out.csv", 1, &["line 30002", "oops", "\"x\""]);
    assert_eq!(sandbox.read("out.csv"), "old");
}

#[test]
fn a_flag_that_would_do_nothing_is_refused_or_named() {
    let sandbox = Sandbox::with_models();
    sandbox.fails("combine y.model y.model --metrics mae --out model", 2, &["--fit"]);
    sandbox.fails("evaluate y.model test.csv --permute-rows 9", 2, &["--permute"]);
    sandbox.fails("report y.model --label y --out page.html", 2, &["DATA"]);
    sandbox.fails("train train.csv --label y --out -", 2, &["standard output"]);
    let warnings = |line: &str| sandbox.json(line)["usage"]["warnings"].to_string();
    let train = format!("{TRAIN} train.csv --quantile 0.9");
    assert!(warnings(&train).contains("--objective quantile"));
    assert_eq!(warnings(&format!("{train} --objective quantile")), "[]");
    assert_eq!(warnings("combine y.model y.model --combine median --out pair"), "[]");
    assert!(warnings("combine pair y.model --out model").contains("combined by median"));
    sandbox.ok(&format!("{TRAIN} train.csv --weight z"));
    assert!(warnings("combine model y.model --out pair").contains("--weight"));
}

#[test]
fn a_file_that_makes_a_decoder_panic_gets_only_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write_dense("whole.parquet", 0..4);
    let whole = std::fs::read(sandbox.path("whole.parquet")).unwrap();
    let error = (0..whole.len()).find_map(|place| {
        let mut damaged = whole.clone();
        damaged[place] ^= 1;
        std::fs::write(sandbox.path("damaged.parquet"), damaged).unwrap();
        let (_, _, error) = sandbox.run("inspect damaged.parquet");
        assert!(!error.contains("panicked"), "byte {place}: {error}");
        error.contains("it is damaged (").then_some(error)
    });
    assert!(error.expect("some damage makes it panic").starts_with("error: cannot read"));
}
