//! A model as one self-contained HTML page.
