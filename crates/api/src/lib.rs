//! Gradient-boosted trees for tables that do not fit in memory.
