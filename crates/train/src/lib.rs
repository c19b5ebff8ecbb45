//! The histogram trainer.
