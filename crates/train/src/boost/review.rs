//! Sums the gradients of a set of rows, at the scores they have, in the leaves of several trees.

use std::sync::{Mutex, PoisonError};

use outgrow_runtime::{Job, Result};

use crate::bin_tree::BinTree;
use crate::grow::{Moments, Scale, Totals};
use crate::kernel::vectorised;
use crate::lanes::{lock, spread_new};
use crate::loss::{Derivatives, LossLane};
use crate::rows::{Applier, ApplyLane, Leaves, ScoredRows};

pub(super) struct Review<'a> {
    rows: &'a ScoredRows,
    loss: &'a Derivatives<'a>,
    trees: &'a [BinTree],
    applier: Applier<'a>,
    totals: Vec<Mutex<Totals>>,
}

impl<'a> Review<'a> {
    /// The memory for a copy of `trees` trees of `leaves` leaves, their finders and their totals:
    /// on all rows, on a sample, and on that again.
    pub fn bytes(trees: u64, leaves: usize) -> u64 {
        let finder = 64 * leaves.min(256) as u64 + 4096;
        let totals = 3 * 2 * leaves as u64 * Totals::NODE_BYTES;
        // Any budget refuses this many trees, and the product of more could overflow.
        (trees.min(1 << 32) + 1) * (BinTree::bytes(1, 2 * leaves) + finder + totals)
    }

    /// The `trees` are in the order of their outputs, and each has one of the `scales`.
    pub fn new(
        rows: &'a ScoredRows,
        loss: &'a Derivatives<'a>,
        trees: &'a [BinTree],
        scales: &[Scale],
    ) -> Self {
        let totals = trees.iter().zip(scales).map(|(tree, scale)| Totals::new(tree, *scale));
        let totals = totals.map(Mutex::new).collect();
        Self { rows, loss, trees, applier: Applier::new(rows, trees), totals }
    }

    /// Adds the rows of `chunk`, and shows `see` the gradients of each output.
    pub fn add(
        &self,
        chunk: usize,
        apply: &mut ApplyLane,
        loss: &mut LossLane,
        mut see: impl FnMut(&[f32]),
    ) -> Result<()> {
        let targets = self.rows.data.counted_targets(chunk)?;
        let counts = targets.as_ref().and_then(|targets| targets.counts());
        let mut walk = self.applier.walk(chunk);
        let mut trees = self.trees.iter().enumerate().peekable();
        self.loss.of_chunk(self.rows, chunk, loss, |output, gradients, hessians| {
            see(gradients);
            while let Some((index, _)) = trees.next_if(|(_, tree)| tree.output as usize == output) {
                let leaves = walk.leaves(index, &mut apply.order, &mut apply.router)?;
                sum_leaves(leaves, counts, gradients, hessians, &self.totals[index]);
            }
            Ok(())
        })
    }

    /// Adds every chunk, and finishes.
    pub fn of_all(self, job: &Job) -> Result<Vec<Totals>> {
        let new_lane = <(ApplyLane, LossLane)>::default;
        spread_new(new_lane, self.rows.all_chunks(), job, |(apply, loss), chunk| {
            self.add(chunk, apply, loss, |_| ())
        })?;
        self.finish(job)
    }

    /// The totals of each tree, on all ranks.
    pub fn finish(self, job: &Job) -> Result<Vec<Totals>> {
        let join = |totals: Mutex<Totals>| {
            let mut totals = totals.into_inner().unwrap_or_else(PoisonError::into_inner);
            totals.join_ranks(job.ranks()).map(|()| totals)
        };
        self.totals.into_iter().map(join).collect()
    }
}

/// Both ways add a leaf's rows in rising order, so they give the same bits.
fn sum_leaves(
    leaves: Leaves<'_>,
    counts: Option<&[u8]>,
    gradients: &[f32],
    hessians: &[f32],
    totals: &Mutex<Totals>,
) {
    #[inline(always)]
    fn with(sums: Moments, gradient: f32, hessian: f32) -> Moments {
        let gradient = f64::from(gradient);
        let row = [1.0, gradient, gradient * gradient, f64::from(hessian)];
        [sums[0] + row[0], sums[1] + row[1], sums[2] + row[2], sums[3] + row[3]]
    }
    match leaves {
        Leaves::Found(leaves, finder) => {
            let mut sums = [[0.0; 4]; 256];
            vectorised(
                #[inline(always)]
                || {
                    for ((leaf, gradient), hessian) in leaves.iter().zip(gradients).zip(hessians) {
                        let sums = &mut sums[usize::from(*leaf)];
                        *sums = with(*sums, *gradient, *hessian);
                    }
                },
            );
            // The rows outside the view have added nothing but their number.
            for (leaf, count) in leaves.iter().zip(counts.unwrap_or_default()) {
                sums[usize::from(*leaf)][0] -= f64::from(*count == 0);
            }
            let mut totals = lock(totals);
            let reached = finder.nodes.iter().zip(sums).filter(|(_, sums)| sums[0] > 0.0);
            reached.for_each(|(node, sums)| totals.add(usize::from(*node), sums));
        }
        Leaves::Routed(order) => {
            let add = |sums: Moments, row: &u16| {
                with(sums, gradients[usize::from(*row)], hessians[usize::from(*row)])
            };
            let sum = |(node, run)| (node, <[u16]>::iter(&order.rows[run]).fold([0.0; 4], add));
            let sums: Vec<(usize, Moments)> = order.runs().map(sum).collect();
            let mut totals = lock(totals);
            sums.into_iter().for_each(|(node, sums)| totals.add(node, sums));
        }
    }
}
