//! The columnar on-disk example store.
