//! Cutting a file into pieces of whole records, and working on the pieces in parallel.

use std::io::Read;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use outgrow_runtime::{Error, ErrorKind, IoContext, Job, KIB, MIB, Result, format_size};
use rayon::prelude::*;

use super::records::Splitter;
use super::unpack::{TextFile, Unpacked};
use crate::MAX_BATCH_ROWS;
use crate::part::Progress;

/// The longest record.
const MAX_RECORD: u64 = 64 * MIB;
/// The memory for each byte of a piece: the piece, the next one, and what is parsed from it.
const GROWTH: u64 = 9;
/// The memory for each row, besides its values.
const ROW: u64 = 80;

/// Whole records of a file.
#[derive(Default)]
pub(super) struct Piece {
    text: Vec<u8>,
    /// The range of each record in `text`, and its line.
    records: Vec<(Range<u32>, u64)>,
    /// The piece's share of the file.
    pub bytes: u64,
}

impl Piece {
    pub fn records(&self) -> impl ExactSizeIterator<Item = (&[u8], u64)> {
        self.records
            .iter()
            .map(|(at, line)| (&self.text[at.start as usize..at.end as usize], *line))
    }
}

/// The memory that work on a piece takes, besides what grows with its text.
#[derive(Clone, Copy, Default)]
pub(super) struct Appetite {
    pub per_piece: u64,
    pub per_row: u64,
}

/// The records of a file.
pub(super) struct Records {
    pub file: TextFile,
    pub splitter: Splitter,
    /// The lines before the first record.
    pub skip_lines: u64,
    /// The length of the longest record that a survey has met.
    pub longest: u64,
}

struct Limits {
    lanes: usize,
    piece_bytes: usize,
    piece_rows: usize,
    record_bytes: usize,
}

impl Records {
    pub fn smallest_memory(&self, appetite: Appetite) -> u64 {
        let text = GROWTH * (2 * self.longest).max(256 * KIB);
        self.file.unpacking_memory() + appetite.per_piece + text * 4 / 3 + 64 * appetite.per_row
    }

    fn limits(&self, memory: u64, appetite: Appetite, threads: usize) -> Limits {
        let memory = memory.saturating_sub(self.file.unpacking_memory());
        let least_lane = 2 * appetite.per_piece + MIB + 256 * appetite.per_row;
        let lanes = (memory / least_lane).clamp(1, threads as u64);
        let lane = (memory / lanes).saturating_sub(appetite.per_piece);
        // Wide rows need large pieces to make up for the set-up of their columns.
        let useful = (appetite.per_piece * 16).clamp(2 * MIB, 16 * MIB);
        let for_text = lane * 3 / 4 / GROWTH;
        Limits {
            lanes: lanes as usize,
            piece_bytes: for_text.clamp(4 * KIB, useful) as usize,
            piece_rows: (lane / 4 / (appetite.per_row + ROW)).clamp(1, MAX_BATCH_ROWS as u64)
                as usize,
            record_bytes: (for_text * lanes).clamp(4 * KIB, MAX_RECORD) as usize,
        }
    }

    /// Gives `take` the result of `work` on each piece, in order, until it breaks off. Returns the
    /// length of the longest record.
    pub fn for_each<T: Send>(
        &self,
        memory: u64,
        appetite: Appetite,
        job: &Job,
        work: impl Fn(&Piece) -> T + Sync,
        mut take: impl FnMut(T) -> Result<ControlFlow<()>> + Send,
    ) -> Result<u64> {
        let mut cutter = Cutter::new(self, self.limits(memory, appetite, job.threads()))?;
        let (mut round, mut failure) = cutter.round(Vec::new());
        let mut spare = Vec::new();
        while !round.is_empty() {
            job.check_cancelled()?;
            let more = failure.is_none();
            let (flow, next) = rayon::join(
                || {
                    for result in round.par_iter().map(&work).collect::<Vec<T>>() {
                        if take(result)?.is_break() {
                            return Ok(ControlFlow::Break(()));
                        }
                    }
                    Ok::<_, Error>(ControlFlow::Continue(()))
                },
                || if more { cutter.round(std::mem::take(&mut spare)) } else { (Vec::new(), None) },
            );
            if flow?.is_break() {
                return Ok(cutter.longest);
            }
            failure = failure.or(next.1);
            spare = std::mem::replace(&mut round, next.0);
        }
        failure.map_or(Ok(cutter.longest), Err)
    }

    /// The first `count` records or so, in one piece, and whether they are all there is.
    pub fn sample(&self, memory: u64, count: usize) -> Result<(Piece, bool)> {
        let mut limits = self.limits(memory, Appetite::default(), 1);
        (limits.piece_rows, limits.piece_bytes) = (count, limits.piece_bytes.min(256 << 10));
        let (mut cutter, mut piece) = (Cutter::new(self, limits)?, Piece::default());
        cutter.fill(&mut piece)?;
        Ok((piece, cutter.is_done()))
    }
}

struct Cutter<'a> {
    records: &'a Records,
    source: Unpacked,
    splitter: Splitter,
    limits: Limits,
    /// Text that was read for the last piece and did not go into it.
    carried: Vec<u8>,
    at_end: bool,
    /// The lines, or the objects, that are behind.
    passed: u64,
    longest: u64,
    progress: Progress,
}

impl<'a> Cutter<'a> {
    fn new(records: &'a Records, limits: Limits) -> Result<Self> {
        Ok(Self {
            records,
            source: records.file.unpack()?,
            splitter: records.splitter,
            limits,
            carried: Vec::new(),
            at_end: false,
            passed: 0,
            longest: 0,
            progress: Progress::default(),
        })
    }

    fn is_done(&self) -> bool {
        self.at_end && self.carried.is_empty()
    }

    /// A piece for each lane, in the buffers of `spare`. An error comes after the pieces before it.
    fn round(&mut self, mut spare: Vec<Piece>) -> (Vec<Piece>, Option<Error>) {
        let (mut pieces, mut bytes) = (Vec::new(), 0);
        let Limits { lanes, piece_bytes, .. } = self.limits;
        spare.retain(|piece| piece.text.capacity() <= piece_bytes);
        while pieces.len() < lanes && bytes < lanes * piece_bytes && !self.is_done() {
            let mut piece = spare.pop().unwrap_or_default();
            let outcome = self.fill(&mut piece);
            bytes += piece.text.len();
            pieces.push(piece);
            if let Err(failure) = outcome {
                return (pieces, Some(failure));
            }
        }
        (pieces, None)
    }

    fn fill(&mut self, piece: &mut Piece) -> Result<()> {
        let Piece { text, records, bytes } = piece;
        text.clear();
        records.clear();
        text.reserve_exact(self.limits.piece_bytes);
        text.append(&mut self.carried);
        let (mut position, mut goal) = (0, self.limits.piece_bytes);
        while records.len() < self.limits.piece_rows {
            let skipping = self.passed < self.records.skip_lines;
            let splitter = if skipping { &mut Splitter::Lines } else { &mut self.splitter };
            let split = splitter.split(&text[position..], self.at_end);
            match split.map_err(|problem| Error::input(problem).at(self.place()))? {
                Some(split) => {
                    let record = position + split.record.start..position + split.record.end;
                    if !skipping && !is_blank(&text[record.clone()], self.splitter) {
                        self.longest = self.longest.max(record.len() as u64);
                        records.push((record.start as u32..record.end as u32, self.passed + 1));
                    }
                    position += split.consumed;
                    self.passed += split.steps;
                }
                None if self.at_end => break,
                None if text.len() < goal => self.read_more(text, goal)?,
                None if !records.is_empty() => break,
                None if position > 0 => drop(text.drain(..std::mem::take(&mut position))),
                None if goal >= self.limits.record_bytes => return Err(self.too_long()),
                None => goal = (2 * goal).min(self.limits.record_bytes),
            }
        }
        self.carried.extend_from_slice(&text[position..]);
        text.truncate(position);
        *bytes = self.progress.advance_to(self.source.position.load(Relaxed));
        Ok(())
    }

    /// Reads in small steps, so that little is carried over when a piece is full of rows.
    fn read_more(&mut self, text: &mut Vec<u8>, goal: usize) -> Result<()> {
        let step = (goal - text.len()).min((goal / 8).max(64 << 10));
        text.reserve_exact(goal - text.len());
        let read = (&mut self.source.text).take(step as u64).read_to_end(text);
        self.at_end = read.cannot("read", Path::new(&**self.records.file.name()))? < step;
        Ok(())
    }

    fn place(&self) -> String {
        format!("{}, {} {}", self.records.file.name(), self.splitter.unit(), self.passed + 1)
    }

    fn too_long(&self) -> Error {
        let limit = self.limits.record_bytes as u64;
        let (kind, which) = match limit {
            MAX_RECORD => (ErrorKind::Input, "the limit"),
            _ => (ErrorKind::Budget, "all that this --memory allows"),
        };
        let hint = match self.splitter {
            Splitter::Delimited(_) => "; is a quote left open?",
            Splitter::Objects { .. } => "; JSON needs one object for each row",
            Splitter::Lines => "",
        };
        let message = format!("the row is longer than {}, {which}{hint}", format_size(limit));
        Error::new(kind, message).at(self.place())
    }
}

/// Control-Z ends some files from DOS.
fn is_blank(record: &[u8], splitter: Splitter) -> bool {
    let tabbed = matches!(splitter, Splitter::Delimited(b'\t'));
    record.iter().all(|byte| matches!(byte, b' ' | 0x1a) || (*byte == b'\t' && !tabbed))
}
