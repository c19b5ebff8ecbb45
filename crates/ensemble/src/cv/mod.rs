//! Cross-validation, of one choice of settings or of each trial of a search.

mod folds;
mod predictions;
mod search;
mod summary;

use outgrow_metrics::MetricValue;
use outgrow_runtime::{Error, Job, Result};
use outgrow_store::{Store, View};
use outgrow_train::{Custom, Params, Rows, Task};

pub use self::folds::Folding;
use self::folds::Folds;
pub use self::predictions::OutOfFold;
pub use self::search::Search;
use self::search::Settings;
pub use self::summary::{CvSummary, FoldedMetric, Trial};
use crate::schedule::Schedule;
use crate::statistics::{badness, deviation, mean};
use crate::{score, trial};

const MOST_FOLDS: u32 = 1000;

/// A cross-validation of all the rows of a store. Make one with [`new`](Self::new) and set its
/// fields.
#[derive(Clone)]
pub struct CrossValidation<'a> {
    /// The rows.
    pub store: &'a Store,
    /// The settings, which may describe an ensemble. Early stopping and fitted weights use
    /// `valid_fraction` (or a tenth) of each fold's training rows, and never its test rows.
    pub params: &'a Params,
    /// A custom objective and metrics.
    pub custom: Custom,
    /// The number of folds, from 2.
    pub folds: u32,
    /// How the rows are divided.
    pub folding: Folding,
    /// The settings to vary. Every trial has the same folds.
    pub search: Search,
    /// Whether to keep out-of-fold predictions. After a search they are those of the best
    /// trial, which is trained once more for them.
    pub keep_predictions: bool,
}

/// The outcome of a cross-validation.
#[derive(Debug)]
#[non_exhaustive]
pub struct CrossValidated {
    /// The metrics.
    pub summary: CvSummary,
    /// The predictions, if they were asked for.
    pub predictions: Option<OutOfFold>,
}

/// The metrics of one trial on one fold.
struct Tested {
    rows: u64,
    values: Vec<MetricValue>,
}

impl<'a> CrossValidation<'a> {
    /// Five folds, divided as suits the data, without a search or predictions.
    pub fn new(store: &'a Store, params: &'a Params) -> Self {
        let (custom, folding, search) = Default::default();
        Self { store, params, custom, folds: 5, folding, search, keep_predictions: false }
    }

    /// Trains and tests in whatever is free in the job's budget. The phase is `folds`.
    pub fn run(&self, job: &Job) -> Result<CrossValidated> {
        let (store, count) = (self.store, self.folds as usize);
        if !(2..=MOST_FOLDS).contains(&self.folds) {
            return Err(Error::usage(format!(
                "--folds must be from 2 to {MOST_FOLDS}, not {count}"
            )));
        }
        let (task, all) =
            (Task::new(store, self.params, self.custom.clone(), job)?, View::all(store));
        let (all, seed) = (Rows { store, view: &all }, self.params.seed);
        let (folds, folding) = Folds::new(all, &task, (self.folds, self.folding), seed, job)?;
        let choices = self.search.trials(seed);
        let _memory = job.budget().reserve(
            (choices.len() * count * (64 + 96 * task.metrics().names().len())) as u64,
            "the results of the trials",
        )?;
        let size = (store.columns.rows(), store.features.len());
        let schedule = Schedule::new(store, &task, self.params, size, job)?;
        let test_all = |choices: &[Settings], keep: Option<&OutOfFold>| {
            schedule.run("folds", choices.len() * count, job, |index, job| {
                self.test(&choices[index / count], &folds, (index % count) as u32, &task, keep, job)
            })
        };
        let predictions =
            self.keep_predictions.then(|| OutOfFold::new(size.0, task.classes(), job));
        let predictions = predictions.transpose()?;
        let tested = test_all(&choices, predictions.as_ref().filter(|_| choices.len() == 1))?;

        let mut trials: Vec<Trial> =
            choices.into_iter().zip(tested.chunks(count)).map(trial_of).collect();
        let rank =
            |trial: &Trial| badness(trial.metrics[0].mean, task.metrics().higher_is_better());
        trials.sort_by(|a, b| rank(a).total_cmp(&rank(b)));
        if predictions.is_some() && trials.len() > 1 {
            test_all(std::slice::from_ref(&trials[0].settings), predictions.as_ref())?;
        }
        let fold_rows = tested[..count].iter().map(|fold| fold.rows).collect();
        Ok(CrossValidated { summary: CvSummary { folding, fold_rows, trials }, predictions })
    }

    /// Every trial is judged by the metrics of `common`, even if its own loss has other settings.
    fn test(
        &self,
        settings: &Settings,
        folds: &Folds,
        fold: u32,
        common: &Task,
        keep: Option<&OutOfFold>,
        job: &Job,
    ) -> Result<Tested> {
        let (store, mut params) = (self.store, self.params.clone());
        settings.iter().try_for_each(|(name, value)| params.set(name, value))?;
        let quiet = job.part(job.budget().clone());
        let own =
            (!settings.is_empty()).then(|| Task::new(store, &params, self.custom.clone(), &quiet));
        let own = own.transpose()?;
        let (train, test) = folds.split(fold, job)?;
        let task = own.as_ref().unwrap_or(common);
        let (model, _memory) = trial::train_on(Rows { store, view: &train }, task, &params, job)?;
        let rows = Rows { store, view: &test };
        let values =
            score::evaluate(&model, common.metrics(), common, rows, job, |block, found| {
                let first_row = store.columns.chunks()[block.chunk].first_row;
                keep.map_or(Ok(()), |keep| keep.write(fold, first_row, block.places, found))
            })?;
        Ok(Tested { rows: test.rows(), values })
    }
}

fn trial_of((settings, folds): (Settings, &[Tested])) -> Trial {
    let metrics = folds[0].values.iter().enumerate().map(|(index, first)| {
        let folds: Vec<f64> = folds.iter().map(|fold| fold.values[index].value).collect();
        FoldedMetric {
            name: first.name.clone(),
            mean: mean(&folds),
            spread: deviation(&folds),
            folds,
        }
    });
    Trial { settings, metrics: metrics.collect() }
}
