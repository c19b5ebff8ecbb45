//! The trainer, from small CSV tables to members.

mod categories;
mod constraints;
mod determinism;
mod objectives;
mod reference;
mod sparse;
mod table;
