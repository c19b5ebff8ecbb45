//! Streaming table readers and writers.
