//! One round of boosting on one set of rows: gradients, then a tree for each output.

use outgrow_model::Link;
use outgrow_runtime::{Error, Job, Result, hash};

use super::quantiles::Residuals;
use super::refit::refit;
use crate::Params;
use crate::bin_tree::BinTree;
use crate::feature::{Constraints, Feature};
use crate::grow::{Grower, Moments, Scale, Spread, TreeInputs, Workspace, revalue};
use crate::lanes::spread;
use crate::loss::{Derivatives, LossLane};
use crate::rows::ScoredRows;

/// Above this many rows, a tree's scale is chosen from every 16th.
const MANY_ROWS: u64 = 1 << 16;

/// What stays the same from round to round.
pub(super) struct Learner<'a> {
    pub params: &'a Params,
    pub features: &'a [Feature],
    pub constraints: &'a Constraints,
    pub loss: &'a Derivatives<'a>,
    pub row_weight: f64,
    /// For each output, the mean squared gradient before any tree.
    pub first_squares: Vec<f64>,
    pub grower: Grower,
    pub lanes: Vec<GradientLane>,
    pub job: &'a Job,
}

#[derive(Default)]
pub(super) struct GradientLane {
    loss: LossLane,
    stored: Vec<u32>,
    /// One for each output.
    spreads: Vec<Spread>,
}

impl Learner<'_> {
    /// Takes the free memory for growing trees of at most `leaves` leaves on `rows`.
    pub fn workspace(&self, rows: &mut ScoredRows, leaves: usize) -> Result<Workspace> {
        let mut state = Workspace::new(
            rows.data.chunks().len(),
            rows.scores.length(),
            rows.outputs,
            leaves,
            self.grower.has_sparse(),
            &mut self.job.budget().available(),
            self.job,
        )?;
        self.grower.copy_entries(rows, &mut state, self.job)?;
        rows.data.reader.keep(self.job.budget().available())?;
        Ok(state)
    }

    /// Grows the trees of `round`, and adds them to the scores of `rows`. Each has its scale.
    pub fn grow(
        &mut self,
        round: usize,
        rows: &ScoredRows,
        state: &Workspace,
    ) -> Result<Vec<(BinTree, Scale)>> {
        let (params, job, max_step) = (self.params, self.job, self.max_step());
        let round_key = hash::keyed(hash::stream(params.seed, "rounds"), round as u64);
        let scales = self.store_gradients(round, round_key, rows, state)?;
        let grow = |(output, scale): (usize, Scale)| {
            let inputs = TreeInputs {
                rows,
                features: self.features,
                constraints: self.constraints,
                params,
                max_step,
                scale,
                first_square: self.first_squares[output],
                output,
                copy: round as u32,
                key: hash::keyed(round_key, output as u64),
            };
            let mut grown = self.grower.grow(&inputs, state, job)?;
            if let Some(quantile) = self.loss.refitted_quantile() {
                state.settle(rows, &grown, false, job)?;
                grown.rows_follow = true;
                let residuals =
                    Residuals { rows, base: self.loss.base[0], row_weight: self.row_weight, job };
                refit(&mut grown.tree, quantile, &residuals, state, &inputs)?;
            }
            state.settle(rows, &grown, true, job)?;
            Ok((grown.tree, scale))
        };
        scales.into_iter().enumerate().map(grow).collect()
    }

    /// Sets the values of a tree that was grown on a sample from its `moments` on all rows.
    pub fn revalue(&self, tree: &mut BinTree, moments: &[Moments], scale: Scale) {
        let direction = |feature: usize| self.constraints.direction(&self.features[feature]);
        let first_square = self.first_squares[tree.output as usize];
        revalue(tree, moments, scale, self.params, self.max_step(), first_square, direction);
    }

    fn max_step(&self) -> f64 {
        // Far from the fit, a Newton step on a log scale overshoots without limit.
        self.params.max_step.unwrap_or(match self.loss.task.link() {
            Link::Identity => f64::from(f32::MAX),
            Link::Log => 2.0,
            Link::Logit | Link::Softmax => 10.0,
        })
    }

    fn store_gradients(
        &mut self,
        round: usize,
        round_key: u64,
        rows: &ScoredRows,
        state: &Workspace,
    ) -> Result<Vec<Scale>> {
        let key = |purpose: &str, output: usize| {
            hash::keyed(hash::stream(round_key, purpose), output as u64) as u32
        };
        let stride = if rows.data.layout.rows > MANY_ROWS { 16 } else { 1 };
        for lane in &mut self.lanes {
            lane.spreads.clear();
            lane.spreads.resize(rows.outputs, Spread::default());
        }
        spread(&mut self.lanes, rows.all_chunks(), self.job, |lane, chunk| {
            let first_row = rows.data.chunks()[chunk].first_row;
            self.loss.of_chunk(rows, chunk, &mut lane.loss, |output, gradients, hessians| {
                state.gradients.overwrite(rows.slot(chunk, output), &mut lane.stored, |stored| {
                    lane.spreads[output].store(
                        gradients,
                        hessians,
                        key("store", output),
                        first_row,
                        stride,
                        stored,
                    );
                })
            })
        })?;
        let scale = |output: usize| {
            let mut spread = Spread::default();
            self.lanes.iter().for_each(|lane| spread.merge(&lane.spreads[output]));
            spread.join_ranks(self.job.ranks())?;
            spread.scale(rows.data.layout.rows, key("scale", output)).ok_or_else(|| {
                Error::input(format!(
                    "in round {}, the gradients of the {} objective are too large or not numbers; scale down the labels, weights or offsets",
                    round + 1,
                    self.loss.task.name()
                ))
            })
        };
        (0..rows.outputs).map(scale).collect()
    }
}
