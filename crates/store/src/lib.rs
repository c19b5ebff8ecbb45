//! The columnar on-disk example store: binning, columns in row chunks, views and mapped windows.

mod binning;
pub mod columns;
mod store;
mod view;

pub use binning::{Binning, FIRST_CATEGORY_BIN, MISSING_BIN, OTHER_BIN};
pub use store::{Feature, Grouping, Labels, Store};
pub use view::View;
