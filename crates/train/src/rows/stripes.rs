//! Access to many bin columns through a window of bounded width.

use outgrow_runtime::Result;
use outgrow_store::columns::{ColumnId, Reader, Selection, Window};

/// Columns in rising order, divided into stripes that are mapped one at a time.
pub(crate) struct Stripes<'a> {
    reader: &'a Reader,
    /// The last column of each stripe, and its selection.
    stripes: Vec<(ColumnId, Selection)>,
}

impl<'a> Stripes<'a> {
    pub fn new(
        reader: &'a Reader,
        columns: impl IntoIterator<Item = ColumnId>,
        width: usize,
    ) -> Self {
        let mut columns: Vec<ColumnId> = columns.into_iter().collect();
        columns.sort_unstable();
        columns.dedup();
        let stripe = |ids: &[ColumnId]| (ids[ids.len() - 1], reader.select(ids.iter().copied()));
        Self { reader, stripes: columns.chunks(width).map(stripe).collect() }
    }

    pub fn cursor(&self, chunk: usize) -> Cursor<'_> {
        Cursor { stripes: self, chunk, mapped: None }
    }
}

/// The stripes of one chunk. Visit columns in rising order, and each stripe is mapped once.
pub(crate) struct Cursor<'a> {
    stripes: &'a Stripes<'a>,
    chunk: usize,
    mapped: Option<(usize, Window<'a>)>,
}

impl<'a> Cursor<'a> {
    /// A window that has `column`.
    pub fn window(&mut self, column: ColumnId) -> Result<&Window<'a>> {
        let Stripes { reader, stripes } = self.stripes;
        let index = stripes.partition_point(|(last, _)| *last < column);
        // The old window is released before the new one is mapped.
        let window = match self.mapped.take().filter(|(mapped, _)| *mapped == index) {
            Some((_, window)) => window,
            None => reader.window(self.chunk, &stripes[index].1)?,
        };
        Ok(&self.mapped.insert((index, window)).1)
    }
}
