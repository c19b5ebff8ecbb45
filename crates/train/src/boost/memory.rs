//! Shares out the budget. Trees and the smallest histogram plan must fit; what is left goes to
//! histograms, then to the state of the rows, then to keeping windows mapped.

use outgrow_runtime::{Job, KIB, Reservation, Result};

use super::quantiles::Residuals;
use super::review::Review;
use crate::bin_tree::BinTree;
use crate::bundle::Bundles;
use crate::dataset::Layout;
use crate::grow::{Extent, Plan, Spread};
use crate::{Objective, Params};

pub(super) const TREES: &str = "this many trees of this depth";

/// The least that must be free in a job's budget to train on such a table. Statistics of
/// categories come on top.
pub fn smallest_training_memory(
    params: &Params,
    rows: u64,
    features: usize,
    outputs: usize,
    threads: usize,
) -> u64 {
    let extent = Extent::new(params, rows, features, features + 8, threads);
    let bins = rows.min(u64::from(params.bins) + 1);
    let few_bins = bins.min(Bundles::MOST_BINS as u64);
    let bundled = 8 * few_bins + Bundles::feature_bytes(few_bins as usize, rows);
    let cuts = features as u64 * (256 + bundled.max(8 * bins));
    let trees = tree_bytes(params, &extent, outputs);
    let trees = if may_stop_early(params) { trees / u64::from(params.trees) } else { trees };
    Plan::new(&extent, 0).bytes(&extent) + side_bytes(params, &extent, outputs) + cuts + trees
}

pub(super) fn may_stop_early(params: &Params) -> bool {
    params.early_stop.is_some() || params.time_limit.is_some()
}

/// The most that the new trees and their curves take.
pub(super) fn tree_bytes(params: &Params, extent: &Extent, outputs: usize) -> u64 {
    u64::from(params.trees) * (outputs as u64 * BinTree::bytes(1, 2 * extent.leaves) + KIB / 4)
}

/// What the threads keep between rounds, and the tables for refitting leaves.
pub(super) fn side_bytes(params: &Params, extent: &Extent, outputs: usize) -> u64 {
    let refits =
        matches!(params.objective, Objective::Auto | Objective::Absolute | Objective::Quantile);
    let refit = if refits { Residuals::lane_bytes(2 * extent.leaves) } else { 0 };
    let gradients = (extent.chunk_rows * 32 + outputs * size_of::<Spread>()) as u64;
    let drafts = u64::from(params.sample_rounds.min(params.trees)) * outputs as u64;
    let review = if params.sample < 1.0 { Review::bytes(drafts, extent.leaves) } else { 0 };
    extent.threads as u64 * (gradients + refit) + extent.chunks as u64 * 64 + review
}

/// The threads' windows and buffers, for a pass before the grower has reserved them.
pub(super) fn reserve_threads(layout: &Layout, job: &Job) -> Result<Reservation> {
    let extent = Extent::new(
        &Params::default(),
        layout.columns.rows(),
        1,
        layout.columns.width(),
        job.threads(),
    );
    job.budget().reserve(extent.thread_bytes(1) * job.threads() as u64, "the threads' buffers")
}
