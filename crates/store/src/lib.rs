//! The columnar on-disk example store: binning, columns in row chunks, views and mapped windows.

mod binner;
mod binning;
pub mod columns;
mod cuts;
mod describe;
mod disk;
mod ingest;
mod name_index;
mod open;
mod spread;
mod store;
mod survey;
mod view;

pub use binner::Binner;
pub use binning::{Binning, FIRST_CATEGORY_BIN, MISSING_BIN, OTHER_BIN};
pub use cuts::choose_cuts;
pub use describe::{ColumnDescription, Description, describe};
pub use ingest::{
    Destination, IngestOptions, Inherited, LabelCheck, Roles, smallest_ingest_memory,
    smallest_row_bytes,
};
pub use store::{Feature, Grouping, Labels, Store};
pub use view::View;
