//! One training run, from data to a model.

use std::path::Path;

use outgrow_train::{Checkpointing, Rows, Training};

use super::Trainer;
use super::prepare::{Opened, Prepared};
use super::resume::Progress;
use crate::{Data, Error, Job, MetricValue, Model, Result};

/// The outcome of a training run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Trained {
    /// The model.
    pub model: Model,
    /// The rows that were available to train on.
    pub rows: u64,
    /// The rounds in the model. Early stopping keeps the best one.
    pub rounds: u32,
    /// When each round of this run ended, in seconds since the job began.
    pub round_seconds: Vec<f64>,
    /// The metrics on the training rows.
    pub train: Vec<MetricValue>,
    /// The metrics on the validation rows, if there are any.
    pub valid: Vec<MetricValue>,
}

impl Trainer {
    /// Trains a model on `data`, which is a store or is ingested into a temporary one.
    pub fn train(mut self, data: Data, job: &Job) -> Result<Trained> {
        if self.resume {
            return Err(Error::usage("only a run that saves its model can be resumed"));
        }
        let opened = self.open(data, None, job)?;
        self.run(opened, None, job)
    }

    /// Trains a model and saves it to `out`. The run keeps its progress in the folder
    /// `<out>.resume` until then, so that one that is stopped can [`resume`](Self::resume).
    pub fn train_to(mut self, data: Data, out: impl AsRef<Path>, job: &Job) -> Result<Trained> {
        let out = out.as_ref();
        let opened = self.open(data, Some(out), job)?;
        let scratch = job.scratch.as_deref();
        let progress = Progress::begin(out, &opened.ingredients, self.resume, scratch, &job.inner)?;
        let outcome = self.run(opened, Some(&progress), job).and_then(|trained| {
            let _phase = job.inner.phase("save", 0);
            trained.model.save(out).map(|()| trained)
        });
        progress.end(outcome.as_ref().err(), &job.inner);
        outcome
    }

    fn run(&self, mut opened: Opened, progress: Option<&Progress>, job: &Job) -> Result<Trained> {
        opened.hold_out_for_early_stop(job);
        let prepared = self.prepare(opened, progress, job)?;
        let Prepared { params, store, task, .. } = &prepared;
        let (view, valid_view) = prepared.views(job)?;
        let valid_store = prepared.valid_store.as_ref().unwrap_or(store);
        let mut training = Training::new(task, params, Rows { store, view: &view });
        training.valid = valid_view.as_ref().map(|view| Rows { store: valid_store, view });
        training.features = prepared.features.as_deref();
        training.start = self.start.as_ref().map(|start| &start.inner.members[0]);
        training.checkpoint = progress
            .map(|progress| Checkpointing { path: progress.checkpoint(), resume: self.resume });
        let trained = training.run(&job.inner)?;
        Ok(Trained {
            model: Model::new(task.model(vec![trained.member])),
            rows: view.rows(),
            rounds: trained.rounds,
            round_seconds: trained.round_seconds,
            train: MetricValue::all_of(&trained.train),
            valid: MetricValue::all_of(&trained.valid),
        })
    }
}
