//! The loop over rounds, on all rows or on samples of them.

use std::time::{Duration, Instant};

use outgrow_metrics::MetricValue;
use outgrow_runtime::{Job, Reservation, Result};

use super::checkpoint::{Checkpoint, Progress};
use super::measure::Measure;
use super::memory::TREES;
use super::round::Learner;
use crate::bin_tree::BinTree;
use crate::grow::Workspace;
use crate::rows::ScoredRows;

/// A finished round.
pub(super) struct Round {
    pub trees: Vec<BinTree>,
    /// An estimate of the metrics on the training rows.
    pub train: Vec<MetricValue>,
}

pub(super) struct Run<'a> {
    pub learner: Learner<'a>,
    pub train: ScoredRows,
    pub valid: Option<ScoredRows>,
    pub progress: Progress,
    pub checkpoint: Option<Checkpoint<'a>>,
    pub tree_memory: Reservation,
    /// The most leaves in a tree.
    pub leaves: usize,
    pub round_seconds: Vec<f64>,
    /// The number of trees in the scores of `train`.
    pub applied: usize,
}

impl<'a> Run<'a> {
    /// Adds rounds until there are enough. If it is stopped, it saves those that are finished.
    pub fn boost(&mut self) -> Result<()> {
        let outcome = self.add_rounds();
        if let (Err(_), Some(checkpoint), false) =
            (&outcome, &mut self.checkpoint, self.round_seconds.is_empty())
        {
            // The first error is the one to report, and the last checkpoint still stands.
            if let Err(error) = checkpoint.save(&self.progress) {
                self.learner.job.warn(&format!("the latest rounds were not saved: {error}"));
            }
        }
        outcome
    }

    fn add_rounds(&mut self) -> Result<()> {
        let (params, job, started) = (self.learner.params, self.learner.job, Instant::now());
        let phase = job.phase("boost", u64::from(params.trees));
        phase.advance(self.progress.train.len() as u64);
        if let Some(valid) = &self.valid {
            valid.apply(&self.progress.trees, valid.all_chunks(), job)?;
        }
        let (mut state, mut drawn) = (None, None);
        let mut node_count: usize = self.progress.trees.iter().map(|tree| tree.nodes.len()).sum();
        let continued = self.progress.trees.len() / self.train.outputs - self.progress.train.len();
        while self.progress.train.len() < params.trees as usize && !self.has_stalled() {
            let rounds = match params.sample < 1.0 {
                true => {
                    self.sampled_rounds(continued..continued + params.trees as usize, &mut drawn)?
                }
                false => vec![self.round_on_all_rows(&mut state)?],
            };
            node_count +=
                rounds.iter().flat_map(|it| &it.trees).map(|it| it.nodes.len()).sum::<usize>();
            for round in rounds {
                job.check_cancelled()?;
                phase.advance_with(1, &self.record(round)?);
                if self.has_stalled() {
                    break;
                }
            }
            let needed = BinTree::bytes(self.progress.trees.len(), node_count);
            self.tree_memory.resize(needed.max(self.tree_memory.bytes()), TREES)?;
            self.checkpoint
                .as_mut()
                .map_or(Ok(()), |checkpoint| checkpoint.save_if_due(&self.progress))?;
            self.mention_the_disk(started.elapsed());
            if let Some(limit) = params.time_limit
                && job.ranks().any(started.elapsed().as_secs_f64() >= limit)?
            {
                job.note(&format!(
                    "--time-limit was reached after {} rounds",
                    self.progress.train.len()
                ));
                break;
            }
        }
        Ok(())
    }

    /// Grows the next round. `state` is passed from call to call.
    fn round_on_all_rows(&mut self, state: &mut Option<Workspace>) -> Result<Round> {
        let (rows, trees) = (&mut self.train, &self.progress.trees);
        let state = match state {
            Some(state) => state,
            None => {
                rows.apply(trees, rows.all_chunks(), self.learner.job)?;
                state.insert(self.learner.workspace(rows, self.leaves)?)
            }
        };
        let grown = self.learner.grow(trees.len() / rows.outputs, rows, state)?;
        self.applied = trees.len() + grown.len();
        let trees = grown.into_iter().map(|(tree, _)| tree).collect();
        Ok(Round { trees, train: self.measure().estimate(&self.train)? })
    }

    /// Adds a round to the progress, and returns its first metric in words.
    fn record(&mut self, Round { trees, train }: Round) -> Result<String> {
        let job = self.learner.job;
        let measure = |valid: &ScoredRows| {
            valid.apply(&trees, valid.all_chunks(), job).and_then(|()| self.measure().all(valid))
        };
        let valid = self.valid.as_ref().map(measure).transpose()?;
        let (set, first) = valid.as_ref().map_or(("train", &train[0]), |all| ("valid", &all[0]));
        let words = format!("{set} {} {:.5}", first.name, first.value);
        let values = |metrics: Vec<MetricValue>| metrics.iter().map(|one| one.value).collect();
        self.progress.trees.extend(trees);
        self.progress.train.push(values(train));
        self.progress.valid.extend(valid.map(values));
        self.round_seconds.push(job.usage().seconds);
        Ok(words)
    }

    /// The number of rounds of this run up to the best one, if it stops early.
    fn best_rounds(&self) -> Option<usize> {
        self.learner.params.early_stop?;
        let sign = if self.learner.loss.task.metrics().higher_is_better() { -1.0 } else { 1.0 };
        let losses = self
            .progress
            .valid
            .iter()
            .map(|values| sign * values.first().copied().unwrap_or(f64::NAN));
        let best = losses
            .enumerate()
            .filter(|(_, loss)| !loss.is_nan())
            .min_by(|a, b| a.1.total_cmp(&b.1));
        best.map(|(round, _)| round + 1)
    }

    fn has_stalled(&self) -> bool {
        let patience = self.learner.params.early_stop.map_or(usize::MAX, |rounds| rounds as usize);
        self.best_rounds().is_some_and(|best| self.progress.valid.len() - best >= patience)
    }

    /// Drops the rounds after the best, and measures the rest on all training and validation rows.
    pub fn finish(&mut self) -> Result<[Vec<MetricValue>; 2]> {
        let (job, rounds): (&Job, _) = (self.learner.job, self.progress.train.len());
        let kept = self.best_rounds().unwrap_or(rounds).min(self.learner.params.trees as usize);
        let kept_trees = self.progress.trees.len() - (rounds - kept) * self.train.outputs;
        let mut dropped = self.progress.trees.split_off(kept_trees);
        dropped
            .iter_mut()
            .flat_map(|tree| &mut tree.nodes)
            .for_each(|node| node.value = -node.value);
        self.progress.train.truncate(kept);
        self.progress.valid.truncate(kept);
        if self.best_rounds().is_some() {
            job.note(&format!("keeping round {kept} of {rounds}, the best on the validation rows"));
        }
        let _phase = job.phase("measure", 0);
        let missing = self
            .progress
            .trees
            .get(self.applied..)
            .unwrap_or_else(|| &dropped[..self.applied - kept_trees]);
        let measure = |rows: &ScoredRows, trees| {
            rows.apply(trees, rows.all_chunks(), job).and_then(|()| self.measure().all(rows))
        };
        let valid = self.valid.as_ref().map(|valid| measure(valid, &dropped)).transpose()?;
        Ok([measure(&self.train, missing)?, valid.unwrap_or_default()])
    }

    pub(super) fn measure(&self) -> Measure<'a> {
        let Learner { loss, job, .. } = self.learner;
        Measure { task: loss.task, base: &loss.base, job }
    }

    fn mention_the_disk(&self, elapsed: Duration) {
        let Learner { params, job, .. } = self.learner;
        // Spilled state and the kernel's own work for each read are not counted, but add to this.
        let waiting = self.train.data.reader.waited() > elapsed * job.threads() as u32 / 4;
        if params.sample == 1.0 && elapsed > Duration::from_secs(5) && waiting {
            job.warn("this run is held back by the disk; --sample 0.1 reads it far less");
        }
    }
}
