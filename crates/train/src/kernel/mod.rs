//! The inner loops. All of the trainer's unsafe code is in this module.
#![allow(unsafe_code)]

mod accumulate;
mod ahead;
mod dispatch;
mod leaves;
mod partition;

pub use accumulate::{Rows, accumulate, accumulate_quads, interleave};
pub use ahead::Upcoming;
pub(crate) use ahead::{Ahead, addresses};
pub(crate) use dispatch::{prefetch, vectorised};
pub(crate) use leaves::LeafFinder;
pub use partition::partition;
