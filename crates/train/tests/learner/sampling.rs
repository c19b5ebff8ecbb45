use outgrow_train::{Checkpointing, Training};

use crate::table::{HILLS, hills, job, score, stopping_job, store, train, train_with, try_train};

#[test]
fn leaves_have_the_values_and_the_counts_of_all_rows() {
    let table = hills(20_000);
    let settings = "trees=1 depth=3 sample=0.02 learning-rate=1 shrinkage=0 l2=0";
    let member = train(&store(HILLS, &table), settings);
    let mut rows: Vec<[f64; 2]> =
        table.iter().map(|row| [score(&member, &row[..4]), row[4]]).collect();
    rows.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let mut counts = Vec::new();
    for leaf in rows.chunk_by(|a, b| a[0] == b[0]) {
        let mean = leaf.iter().map(|[_, label]| label).sum::<f64>() / leaf.len() as f64;
        assert!((mean - leaf[0][0]).abs() < 1e-3, "{mean} against {}", leaf[0][0]);
        counts.push(leaf.len() as f64);
    }
    let mut leaves: Vec<_> = member.trees[0].nodes.iter().filter(|it| it.split.is_none()).collect();
    leaves.sort_by(|a, b| a.value.total_cmp(&b.value));
    assert_eq!(counts.len(), 8);
    assert_eq!(leaves.iter().map(|leaf| leaf.cover).collect::<Vec<_>>(), counts);
}

#[test]
fn many_large_steps_on_one_sample_do_not_overshoot() {
    let store = store(HILLS, &hills(20_000));
    let error = |settings: &str| try_train(&store, settings).unwrap().train[0].value;
    // The noise in the label alone leaves an error of 0.29.
    for (rate, rounds) in [(1.0, 1), (0.5, 8), (0.3, 20)] {
        let settings = format!("trees=60 learning-rate={rate} sample=0.1 sample-rounds={rounds}");
        assert!(error(&settings) < 0.4, "{} with {settings}", error(&settings));
    }
}

#[test]
fn a_sample_too_small_for_one_row_is_replaced_by_all_rows() {
    let store = store(HILLS, &hills(200));
    let error = |settings: &str| try_train(&store, settings).unwrap().train[0].value;
    assert!(error("trees=30 sample=0.000001") < 1.2 * error("trees=30"));
}

#[test]
fn a_member_that_ends_between_two_draws_can_come_from_other_settings() {
    let (store, job) = (store(HILLS, &hills(5000)), job());
    let first = try_train(&store, "trees=3 depth=2 learning-rate=1").unwrap();
    let continued = train_with(&store, "trees=5 sample=0.5 learning-rate=0.5", &job, |training| {
        Training { start: Some(&first.member), ..training }.run(&job)
    });
    let continued = continued.unwrap();
    assert_eq!((continued.rounds, &continued.member.trees[..3]), (8, &first.member.trees[..]));
    assert!(continued.train[0].value < 0.7 * first.train[0].value);
}

#[test]
fn such_a_member_is_continued_alike_with_and_without_a_stop() {
    let (store, folder) = (store(HILLS, &hills(5000)), tempfile::tempdir().unwrap());
    let first = train(&store, "trees=3 depth=2 learning-rate=1");
    let run = |name: &str, stop_after: u64| {
        let (job, path) = (stopping_job(stop_after), folder.path().join(name));
        let checkpoint = Some(Checkpointing { path, resume: true });
        train_with(&store, "trees=9 sample=0.5", &job, |training| {
            Training { start: Some(&first), checkpoint, ..training }.run(&job)
        })
    };
    run("stopped", 2).unwrap_err();
    let resumed = run("stopped", 99).unwrap();
    assert_eq!(resumed.round_seconds.len(), 7);
    assert!(resumed.member == run("unbroken", 99).unwrap().member);
}
