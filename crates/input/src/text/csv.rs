//! Delimited text.

use std::ops::ControlFlow;

use foldhash::HashMap;
use outgrow_runtime::{Job, Result};
use outgrow_schema::spelling::{Notation, Spelling};

use super::asides::{Aside, Asides, Tally};
use super::cells::{self, Cells};
use super::dialect;
use super::fields::Fields;
use super::pieces::{Appetite, Piece, Records};
use super::records::Splitter;
use super::unpack::{Start, TextFile};
use crate::evidence::Evidence;
use crate::part::{Emit, Faults, Found, Opened, Reader, Request};
use crate::{Batch, DecimalMark, Wanted};

/// The rows from which kinds are first guessed.
const SAMPLE_ROWS: usize = 2000;

struct CsvReader {
    records: Records,
    delimiter: u8,
    /// The number of fields in a row.
    width: usize,
    /// The fields before the first column: 1 if an index is left out, else 0.
    first_field: usize,
    /// The length and the hash of the header.
    header: Option<(usize, u64)>,
    asides: Asides,
    spelling: Spelling,
    guessing: bool,
}

pub(super) fn open(
    file: TextFile,
    start: &Start,
    tabbed: bool,
    memory: u64,
    job: &Job,
) -> Result<Opened> {
    let dialect = dialect::detect(&file, start, tabbed, job)?;
    let (delimiter, spelling) = (dialect.delimiter, file.options.text_spelling());
    let asked = file.options.notation();
    let splitter = Splitter::Delimited(delimiter);
    let width = dialect.names.len();
    let names: Vec<String> = dialect.names.into_iter().flatten().collect();
    let (units_line, typed) = (dialect.units_line, dialect.typed);
    let asides = Asides { delimiter, units_line, typed, policy: file.options.empty_rows };
    let mut reader = CsvReader {
        records: Records { file, splitter, skip_lines: dialect.skip_lines, longest: 0 },
        delimiter,
        width,
        first_field: width - names.len(),
        header: dialect.header.as_deref().map(signature),
        asides,
        spelling,
        guessing: true,
    };
    let (piece, is_whole) = reader.records.sample(memory, SAMPLE_ROWS)?;
    let longest = piece.records().map(|(record, _)| record.len() as u64).max();
    (reader.records.longest, reader.guessing) = (longest.unwrap_or(0), !is_whole);
    let mut columns = reader.conclude(names, reader.examine(&piece, job), job);
    drop(piece);
    if columns.iter().any(|column| column.is_unsettled(asked)) && reader.guessing {
        columns = reader.survey(&columns, memory, job)?;
    }
    Ok((Box::new(reader), columns))
}

fn signature(text: &str) -> (usize, u64) {
    (text.len(), outgrow_runtime::hash::bytes(text.as_bytes()))
}

/// What becomes of one field of each row.
#[derive(Clone, Default)]
struct Route {
    /// The wanted columns that it goes to.
    columns: Vec<usize>,
    /// The only such column, if plain numbers may go straight into it.
    direct: Option<usize>,
}

impl CsvReader {
    /// Whether `record` is a row, and not the header of a file that was appended to this one.
    fn is_row(&self, record: &str) -> bool {
        let is_header =
            |header: (usize, u64)| header.0 == record.len() && header == signature(record);
        // The only value of a one-column row may well equal the column's name.
        self.width == 1 || !self.header.is_some_and(is_header)
    }

    /// What is wrong with a row, given that `read` fields have been taken from `fields`.
    fn layout_fault(&self, read: usize, mut fields: Fields<'_>) -> Option<String> {
        let (mut count, mut has_extra) = (read, false);
        for cell in &mut fields {
            (count, has_extra) = (count + 1, has_extra || !cell.is_empty());
        }
        if fields.has_unclosed_quote {
            return Some("a quote is not closed".into());
        }
        let model = if self.header.is_some() { "the header" } else { "the first row" };
        (count < self.width || has_extra)
            .then(|| format!("the row has {count} field(s), and {model} has {}", self.width))
    }

    fn examine(&self, piece: &Piece, job: &Job) -> Vec<Evidence> {
        let mut evidence = vec![Evidence::default(); self.width - self.first_field];
        for (record, line) in piece.records() {
            let record = self.records.file.decode(record, job);
            let mut fields = Fields::new(&record, self.delimiter);
            let cells: Vec<_> = fields.by_ref().take(self.width).collect();
            let is_data =
                matches!(self.asides.of(&record, line), None | Some(Aside::PossibleTotals));
            if is_data && self.is_row(&record) && self.layout_fault(cells.len(), fields).is_none() {
                for (column, cell) in evidence.iter_mut().zip(&cells[self.first_field..]) {
                    column.add(cell, line, &self.spelling);
                }
            }
        }
        evidence
    }

    fn conclude(&self, names: Vec<String>, evidence: Vec<Evidence>, job: &Job) -> Vec<Found> {
        let file = &self.records.file;
        let has_commas: Vec<bool> = evidence.iter().map(Evidence::has_commas).collect();
        let column = |(name, evidence): (String, Evidence)| {
            evidence.warn_if_nearly_numeric(&name, file.name(), "line", &file.options, job);
            evidence.into_column(name)
        };
        let mut columns: Vec<Found> = names.into_iter().zip(evidence).map(column).collect();
        let shared = Notation::consensus(columns.iter().map(|column| column.notation));
        for (column, has_commas) in columns.iter_mut().zip(has_commas) {
            // Semicolons go with decimal commas, so with them nothing is presumed.
            let presumed = match (self.delimiter, has_commas) {
                (b',', false) => Some(DecimalMark::Point),
                (b';', _) => shared.decimal,
                (b',', true) | (_, false) => shared.decimal.or(Some(DecimalMark::Point)),
                (_, true) => shared.decimal,
            };
            column.notation = column.notation.or(Notation { decimal: presumed, ..shared });
        }
        columns
    }

    fn routes(&self, request: &Request<'_>) -> Vec<Route> {
        let names = request.columns.iter().map(|column| column.name.as_str());
        let fields: HashMap<&str, usize> = names.zip(self.first_field..).collect();
        let mut routes = vec![Route::default(); self.width];
        for (index, wanted) in request.wanted.iter().enumerate() {
            let route = &mut routes[fields[wanted.name.as_str()]];
            let is_direct = route.columns.is_empty()
                && cells::takes_plain_numbers(request, &self.spelling, index)
                && !b"+-.eE0123456789".contains(&self.delimiter);
            route.direct = is_direct.then_some(index);
            route.columns.push(index);
        }
        routes
    }

    fn parse(
        &self,
        piece: &Piece,
        routes: &[Route],
        request: &Request<'_>,
    ) -> ((Batch, Faults), Tally) {
        let mut tally = Tally::default();
        let mut cells = Cells::new(request, &self.spelling, piece, |_| false);
        for (record, line) in piece.records() {
            let record = self.records.file.decode(record, request.job);
            if !self.is_row(&record) {
                continue;
            }
            let aside = self.asides.of(&record, line).inspect(|aside| tally.add(*aside, 1, line));
            if aside.is_some_and(|aside| self.asides.skips(aside)) {
                continue;
            }
            cells.start_row(line);
            if aside.is_some_and(|aside| aside != Aside::PossibleTotals) {
                for (route, text) in routes.iter().zip(Fields::new(&record, self.delimiter)) {
                    route.columns.iter().for_each(|index| cells.set_if_name(*index, &text));
                }
                continue;
            }
            let (mut fields, mut read) = (Fields::new(&record, self.delimiter), 0);
            for route in routes {
                if let Some(index) = route.direct
                    && let Some(value) = fields.plain_number()
                {
                    cells.set_number(index, value);
                } else if let Some(text) = fields.next() {
                    route.columns.iter().for_each(|index| cells.set(*index, &text));
                } else {
                    break;
                }
                read += 1;
            }
            if let Some(problem) = self.layout_fault(read, fields) {
                cells.refuse_row(problem);
            }
        }
        (cells.finish(&self.records, piece), tally)
    }
}

impl Reader for CsvReader {
    fn rows(&self) -> Option<u64> {
        None
    }

    fn smallest_memory(&self, wanted: &[Wanted]) -> u64 {
        self.records.smallest_memory(cells::appetite(wanted, |_| false)) + 256 * self.width as u64
    }

    fn scan(&self, request: &Request<'_>, emit: &mut Emit<'_>) -> Result<()> {
        let (routes, appetite) = (self.routes(request), cells::appetite(request.wanted, |_| false));
        let parse = |piece: &Piece| self.parse(piece, &routes, request);
        let mut tally = Tally::default();
        let take = |((batch, faults), later)| {
            tally.merge(later);
            emit(batch, faults).map(ControlFlow::Continue)
        };
        self.records.for_each(request.memory, appetite, request.job, parse, take)?;
        self.asides.report(&tally, self.records.file.name(), request.job);
        Ok(())
    }

    fn is_guessing(&self) -> bool {
        self.guessing
    }

    fn survey(&mut self, guessed: &[Found], memory: u64, job: &Job) -> Result<Vec<Found>> {
        let mut evidence = vec![Evidence::default(); guessed.len()];
        let appetite = Appetite { per_piece: 256 * self.width as u64, per_row: 0 };
        let examine = |piece: &Piece| {
            job.count_read(piece.bytes);
            self.examine(piece, job)
        };
        let merge = |later: Vec<Evidence>| {
            evidence.iter_mut().zip(later).for_each(|(column, later)| column.merge(later));
            Ok(ControlFlow::Continue(()))
        };
        self.records.longest = self.records.for_each(memory, appetite, job, examine, merge)?;
        self.guessing = false;
        Ok(self.conclude(guessed.iter().map(|column| column.name.clone()).collect(), evidence, job))
    }
}
