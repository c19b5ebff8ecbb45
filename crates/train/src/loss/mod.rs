//! The objectives' derivatives, chunk by chunk.

mod exp;
mod pointwise;
mod rank;
mod softmax;

use outgrow_model::Link;
use outgrow_runtime::Result;

use crate::dataset::Targets;
use crate::rows::ScoredRows;
use crate::{Objective, Params, Task};
use pointwise::Pointwise;

/// A custom objective on one score for each row.
pub trait Loss: Send + Sync {
    /// The name that the model records.
    fn name(&self) -> &str;

    /// The first and second derivative of the loss with respect to `score`. The second must be
    /// positive; a bound on it will do. Under [`Link::Logit`], `label` is 0 or 1.
    fn gradient(&self, label: f64, score: f64) -> (f64, f64);

    /// How a score becomes a prediction.
    fn link(&self) -> Link {
        Link::Identity
    }
}

/// A task's loss, with what the training rows have settled.
pub(crate) struct Derivatives<'a> {
    pub task: &'a Task,
    pub pointwise: Pointwise,
    /// The score of each output before any tree.
    pub base: Vec<f64>,
    /// A factor for each class, or none.
    pub class_weights: Vec<f32>,
}

/// A thread's buffers.
#[derive(Default)]
pub(crate) struct LossLane {
    gradients: Vec<f32>,
    hessians: Vec<f32>,
    labels: Vec<f32>,
    weights: Vec<f32>,
    scores: Vec<f32>,
    normaliser: softmax::Normaliser,
    ranker: rank::Ranker,
}

impl<'a> Derivatives<'a> {
    pub fn new(task: &'a Task, params: &Params, base: Vec<f64>, class_weights: Vec<f32>) -> Self {
        Self { task, pointwise: Pointwise::of(task.objective(), params), base, class_weights }
    }

    /// Shows `take` each output with the weighted gradients and hessians of a chunk's rows.
    pub fn of_chunk(
        &self,
        rows: &ScoredRows,
        chunk: usize,
        lane: &mut LossLane,
        mut take: impl FnMut(usize, &[f32], &[f32]) -> Result<()>,
    ) -> Result<()> {
        let (targets, count) = (rows.data.targets(chunk)?, rows.data.chunks()[chunk].rows);
        let weighted = self.weigh(&targets, lane);
        if self.task.link() == Link::Softmax {
            lane.normaliser.reset(count);
            for (class, base) in self.base.iter().enumerate() {
                let add = |scores: &[f32]| lane.normaliser.add(*base as f32, scores);
                rows.scores.read(rows.slot(chunk, class), 0..count, &mut lane.scores, add)?;
            }
        }
        for (output, &base) in self.base.iter().enumerate() {
            // Labels far from zero keep their digits if the base comes off them, in 64 bits.
            let shift =
                if self.task.link() == Link::Identity && self.task.objective() != Objective::Rank {
                    base
                } else {
                    0.0
                };
            targets.labels(&mut lane.gradients, |label| (label - shift) as f32);
            rows.scores.read(rows.slot(chunk, output), 0..count, &mut lane.scores, |sums| {
                let base = (base - shift) as f32;
                lane.hessians.clear();
                lane.hessians.extend(sums.iter().map(|sum| base + sum));
            })?;
            if let Some(offsets) = targets.offsets() {
                lane.hessians.iter_mut().zip(offsets).for_each(|(score, offset)| *score += offset);
            }
            self.derive(&targets, output, shift, lane);
            if weighted {
                for values in [&mut lane.gradients, &mut lane.hessians] {
                    // A row that is left out must not bring in a NaN.
                    let weigh = |(value, weight): (&mut f32, &f32)| {
                        *value = if *weight > 0.0 { *value * weight } else { 0.0 }
                    };
                    values.iter_mut().zip(&lane.weights).for_each(weigh);
                }
            }
            take(output, &lane.gradients, &lane.hessians)?;
        }
        Ok(())
    }

    /// Fills the lane's weights, unless all are 1.
    fn weigh(&self, targets: &Targets<'_>, lane: &mut LossLane) -> bool {
        if !targets.are_weighted() && self.class_weights.is_empty() {
            return false;
        }
        targets.weights(&mut lane.weights);
        if !self.class_weights.is_empty() {
            let factor = |class: f64| self.class_weights[class as usize];
            targets.labels(&mut lane.labels, factor);
            lane.weights
                .iter_mut()
                .zip(&lane.labels)
                .for_each(|(weight, factor)| *weight *= factor);
        }
        true
    }

    /// Turns the labels and scores that are in the lane into gradients and hessians.
    fn derive(&self, targets: &Targets<'_>, output: usize, shift: f64, lane: &mut LossLane) {
        let (labels, scores) = (&mut lane.gradients[..], &mut lane.hessians[..]);
        if let Some(loss) = &self.task.loss {
            let mut exact = Vec::new();
            targets.labels(&mut exact, |label| label);
            for ((gradient, score), label) in labels.iter_mut().zip(scores).zip(exact) {
                let (first, second) = loss.gradient(label, shift + f64::from(*score));
                (*gradient, *score) = (first as f32, second as f32);
            }
        } else if self.task.objective() == Objective::Multiclass {
            lane.normaliser.derive(output, labels, scores);
        } else if self.task.objective() == Objective::Rank {
            for group in targets.group_ranges() {
                lane.ranker.derive(&mut labels[group.clone()], &mut scores[group]);
            }
        } else {
            self.pointwise.derive(labels, scores);
        }
    }

    /// The quantile of the residuals that leaves are refitted to, for the losses without curvature.
    pub fn refitted_quantile(&self) -> Option<f64> {
        match self.pointwise {
            Pointwise::Pinball(quantile, _) => Some(f64::from(quantile)),
            _ => None,
        }
    }
}
