//! Tests on seeded random models. They are inside the crate to reach every kernel.

mod combine;
mod explain;
mod file;
mod foreign;
mod predict;
mod random;
