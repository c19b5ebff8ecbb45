//! One column's part of the stage in which rows are gathered for writing.

use bytemuck::{cast_slice, cast_slice_mut};
use crc32fast::Hasher;

use crate::OTHER_BIN;
use crate::columns::ColumnId;

pub(super) struct Lane<'a> {
    pub column: ColumnId,
    pub width: usize,
    pub cells: &'a mut [u8],
    pub checksum: &'a mut Hasher,
}

impl<'a> Lane<'a> {
    /// Cuts `stage` into lanes of `rows` rows. A lane of `codes` comes with its feature's bins.
    /// Sparse columns have none.
    pub fn all(
        stage: &'a mut [u64],
        rows: usize,
        widths: &[usize],
        checksums: &'a mut [Hasher],
        codes: &[Option<ColumnId>],
    ) -> Vec<(Self, Option<Self>)> {
        let mut rest: &mut [u8] = cast_slice_mut(stage);
        let mut lanes = Vec::with_capacity(widths.len());
        for (column, (&width, checksum)) in widths.iter().zip(checksums).enumerate() {
            let cells;
            (cells, rest) = rest.split_at_mut(rows * width);
            lanes.push((width > 0).then_some(Self { column, width, cells, checksum }));
        }
        let pair = |column: ColumnId| {
            let own = lanes[column].take()?;
            match codes.get(column).copied().flatten() {
                Some(codes) => Some((lanes[codes].take()?, Some(own))),
                None => Some((own, None)),
            }
        };
        (0..widths.len()).filter_map(pair).collect()
    }
}

/// `codes` are the `u16` or `u32` cells of the same rows as `bins`.
pub(super) fn bins_from_codes(codes: &[u8], bins: &mut [u8]) {
    fn narrow<T: Copy + TryInto<u8>>(codes: &[T], bins: &mut [u8]) {
        for (bin, code) in bins.iter_mut().zip(codes) {
            *bin = (*code).try_into().unwrap_or(OTHER_BIN);
        }
    }
    if codes.len() == 2 * bins.len() {
        narrow::<u16>(cast_slice(codes), bins);
    } else {
        narrow::<u32>(cast_slice(codes), bins);
    }
}
