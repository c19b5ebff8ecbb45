//! The trainer, from small CSV tables to members.

mod bundles;
mod categories;
mod constraints;
mod determinism;
mod objectives;
mod reference;
mod sampling;
mod sparse;
mod table;
