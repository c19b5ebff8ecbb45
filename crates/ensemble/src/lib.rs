//! Ensembles, cross-validation and learning curves.
