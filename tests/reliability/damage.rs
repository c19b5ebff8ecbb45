//! Seeded damage to stores, models and checkpoints.

use std::fs;
use std::path::Path;

use outgrow::{Data, ErrorKind, Model, Result};

use crate::support::*;

fn mutate(bytes: &mut Vec<u8>, dice: &mut Dice) {
    let (at, other) = (dice.below(bytes.len()), dice.below(bytes.len()));
    let run = at..bytes.len().min(at + 1 + dice.below(64));
    match dice.below(9) {
        0 | 1 => bytes[at] ^= 1 << dice.below(8),
        2 => bytes[at] = b"0123456789-e\"[]{},"[dice.below(18)],
        3 => bytes.truncate(at),
        4 => bytes[run].fill([0, 0xff][dice.below(2)]),
        5 => drop(bytes.drain(run)),
        6 => drop(bytes.splice(other..other, bytes[run].to_vec())),
        7 => bytes.swap(at, other),
        _ => bytes.extend_from_within(run),
    }
}

/// Damages `file` again and again. Each time `use_it` must name the file in an error, or give the
/// model that the whole file gives.
fn assert_damage_is_found(file: &Path, use_it: impl Fn() -> Result<Model>) {
    let bytes_of = |model: Model| {
        let mut bytes = Vec::new();
        model.write(&mut bytes).unwrap();
        bytes
    };
    let name = file.file_name().unwrap().to_str().unwrap();
    let (whole, mut dice) = (fs::read(file).unwrap(), Dice::new(name));
    let expected = bytes_of(use_it().unwrap());
    let (mut found, mut harmless) = (0, 0);
    while found + harmless < setting("OUTGROW_MUTATIONS", 600).div_ceil(5) {
        let mut damaged = whole.clone();
        while damaged == whole {
            mutate(&mut damaged, &mut dice);
        }
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, damaged).unwrap();
        match use_it() {
            Ok(model) => {
                assert!(
                    bytes_of(model) == expected,
                    "mutation {} changed the model",
                    found + harmless
                );
                harmless += 1;
            }
            Err(error) => {
                let kinds = [ErrorKind::Corrupt, ErrorKind::TooNew, ErrorKind::Input];
                assert!(
                    kinds.contains(&error.kind()) && error.to_string().contains(name),
                    "{error}"
                );
                found += 1;
            }
        }
    }
    fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, whole)).unwrap();
    assert!(found > harmless);
    println!("{name}: {found} found, {harmless} without effect");
}

#[test]
fn in_a_store() {
    let folder = tempfile::tempdir().unwrap();
    let (store, job) = (folder.path().join("store"), job_in(folder.path()).build().unwrap());
    let rows = write_table(folder.path().join("rows.csv"), 0..300);
    trainer(&[]).ingest(Data::path(rows), &store, &job).unwrap();
    for name in ["outgrow-store.json", "segment-000001.outgrow"] {
        let train = || Ok(trainer(&[]).train(Data::path(&store), &job)?.model);
        assert_damage_is_found(&store.join(name), train);
    }
}

#[test]
fn in_a_model() {
    let folder = tempfile::tempdir().unwrap();
    let (model, job) = (folder.path().join("the.model"), job_in(folder.path()).build().unwrap());
    let rows = write_table(folder.path().join("rows.csv"), 0..300);
    trainer(&[]).train_to(Data::path(rows), &model, &job).unwrap();
    assert_damage_is_found(&model, || Model::load(&model));
}

#[test]
fn in_a_checkpoint() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, job) = (folder.path(), job_in(folder.path()).build().unwrap());
    let rows = write_table(folder.join("rows.csv"), 0..300);
    let train =
        |job| trainer(&[]).resume(true).train_to(Data::path(&rows), folder.join("model"), job);
    let stopping = job_stopping_at(folder, "boost", 3);
    assert_eq!(train(&stopping).unwrap_err().kind(), ErrorKind::Cancelled);
    // A run that ends removes its progress, so each attempt starts from a copy of the other file.
    copy_folder(&folder.join("model.resume"), &folder.join("kept"));
    for (name, other) in [("_checkpoint", "_checkpoint.log"), ("_checkpoint.log", "_checkpoint")] {
        copy_folder(&folder.join("kept"), &folder.join("model.resume"));
        assert_damage_is_found(&folder.join("model.resume").join(name), || {
            fs::copy(folder.join("kept").join(other), folder.join("model.resume").join(other))
                .unwrap();
            Ok(train(&job)?.model)
        });
    }
}

#[test]
fn verify_finds_it_in_the_progress_of_a_run() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, job) = (folder.path(), job_in(folder.path()).build().unwrap());
    let (rows, kept) = (write_table(folder.join("rows.csv"), 0..300), &folder.join("model.resume"));
    for (members, phase, inner) in [("1", "boost", ""), ("9", "members", "_members")] {
        let (trainer, stopping) =
            (trainer(&[("members", members)]), job_stopping_at(folder, phase, 2));
        let stopped = trainer.train_to(Data::path(&rows), folder.join("model"), &stopping);
        assert_eq!(stopped.unwrap_err().kind(), ErrorKind::Cancelled);
        job.verify(kept).unwrap();
        let name = &names_in(&kept.join(inner))[1];
        let file = kept.join(inner).join(name);
        let mut bytes = fs::read(&file).unwrap();
        bytes[100] ^= 1;
        fs::write(file, bytes).unwrap();
        let found = job.verify(kept).unwrap_err();
        assert!(found.kind() == ErrorKind::Corrupt && found.to_string().contains(name), "{found}");
    }
}
