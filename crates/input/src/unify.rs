//! One list of columns for all the parts of a table.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use outgrow_runtime::{Error, Job, Result};
use outgrow_schema::spelling::{Notation, Spelling};

use crate::evidence::Evidence;
use crate::part::{Found, Part};
use crate::{ColumnInfo, Kind, MAX_COLUMNS, ReadOptions};

/// The columns of a table, and what is known of each across its parts.
#[derive(Default)]
pub(crate) struct Unified {
    pub columns: Vec<ColumnInfo>,
    /// For each column, the notation on which the parts that show one agree.
    pub notations: Vec<Notation>,
}

/// What the parts say of one column.
#[derive(Default)]
struct Claims<'a> {
    declared: Option<(Kind, &'a str)>,
    inferred: Vec<(Kind, &'a str)>,
    notations: Vec<Notation>,
}

pub(crate) fn unify(parts: &[Part], options: &ReadOptions, job: &Job) -> Result<Unified> {
    let folders: Vec<_> = parts.iter().map(partition_columns).collect();
    let mut unified = Unified::default();
    let mut claims: Vec<Claims<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for (index, part) in parts.iter().enumerate() {
        let repeats = index > 0 && Arc::ptr_eq(&part.columns, &parts[index - 1].columns);
        let own = if repeats { &[] } else { &*part.columns };
        for found in own.iter().chain(&folders[index]) {
            let position = *positions.entry(part.name_of(found)).or_insert_with(|| {
                let name = part.name_of(found).to_owned();
                unified.columns.push(ColumnInfo { name, kind: Kind::Number, sparse: true });
                claims.push(Claims::default());
                claims.len() - 1
            });
            unified.columns[position].sparse &= found.sparse;
            claims[position].add(found, &part.name)?;
        }
        if claims.len() > MAX_COLUMNS {
            return Err(Error::input(format!("the input has more than {MAX_COLUMNS} columns")));
        }
    }
    for name in options.numeric.iter().flatten() {
        // The same flags serve for prediction, where a column of the training data may be absent.
        match positions.get(name.as_str()) {
            Some(position) => claims[*position].forget_kinds(),
            None => job.warn(&format!("--numeric names {name:?}, which is not a column")),
        }
    }
    for (column, claims) in unified.columns.iter_mut().zip(&claims) {
        column.kind = claims.kind(&column.name, job)?;
        unified.notations.push(Notation::consensus(claims.notations.iter().copied()));
    }
    unified.sort_sparse_columns();
    Ok(unified)
}

impl Unified {
    /// Puts LibSVM features last and by index, so that their order does not depend on which file has them first.
    fn sort_sparse_columns(&mut self) {
        let mut pairs: Vec<_> = self.columns.drain(..).zip(self.notations.drain(..)).collect();
        fn rank(column: &ColumnInfo) -> Option<(usize, &str)> {
            column.sparse.then_some((column.name.len(), &column.name))
        }
        pairs.sort_by(|one, other| rank(&one.0).cmp(&rank(&other.0)));
        (self.columns, self.notations) = pairs.into_iter().unzip();
    }
}

fn partition_columns(part: &Part) -> Vec<Found> {
    let column = |(name, value): &(String, Option<String>)| {
        let mut evidence = Evidence::default();
        evidence.add(value.as_deref().unwrap_or_default(), 0, &Spelling::default());
        evidence.into_column(name.clone())
    };
    part.partition.iter().map(column).collect()
}

impl<'a> Claims<'a> {
    fn add(&mut self, found: &Found, part: &'a str) -> Result<()> {
        if found.notation != Notation::default() && !self.notations.contains(&found.notation) {
            self.notations.push(found.notation);
        }
        let Some(kind) = found.kind else { return Ok(()) };
        if found.declared {
            let first = *self.declared.get_or_insert((kind, part));
            if first.0 != kind {
                return Err(conflict(&found.name, first, (kind, part)));
            }
        } else if self.inferred.iter().all(|(known, _)| *known != kind) {
            self.inferred.push((kind, part));
        }
        Ok(())
    }

    fn forget_kinds(&mut self) {
        self.declared = None;
        self.inferred.clear();
    }

    fn kind(&self, name: &str, job: &Job) -> Result<Kind> {
        match (self.declared, &self.inferred[..]) {
            (Some(declared), inferred) => {
                let fits = |kind| match declared.0 {
                    Kind::Category => true,
                    // 0 and 1 look like numbers.
                    Kind::Boolean => matches!(kind, Kind::Boolean | Kind::Number),
                    declared => declared == kind,
                };
                match inferred.iter().find(|(kind, _)| !fits(*kind)) {
                    Some(other) => Err(conflict(name, declared, *other)),
                    None => Ok(declared.0),
                }
            }
            (None, []) => Ok(Kind::Number),
            (None, [(kind, _)]) => Ok(*kind),
            (None, [first, second, ..]) => {
                job.warn(&format!(
                    "{}, so it is read as categories",
                    conflict(name, *first, *second)
                ));
                Ok(Kind::Category)
            }
        }
    }
}

fn conflict(name: &str, first: (Kind, &str), second: (Kind, &str)) -> Error {
    let holding = |(kind, part)| format!("{} in {part}", plural(kind));
    Error::input(format!("column {name:?} holds {} but {}", holding(first), holding(second)))
}

pub(crate) fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::Number => "numbers",
        Kind::Boolean => "booleans",
        Kind::Time => "times",
        Kind::Category => "text",
    }
}
