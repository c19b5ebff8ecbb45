//! Many models on one store, to learn about the data: cross-validation and learning curves.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use outgrow_ensemble::{self as ensemble, OutOfFold, Search};
use outgrow_input::{MAX_BATCH_ROWS, Writer};
use outgrow_runtime::MIB;
use outgrow_train::Rows;
use serde::Serialize;

use super::Trainer;
use crate::score::out_of_fold_batch;
use crate::{Data, Error, Job, MetricValue, Result};

/// Cross-validates a [`Trainer`]'s settings, or searches for better ones, on one ingest.
///
/// ```
/// use outgrow::{CrossValidator, Data, Job, Trainer};
///
/// let found = CrossValidator::new(Trainer::new("delayed").set("trees", 5)?)
///     .folds(3)
///     .search("depth=1,3")
///     .run(Data::path("datasets/flights-test.csv"), &Job::builder().build()?)?;
/// assert!(found.best_settings().contains_key("depth"));
/// # Ok::<(), outgrow::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct CrossValidator {
    trainer: Trainer,
    folds: u32,
    folding: String,
    axes: Vec<String>,
    trials: Option<u32>,
    predictions: Option<PathBuf>,
}

/// What a [`CrossValidator`] found. It prints as a table, and serialises with every fold's value.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct CrossValidated(ensemble::CvSummary);

impl CrossValidator {
    /// Five folds, divided as suits the data.
    pub fn new(trainer: Trainer) -> Self {
        let (folding, axes) = ("auto".to_owned(), Vec::new());
        Self { trainer, folds: 5, folding, axes, trials: None, predictions: None }
    }

    /// The number of folds.
    pub fn folds(self, folds: u32) -> Self {
        Self { folds, ..self }
    }

    /// How rows are divided: `auto`, `random`, `stratified`, `grouped` or `time`.
    pub fn folding(self, name: impl Into<String>) -> Self {
        Self { folding: name.into(), ..self }
    }

    /// Varies a parameter, as `depth=4,6,8`, or with [`trials`](Self::trials) as `l2=0.1..10`.
    pub fn search(mut self, axis: impl Into<String>) -> Self {
        self.axes.push(axis.into());
        self
    }

    /// Tries this many random combinations instead of every one.
    pub fn trials(self, trials: u32) -> Self {
        Self { trials: Some(trials), ..self }
    }

    /// Also writes each row's fold and out-of-fold prediction, in the format that `out` ends in.
    pub fn predictions(self, out: impl Into<PathBuf>) -> Self {
        Self { predictions: Some(out.into()), ..self }
    }

    /// Trains and tests every fold of every trial.
    pub fn run(mut self, data: Data, job: &Job) -> Result<CrossValidated> {
        self.trainer.require_plain_run("cross-validation")?;
        if self.trainer.valid.is_some() {
            return Err(Error::usage("cross-validation takes no --valid; its folds are that"));
        }
        self.trainer.check_executor(true)?;
        let (folding, search) = (self.folding.parse()?, Search::new(&self.axes, self.trials)?);
        let out = self.predictions.as_deref();
        let opened = self.trainer.open(data, out, job)?.for_a_study();
        if out.is_some() {
            Writer::create(out, &job.inner)?;
        }
        let prepared = self.trainer.prepare(opened, None, job)?;
        prepared.require_all_features("cross-validation")?;
        let dispatch = self.trainer.dispatch(&prepared, job)?;
        let elsewhere = dispatch
            .as_ref()
            .map(|dispatch| |tests| dispatch.folds(tests, self.folds, &self.folding));
        let mut validation = ensemble::CrossValidation::new(&prepared.store, &prepared.params);
        validation.custom = self.trainer.custom.clone();
        (validation.folds, validation.folding, validation.search) = (self.folds, folding, search);
        validation.keep_predictions = out.is_some();
        validation.elsewhere = elsewhere.as_ref().map(|elsewhere| elsewhere as _);
        let found = validation.run(&job.inner)?;
        if let Some(predictions) = &found.predictions {
            let writer = Writer::create(out, &job.inner)?;
            write_predictions(predictions, prepared.store.schema.label.kind, writer, job)?;
        }
        Ok(CrossValidated(found.summary))
    }
}

fn write_predictions(
    predictions: &OutOfFold,
    kind: outgrow_schema::Kind,
    mut writer: Writer,
    job: &Job,
) -> Result<()> {
    let memory = job.inner.budget().reserve(2 * MIB, "writing the predictions")?;
    let step = (memory.bytes() as usize / (64 + 24 * predictions.width())).clamp(1, MAX_BATCH_ROWS);
    for first in (0..predictions.rows()).step_by(step) {
        let count = (predictions.rows() - first).min(step as u64) as usize;
        let (folds, values) = predictions.read(first, count)?;
        writer.write(&out_of_fold_batch(folds, &values, predictions.classes(), kind))?;
    }
    writer.finish()
}

impl CrossValidated {
    /// The searched parameters of the best trial, by name.
    pub fn best_settings(&self) -> &BTreeMap<String, String> {
        &self.0.trials[0].settings
    }

    /// The mean of each metric over the folds of the best trial.
    pub fn metrics(&self) -> Vec<MetricValue> {
        let metrics = self.0.trials[0].metrics.iter();
        metrics.map(|metric| MetricValue::exact(&metric.name, metric.mean)).collect()
    }

    /// The value of `metric` in each fold of the best trial.
    pub fn folds(&self, metric: &str) -> Option<&[f64]> {
        Some(&self.0.trials[0].metrics.iter().find(|known| known.name == metric)?.folds)
    }
}

/// Trains on growing fractions of the rows against one holdout, to see if more data would help.
#[derive(Debug)]
#[must_use]
pub struct LearningCurve {
    trainer: Trainer,
    fractions: Vec<f64>,
    repeats: Option<u32>,
}

/// What a [`LearningCurve`] found. It prints as a table and a plot, and serialises in full.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Curve(ensemble::CurveSummary);

impl LearningCurve {
    /// Judges by the trainer's validation rows, or else by a fifth of the rows.
    pub fn new(trainer: Trainer) -> Self {
        Self { trainer, fractions: Vec::new(), repeats: None }
    }

    /// The shares of the rows to train on. By default they double from 1/32 to 1.
    pub fn fractions(self, fractions: impl IntoIterator<Item = f64>) -> Self {
        Self { fractions: fractions.into_iter().collect(), ..self }
    }

    /// How many times each fraction below 1 is drawn. The default is 3.
    pub fn repeats(self, repeats: u32) -> Self {
        Self { repeats: Some(repeats), ..self }
    }

    /// Trains and tests every fraction.
    pub fn run(mut self, data: Data, job: &Job) -> Result<Curve> {
        self.trainer.require_plain_run("a learning curve")?;
        self.trainer.check_executor(false)?;
        let opened = self.trainer.open(data, None, job)?.for_a_study();
        let prepared = self.trainer.prepare(opened, None, job)?;
        prepared.require_all_features("a learning curve")?;
        let task = self.trainer.task(&prepared, job)?;
        let (store, valid) = (&prepared.store, prepared.valid_store.as_ref());
        let (all, valid_view) =
            (outgrow_store::View::all(store), valid.map(outgrow_store::View::all));
        let rows = Rows { store, view: &all };
        let mut curve = ensemble::LearningCurve::new(&task, &prepared.params, rows);
        curve.valid = valid.zip(valid_view.as_ref()).map(|(store, view)| Rows { store, view });
        curve.fractions = self.fractions;
        curve.repeats = self.repeats.unwrap_or(curve.repeats);
        curve.run(&job.inner).map(Curve)
    }
}

impl Curve {
    /// The number of training rows and the metric, for each fraction.
    pub fn points(&self) -> Vec<(u64, MetricValue)> {
        let points = self.0.points.iter();
        points.map(|point| (point.rows, MetricValue::exact(&self.0.metric, point.value))).collect()
    }

    /// Whether more data is likely to help, and why, in words.
    pub fn advice(&self) -> &str {
        &self.0.advice
    }
}

impl fmt::Display for CrossValidated {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl fmt::Display for Curve {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
