//! Prediction and evaluation of tables of any size, within a job's budget.

mod blocks;
mod combine;
mod evaluate;
mod groups;
mod labelled;
mod permute;
mod predict;
mod report;
mod results;
mod truth;

pub use evaluate::{Evaluation, Evaluator, MetricValue};
pub use permute::Permuted;
pub use predict::Predictor;
pub(crate) use results::out_of_fold_batch;
