//! JSON Lines, and JSON arrays of objects. Any row may bring a new key, so opening reads it all.

use std::ops::ControlFlow;

use foldhash::HashMap;
use outgrow_runtime::{Error, ErrorKind, Job, Result};
use outgrow_schema::Dictionary;

use super::cells::{self, Cells};
use super::json_syntax::{Event, Outcome, Scalar, walk};
use super::pieces::{Appetite, Piece, Records};
use super::records::{Splitter, object_length};
use super::unpack::TextFile;
use crate::part::{Emit, Faults, Found, Opened, Reader, Request};
use crate::spelling::{Evidence, Notation, Spelling, name_of_float};
use crate::{Batch, Kind, MAX_LIST_LENGTH, Wanted};

/// The memory for one key while the columns are being found, besides its name.
const KEY_MEMORY: u64 = 320;

struct JsonReader {
    records: Records,
    spelling: Spelling,
    rows: u64,
}

/// What the rows have under one key.
#[derive(Default)]
struct Key {
    values: Evidence,
    items: Evidence,
    /// The longest list, if there is one.
    longest: Option<usize>,
    has_nested_items: bool,
}

/// The keys of some rows, in the order of their first appearance.
#[derive(Default)]
struct Keys {
    names: Dictionary,
    keys: Vec<Key>,
    /// The first malformed row, and what is wrong with it.
    malformed: Option<(u64, String)>,
}

impl Keys {
    fn index(&mut self, name: &str) -> usize {
        let index = self.names.insert(name) as usize;
        self.keys.resize_with(self.names.len(), Key::default);
        index
    }

    fn memory(&self) -> u64 {
        self.names.heap_bytes() + KEY_MEMORY * self.keys.len() as u64
    }

    fn merge(&mut self, later: Self) {
        self.malformed = self.malformed.take().or(later.malformed);
        for (name, later) in later.names.names().zip(later.keys) {
            let index = self.index(name);
            let key = &mut self.keys[index];
            key.values.merge(later.values);
            key.items.merge(later.items);
            key.longest = key.longest.max(later.longest);
            key.has_nested_items |= later.has_nested_items;
        }
    }
}

pub(super) fn open(file: TextFile, start: &[u8], memory: u64, job: &Job) -> Result<Opened> {
    let splitter = if is_one_object_a_line(start) {
        Splitter::Lines
    } else {
        Splitter::Objects { in_array: false }
    };
    let spelling = Spelling::of_json(&file.options);
    let records = Records { file, splitter, skip_lines: 0, longest: 0 };
    let mut reader = JsonReader { records, spelling, rows: 0 };
    let name = reader.records.file.name();
    let (mut keys, mut rows, room) = (Keys::default(), 0, memory / 4);
    let examine = |piece: &Piece| reader.examine(piece, room / job.threads() as u64, job);
    let merge = |found: Option<(Keys, u64)>| {
        if let Some((later, count)) = found {
            keys.merge(later);
            rows += count;
            if keys.memory() <= room {
                return Ok(ControlFlow::Continue(()));
            }
        }
        let message = format!("{name} has more distinct keys than this --memory allows");
        Err(Error::new(ErrorKind::Budget, message))
    };
    let longest = reader.records.for_each(memory / 2, Appetite::default(), job, examine, merge)?;
    (reader.records.longest, reader.rows) = (longest, rows);
    let columns = reader.conclude(keys, job)?;
    Ok((Box::new(reader), columns))
}

/// In such a file a broken line spoils no other.
fn is_one_object_a_line(start: &[u8]) -> bool {
    let text = start.trim_ascii_start();
    let line =
        text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default().trim_ascii_end();
    let next_line = text[line.len()..].trim_ascii_start();
    line.starts_with(b"{")
        && line.len() > 1
        && object_length(line).map_or(next_line.starts_with(b"{"), |length| length == line.len())
}

/// Where the values under one key go.
#[derive(Default)]
struct Route {
    /// The wanted columns for a plain value.
    value: Vec<usize>,
    /// The wanted columns for each position in a list.
    items: Vec<Vec<usize>>,
}

struct Routes<'a> {
    by_key: HashMap<&'a str, usize>,
    routes: Vec<Route>,
}

impl<'a> Routes<'a> {
    fn of(wanted: &'a [Wanted]) -> Self {
        let mut all = Self { by_key: HashMap::default(), routes: Vec::new() };
        for (index, Wanted { name, .. }) in wanted.iter().enumerate() {
            all.route(name).value.push(index);
            if let Some((list, position)) =
                name.strip_suffix(']').and_then(|name| name.rsplit_once('['))
                && let Ok(position @ ..MAX_LIST_LENGTH) = position.parse()
            {
                let items = &mut all.route(list).items;
                items.resize_with(items.len().max(position + 1), Vec::new);
                items[position].push(index);
            }
        }
        all
    }

    fn route(&mut self, key: &'a str) -> &mut Route {
        let index = *self.by_key.entry(key).or_insert(self.routes.len());
        self.routes.resize_with(self.by_key.len(), Route::default);
        &mut self.routes[index]
    }
}

impl JsonReader {
    /// The keys and the number of rows of `piece`, or `None` if they take more than `room`.
    fn examine(&self, piece: &Piece, room: u64, job: &Job) -> Option<(Keys, u64)> {
        job.count_read(piece.bytes);
        let (mut keys, mut path, mut list) = (Keys::default(), String::new(), 0);
        for (record, line) in piece.records() {
            let add = |evidence: &mut Evidence, scalar: Scalar<'_>| match scalar {
                Scalar::Null => {}
                Scalar::Number(..) => evidence.add_number(),
                Scalar::Boolean(text) => evidence.add(text, line, &self.spelling),
                Scalar::Text(text) => evidence.add(&text, line, &self.spelling),
            };
            let record = self.records.file.decode(record, job);
            let outcome = walk(&record, &mut path, &mut |name, event| {
                match event {
                    Event::Value(scalar) => {
                        let index = keys.index(name);
                        add(&mut keys.keys[index].values, scalar);
                    }
                    Event::List => {
                        list = keys.index(name);
                        keys.keys[list].longest.get_or_insert(0);
                    }
                    Event::Item(position, scalar) => {
                        let key = &mut keys.keys[list];
                        key.longest = key.longest.max(Some(position + 1));
                        add(&mut key.items, scalar);
                    }
                    Event::NestedItem => keys.keys[list].has_nested_items = true,
                }
                if keys.memory() > room { Err(String::new()) } else { Ok(()) }
            });
            if let Err(problem) = outcome {
                keys.malformed.get_or_insert((line, problem));
            }
        }
        (keys.memory() <= room).then_some((keys, piece.records().len() as u64))
    }

    fn conclude(&self, Keys { names, keys, malformed }: Keys, job: &Job) -> Result<Vec<Found>> {
        let (file, unit) = (&self.records.file, self.records.splitter.unit());
        let mut objects: Vec<&str> = names.names().collect();
        objects.sort_unstable();
        // A key that is null in some rows and an object in others is no column of its own.
        let is_object = |name: &str| {
            let prefix = format!("{name}.");
            let next = objects.partition_point(|other| **other < *prefix);
            objects.get(next).is_some_and(|other| other.starts_with(&prefix))
        };
        let mut columns = Vec::new();
        for (name, key) in names.names().zip(keys) {
            if key.values.kind().is_some() || !(key.longest.is_some() || is_object(name)) {
                key.values.warn_if_nearly_numeric(name, file.name(), unit, &file.options, job);
                columns.push(key.values.into_column(name.to_owned()));
            }
            let Some(longest) = key.longest else { continue };
            if key.has_nested_items || matches!(key.items.kind(), Some(Kind::Category | Kind::Time))
            {
                job.warn(&format!("column {name:?} is left out: its lists hold more than numbers"));
                continue;
            }
            crate::check_list_length(file.name(), name, longest)?;
            job.budget().require((columns.len() + longest) as u64 * 128, "the list of columns")?;
            let item = key.items.into_column(String::new());
            columns.extend(
                (0..longest.max(1))
                    .map(|at| Found { name: format!("{name}[{at}]"), ..item.clone() }),
            );
        }
        // Where there are columns, a malformed row is left to the scan that meets it.
        if let Some((line, problem)) = malformed.filter(|_| columns.is_empty()) {
            return Err(Error::input(format!("{}, {unit} {line}: {problem}", file.name())));
        }
        if columns.is_empty() && self.rows > 0 {
            return Err(Error::input(format!(
                "{} has no columns; JSON input is one object for each row, as lines or in an array",
                file.name()
            )));
        }
        let shared = Notation::consensus(columns.iter().map(|column| column.notation));
        for column in &mut columns {
            column.notation = column.notation.or(Notation::POINT).or(shared);
        }
        Ok(columns)
    }

    fn parse(&self, piece: &Piece, routes: &Routes<'_>, request: &Request<'_>) -> (Batch, Faults) {
        let mut cells = Cells::new(request, &self.spelling, piece, |_| false);
        let (mut path, mut last_rows) = (String::new(), vec![usize::MAX; routes.routes.len()]);
        for (record, line) in piece.records() {
            cells.start_row(line);
            let (row, mut list) = (cells.row(), &[][..]);
            let mut find = |name: &str| -> Outcome<Option<&Route>> {
                let Some(index) = routes.by_key.get(name) else { return Ok(None) };
                if std::mem::replace(&mut last_rows[*index], row) == row {
                    return Err(format!("the key {name:?} comes twice"));
                }
                Ok(Some(&routes.routes[*index]))
            };
            let record = self.records.file.decode(record, request.job);
            let outcome = walk(&record, &mut path, &mut |name, event| {
                let (columns, scalar) = match event {
                    Event::Value(scalar) => (find(name)?.map(|route| &route.value), scalar),
                    Event::Item(position, scalar) => (list.get(position), scalar),
                    Event::List => {
                        list = find(name)?.map_or(&[][..], |route| &route.items);
                        return Ok(());
                    }
                    Event::NestedItem => return Ok(()),
                };
                for index in columns.into_iter().flatten() {
                    self.set(&mut cells, *index, request.wanted[*index].kind, &scalar);
                }
                Ok(())
            });
            if let Err(problem) = outcome {
                cells.refuse_row(problem);
            }
        }
        cells.finish(&self.records, piece)
    }

    fn set(&self, cells: &mut Cells<'_>, index: usize, kind: Kind, scalar: &Scalar<'_>) {
        match (scalar, kind) {
            (Scalar::Null, _) => {}
            (Scalar::Number(_, text), _) if self.spelling.is_missing_name(text) => {}
            (Scalar::Number(value, _), Kind::Number) => cells.set_number(index, *value),
            (Scalar::Number(value, text), Kind::Category) if text.contains(['e', 'E']) => {
                cells.set(index, &name_of_float(*value).unwrap_or_default());
            }
            (Scalar::Number(_, text) | Scalar::Boolean(text), _) => cells.set(index, text),
            (Scalar::Text(text), _) => cells.set(index, text),
        }
    }
}

impl Reader for JsonReader {
    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn smallest_memory(&self, wanted: &[Wanted]) -> u64 {
        self.records.smallest_memory(cells::appetite(wanted, |_| false)) + 256 * wanted.len() as u64
    }

    fn scan(&self, request: &Request<'_>, emit: &mut Emit<'_>) -> Result<()> {
        let (routes, appetite) =
            (Routes::of(request.wanted), cells::appetite(request.wanted, |_| false));
        let parse = |piece: &Piece| self.parse(piece, &routes, request);
        let take = |(batch, faults)| emit(batch, faults).map(ControlFlow::Continue);
        self.records.for_each(request.memory, appetite, request.job, parse, take).map(drop)
    }
}
