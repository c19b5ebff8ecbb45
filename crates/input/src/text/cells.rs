//! Building the wanted columns of a piece from the text of its cells.

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::builder::{ArrayBuilder, StringBuilder};
use outgrow_schema::spelling::Spelling;

use super::pieces::{Appetite, Piece, Records};
use crate::batch::Places;
use crate::part::{Faults, Request};
use crate::typed::convert::convert;
use crate::{Batch, DecimalMark, Kind, Values, Wanted};

enum Column {
    Numbers(Vec<f64>),
    Names(Box<StringBuilder>),
    Sparse(Vec<u32>, Vec<f64>),
}

/// A batch in the making. A cell that is never set is missing, or 0 in a sparse column.
pub(super) struct Cells<'a> {
    request: &'a Request<'a>,
    spelling: &'a Spelling,
    columns: Vec<Column>,
    lines: Vec<u64>,
    faults: Faults,
}

/// What [`Cells`] takes for columns of which those that `is_sparse` are sparse.
pub(super) fn appetite(wanted: &[Wanted], is_sparse: impl Fn(&Wanted) -> bool) -> Appetite {
    let mut appetite = Appetite::default();
    for column in wanted {
        let (per_piece, per_row) = match column.kind {
            Kind::Category => (1024, 16),
            _ if is_sparse(column) => (160, 0),
            _ => (256, 8),
        };
        appetite.per_piece += per_piece;
        appetite.per_row += per_row;
    }
    appetite
}

/// Whether a plain number in the wanted column `index` means just what it says.
pub(super) fn takes_plain_numbers(
    request: &Request<'_>,
    spelling: &Spelling,
    index: usize,
) -> bool {
    request.wanted[index].kind == Kind::Number
        && request.notations[index].decimal == Some(DecimalMark::Point)
        && !spelling.has_extras()
}

impl<'a> Cells<'a> {
    pub fn new(
        request: &'a Request<'a>,
        spelling: &'a Spelling,
        piece: &Piece,
        is_sparse: impl Fn(usize) -> bool,
    ) -> Self {
        let rows = piece.records().len();
        let column = |(index, wanted): (usize, &Wanted)| match wanted.kind {
            Kind::Category => Column::Names(Box::new(StringBuilder::with_capacity(rows, 0))),
            _ if is_sparse(index) => Column::Sparse(Vec::new(), Vec::new()),
            _ => Column::Numbers(vec![f64::NAN; rows]),
        };
        let columns = request.wanted.iter().enumerate().map(column).collect();
        Self {
            request,
            spelling,
            columns,
            lines: Vec::with_capacity(rows),
            faults: Faults::default(),
        }
    }

    pub fn start_row(&mut self, line: u64) {
        self.lines.push(line);
    }

    pub fn row(&self) -> usize {
        self.lines.len() - 1
    }

    /// Marks the row as bad. What is wrong with its layout explains whatever its values lack.
    pub fn refuse_row(&mut self, problem: String) {
        let row = self.row();
        self.faults.first.take_if(|(first, _)| *first == row);
        self.faults.add(row, || problem);
    }

    /// Sets a cell of a column that is not wanted as a category.
    #[inline]
    pub fn set_number(&mut self, index: usize, value: f64) {
        let row = self.row();
        match &mut self.columns[index] {
            Column::Numbers(values) => values[row] = value,
            Column::Sparse(rows, values) => {
                rows.push(row as u32);
                values.push(value);
            }
            Column::Names(_) => unreachable!("a category is set from its text"),
        }
    }

    /// Sets a cell of a column that is wanted as a category, and leaves any other missing.
    pub fn set_if_name(&mut self, index: usize, text: &str) {
        if self.request.wanted[index].kind == Kind::Category {
            self.set(index, text);
        }
    }

    /// Sets a cell, at most once for each row.
    pub fn set(&mut self, index: usize, text: &str) {
        let (row, wanted) = (self.row(), &self.request.wanted[index]);
        if let Column::Names(names) = &mut self.columns[index] {
            if names.len() <= row {
                names.append_nulls(row - names.len());
                names.append_option(Some(text).filter(|text| !text.is_empty()));
            }
            return;
        }
        match self.spelling.value(text, wanted.kind, self.request.notations[index]) {
            Ok(value) => self.set_number(index, value),
            Err(reason) => self.faults.add_misfit(row, || reason.complaint(&wanted.name, text)),
        }
    }

    pub fn finish(self, records: &Records, piece: &Piece) -> (Batch, Faults) {
        let Self { request, spelling, columns, lines, mut faults } = self;
        let rows = lines.len();
        let finish = |(index, column)| match column {
            Column::Numbers(mut values) => {
                values.truncate(rows);
                Values::F64(values.into())
            }
            Column::Sparse(rows, values) => Values::Sparse { rows, values },
            Column::Names(mut names) => {
                names.append_nulls(rows - names.len());
                let texts: ArrayRef = Arc::new(StringBuilder::finish(&mut names));
                convert(
                    &texts,
                    &request.wanted[index],
                    spelling,
                    request.notations[index],
                    &mut faults,
                )
            }
        };
        let columns = columns.into_iter().enumerate().map(finish).collect();
        let places = Places::Listed { unit: records.splitter.unit(), numbers: lines };
        let source = Arc::clone(records.file.name());
        (Batch { rows, columns, bytes: piece.bytes, source, places }, faults)
    }
}
