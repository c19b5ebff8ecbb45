//! The inner loops. All of the trainer's unsafe code is in this module.
#![allow(unsafe_code)]

mod accumulate;
mod dispatch;
mod partition;

pub use accumulate::{Rows, Upcoming, accumulate, accumulate_quads, interleave};
pub(crate) use dispatch::{prefetch, vectorised};
pub use partition::partition;
