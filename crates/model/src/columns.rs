//! The input of a batch: the columns that a model reads.

use std::ops::Range;

use crate::{Model, Tree};

/// The values of one column, encoded as `outgrow_schema` describes.
#[derive(Debug, Clone, Copy)]
pub enum ColumnValues<'a> {
    /// Values that single precision holds exactly.
    F32(&'a [f32]),
    /// Any values.
    F64(&'a [f64]),
}

impl ColumnValues<'_> {
    #[inline]
    pub(crate) fn get(self, row: usize) -> f64 {
        match self {
            Self::F32(values) => values[row].into(),
            Self::F64(values) => values[row],
        }
    }

    /// Copies some rows to the start of `out`.
    #[inline(always)]
    pub(crate) fn copy_to(self, rows: Range<usize>, out: &mut [f64]) {
        match self {
            Self::F32(values) => {
                out.iter_mut().zip(&values[rows]).for_each(|(out, value)| *out = (*value).into());
            }
            Self::F64(values) => out[..rows.len()].copy_from_slice(&values[rows]),
        }
    }
}

/// The schema columns that a model reads, and the place of each among them.
#[derive(Debug)]
pub(crate) struct UsedColumns {
    pub columns: Vec<u32>,
    places: Vec<u32>,
}

impl UsedColumns {
    pub fn of(model: &Model) -> Self {
        let count = model.schema.columns.len();
        let mut is_used = vec![false; count];
        for member in &model.members {
            for split in member.trees.iter().flat_map(Tree::splits) {
                for column in member.columns_of(&split.feature, count) {
                    is_used[*column as usize] = true;
                }
            }
        }
        let columns: Vec<u32> = (0..count as u32).filter(|at| is_used[*at as usize]).collect();
        let mut places = vec![u32::MAX; count];
        (0..).zip(&columns).for_each(|(place, column)| places[*column as usize] = place);
        Self { columns, places }
    }

    pub fn place(&self, column: u32) -> usize {
        self.places[column as usize] as usize
    }

    pub fn heap_bytes(&self) -> u64 {
        4 * (self.columns.capacity() + self.places.len()) as u64
    }

    /// Pairs a caller's columns with their places.
    pub fn batch<'a>(&'a self, values: &'a [ColumnValues<'a>]) -> Batch<'a> {
        assert_eq!(values.len(), self.columns.len(), "one column is needed for each used column");
        Batch { used: self, values }
    }
}

/// A caller's columns, found by their index in the schema.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    used: &'a UsedColumns,
    values: &'a [ColumnValues<'a>],
}

impl<'a> Batch<'a> {
    #[inline]
    pub fn column(self, column: u32) -> ColumnValues<'a> {
        self.values[self.used.place(column)]
    }
}
