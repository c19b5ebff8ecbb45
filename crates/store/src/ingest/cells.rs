//! Numbers as the cells of any encoding.

use bytemuck::{Pod, cast_slice_mut};
use outgrow_runtime::Result;

use crate::columns::{ColumnId, Columns, Encoding};

/// Fills `cells` with `values`, which `encoding` can hold.
pub(super) fn write_cells(encoding: Encoding, cells: &mut [u8], values: impl Iterator<Item = f64>) {
    fn fill<T: Pod>(cells: &mut [u8], values: impl Iterator<Item = T>) {
        cast_slice_mut(cells).iter_mut().zip(values).for_each(|(cell, value)| *cell = value);
    }
    match encoding {
        Encoding::U8 | Encoding::Sparse => fill(cells, values.map(|value| value as u8)),
        Encoding::U16 => fill(cells, values.map(|value| value as u16)),
        Encoding::U32 => fill(cells, values.map(|value| value as u32)),
        Encoding::U64 => fill(cells, values.map(|value| value as u64)),
        Encoding::F32 => fill(cells, values.map(|value| (value + 0.0) as f32)),
        Encoding::F64 => fill(cells, values.map(|value| value + 0.0)),
    }
}

/// The cells of one column of one chunk.
pub(super) fn read_cells(columns: &Columns, chunk: usize, column: ColumnId) -> Result<Vec<f64>> {
    fn widen<T: Into<f64>>(cells: Vec<T>) -> Vec<f64> {
        cells.into_iter().map(T::into).collect()
    }
    Ok(match columns.encoding(column) {
        Encoding::U8 | Encoding::Sparse => widen::<u8>(columns.read(chunk, column)?),
        Encoding::U16 => widen::<u16>(columns.read(chunk, column)?),
        Encoding::U32 => widen::<u32>(columns.read(chunk, column)?),
        Encoding::U64 => columns.read::<u64>(chunk, column)?.iter().map(|x| *x as f64).collect(),
        Encoding::F32 => widen::<f32>(columns.read(chunk, column)?),
        Encoding::F64 => columns.read(chunk, column)?,
    })
}
