//! A store's folder: its manifest, its segment files and their checks.

mod folder;
mod lane;
mod layout;
mod manifest;
mod segment;
mod source;
mod verify;

pub(crate) use folder::{Folder, holds_store};
pub(crate) use layout::{Layout, MAX_BINNED_CATEGORIES};
pub(crate) use manifest::{
    FeatureRecord, LabelRecord, MANIFEST, Manifest, SegmentRecord, SparseRecord, Summary,
};
pub(crate) use segment::{Segment, SegmentWriter, open_segment};
pub(crate) use source::Source;
