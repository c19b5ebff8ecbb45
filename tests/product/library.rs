//! What only the library offers: data in memory, and losses and metrics of the caller's.

use std::sync::Arc;

use outgrow::arrow_array::{ArrayRef, Float64Array, RecordBatch};
use outgrow::ndarray::Array2;
use outgrow::{Data, Evaluator, Job, Loss, Matrix, Metric, Trainer};

use crate::sandbox::{Sandbox, noise};

const ROWS: usize = 600;

fn floats(values: impl Iterator<Item = f64>) -> ArrayRef {
    Arc::new(Float64Array::from_iter_values(values))
}

fn cells() -> Array2<f64> {
    Array2::from_shape_fn((ROWS, 2), |(row, column)| (noise(row, column as u64) - 0.5).max(0.0))
}

fn labels() -> ArrayRef {
    floats(cells().rows().into_iter().map(|row| row[0] - 2.0 * row[1]))
}

fn data(job: &Job) -> Data {
    Matrix::array(cells()).column("y", labels()).into_data(job).unwrap()
}

#[test]
fn null_and_nan_are_missing_as_an_empty_cell_is() {
    let (sandbox, job) = (Sandbox::new(), Job::builder().build().unwrap());
    sandbox.write("gaps.csv", &format!("x,y\n{}", ",9.5\n0,0.5\n1,1.5\n".repeat(50)));
    let batch = |missing| {
        let x: Float64Array = [missing, Some(0.0), Some(1.0)].repeat(50).into();
        let y = floats([9.5, 0.5, 1.5].repeat(50).into_iter());
        RecordBatch::try_from_iter([("x", Arc::new(x) as ArrayRef), ("y", y)]).unwrap()
    };
    sandbox.write_batch("gaps.parquet", &batch(None));
    let files = ["gaps.csv", "gaps.parquet"].map(|name| Data::path(sandbox.path(name)));
    let batches =
        [None, Some(f64::NAN)].map(|x| Data::iterator([Ok::<_, outgrow::Error>(batch(x))]));
    for data in files.into_iter().chain(batches) {
        let model = Trainer::new("y").train(data, &job).unwrap().model;
        for (x, expected) in [(f64::NAN, 9.5), (0.0, 0.5)] {
            let found = model.predict_row(&[("x", x.into())]).unwrap().value();
            assert!((found - expected).abs() < 0.01, "{x}: {found}");
        }
    }
}

#[test]
fn every_source_gives_the_same_predictions() {
    let (job, cells) = (Job::builder().memory(64 << 20).build().unwrap(), cells());
    let column = |index| floats(cells.column(index).into_iter().copied());
    let batch = RecordBatch::try_from_iter([("f0", column(0)), ("f1", column(1)), ("y", labels())]);
    let batch = batch.unwrap();
    let pieces = [batch.slice(0, 77), batch.slice(77, ROWS - 77)].map(Ok::<_, outgrow::Error>);
    let (mut starts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in cells.rows() {
        for (column, value) in (0..).zip(row).filter(|(_, value)| **value != 0.0) {
            columns.push(column);
            values.push(*value);
        }
        starts.push(values.len() as u64);
    }
    let matrices = [Matrix::view(cells.view()), Matrix::sparse(2, starts, columns, values)];
    let matrices = matrices.map(|matrix| matrix.column("y", labels()).into_data(&job).unwrap());
    let predict = |data| {
        let trained = Trainer::new("y").set("trees", 5).unwrap().train(data, &job).unwrap();
        trained.model.predict_array(cells.view()).unwrap()
    };
    let expected = predict(data(&job));
    for data in matrices.into_iter().chain([Data::iterator(pieces)]) {
        assert_eq!(predict(data), expected);
    }
}

/// Squared error around the label plus one.
struct OneAbove;

impl Loss for OneAbove {
    fn name(&self) -> &str {
        "one-above"
    }

    fn gradient(&self, label: f64, score: f64) -> (f64, f64) {
        (score - label - 1.0, 1.0)
    }
}

impl Metric for OneAbove {
    fn name(&self) -> &str {
        "bias"
    }

    fn row(&self, label: f64, prediction: &[f64]) -> f64 {
        prediction[0] - label
    }
}

#[test]
fn a_custom_loss_and_metric_are_used() {
    let job = Job::builder().build().unwrap();
    let trained =
        Trainer::new("y").loss(OneAbove).metric(OneAbove).train(data(&job), &job).unwrap();
    assert_eq!((trained.model.objective(), &*trained.train[0].name), ("one-above", "bias"));
    let evaluator = Evaluator::new(&trained.model).metrics("bias").metric(OneAbove);
    assert!((evaluator.evaluate(data(&job), &job).unwrap().metrics[0].value - 1.0).abs() < 0.01);
}
