//! Gradient-boosted trees for tables that do not fit in memory.
//!
//! A [`Job`] holds the memory budget and the threads. A [`Trainer`] turns [`Data`] into a
//! [`Model`], which carries its schema and takes raw values.
//!
//! ```
//! use outgrow::{Data, Evaluator, Job, Trainer};
//!
//! let job = Job::builder().memory(256 << 20).build()?;
//! let trainer = Trainer::new("delayed").set("trees", 10)?.set("depth", 4)?;
//! let model = trainer.train(Data::path("datasets/flights.parquet"), &job)?.model;
//!
//! let test = Data::path("datasets/flights-test.csv");
//! let evaluation = Evaluator::new(&model).metrics("auc").evaluate(test, &job)?;
//! assert!(evaluation.metrics[0].value > 0.6);
//! # Ok::<(), outgrow::Error>(())
//! ```
//!
//! The library never prints, exits or changes global state. The same rows, settings and seed
//! give the same model at any budget and number of threads.
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | none | [`Model`] and [`Layout`]: loading and prediction, from values or `ndarray` |
//! | `arrow` | prediction from Arrow batches |
//! | `train` | reading files, training and evaluation; implies `arrow` |
//! | `cli` (default) | the `outgrow` command; implies `train` |

mod model;
mod serve;

pub use model::{Export, Feature, Import, Importance, Kind, Model};
pub use ndarray;
pub use outgrow_runtime::{Error, ErrorKind, Result};
pub use serve::{Layout, Prediction, Value};

#[cfg(feature = "arrow")]
pub use {arrow_array, arrow_schema};

#[cfg(feature = "train")]
mod data;
#[cfg(feature = "train")]
mod inspect;
#[cfg(feature = "train")]
mod job;
#[cfg(feature = "train")]
mod matrix;
#[cfg(feature = "train")]
mod output;
#[cfg(feature = "train")]
mod score;
#[cfg(feature = "train")]
mod train;

#[cfg(feature = "train")]
pub use {
    data::Data,
    inspect::{ColumnSummary, Summary},
    job::{Job, JobBuilder},
    matrix::{Float, Matrix},
    outgrow_runtime::{Cancel, Collective, Event, PhaseTime, Usage, parse_size},
    score::{Evaluation, Evaluator, MetricValue, Permuted, Predictor},
    train::{
        CrossValidated, CrossValidator, Curve, Executor, LearningCurve, Link, Loss, Members,
        Metric, Parameter, Trained, Trainer, run_task,
    },
};

#[cfg(feature = "cli")]
#[path = "../../cli/src/mod.rs"]
mod cli;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::{run_command_line, run_command_line_as_rank};
