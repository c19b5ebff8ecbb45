//! Parquet files. A footer is in memory only while its file is being read.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatchReader;
use arrow_schema::{DataType, Field, Fields, TimeUnit};
use outgrow_runtime::{IoContext, Job, MIB, Reservation, Result};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::Type as Physical;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
    RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type};

use super::flatten::{self, Leaf, Lists, Shape};
use super::pages::{self, Chunk, Cost};
use super::row_group::{self, RowGroup};
use super::{decode, unreadable};
use crate::batch::Places;
use crate::file::{Cursor, InputFile};
use crate::part::{Emit, Opened, Progress, Reader, Request};
use crate::{Batch, Wanted};

/// The decoded footer takes up to this many times its size in the file.
const FOOTER_GROWTH: u64 = 10;

struct ParquetReader {
    file: InputFile,
    rows: u64,
    /// The rows of each row group that has any, and which of those are read.
    groups: Vec<u64>,
    chosen: Range<usize>,
    footer_memory: u64,
    /// The memory that the costliest column chunk takes.
    column_memory: u64,
    /// The columns that take far more than usual, which matter only if they are wanted.
    heavy_columns: Vec<(String, u64)>,
    /// The values of one row, with all lists at their longest.
    list_values: u64,
}

/// An open file and its footer.
pub(super) struct ParquetFile {
    pub name: Arc<str>,
    cursor: Cursor,
    pub metadata: ParquetMetaData,
    fields: Fields,
    /// The index of the first leaf of each top field.
    first_leaves: Vec<usize>,
}

pub(crate) fn open(file: &InputFile, job: &Job) -> Result<Opened> {
    let (held, parquet) = open_with_statistics(file, job)?;
    let mut leaves = flatten::usable_leaves(&parquet.fields, job);
    let groups = parquet.metadata.row_groups();
    let rows = groups
        .iter()
        .try_fold(0u64, |sum, group| sum.checked_add(group.num_rows().try_into().ok()?));
    let mut reader = ParquetReader {
        file: file.clone(),
        rows: rows.ok_or_else(|| unreadable(&file.name, "its footer is damaged"))?,
        groups: groups.iter().map(|group| group.num_rows() as u64).filter(|n| *n > 0).collect(),
        chosen: 0..groups.len(),
        footer_memory: (parquet.metadata.memory_size() as u64 + 512 * leaves.len() as u64)
            + held.bytes() / FOOTER_GROWTH,
        column_memory: 0,
        heavy_columns: Vec::new(),
        list_values: 0,
    };
    for leaf in &mut leaves {
        let mut memory = 0;
        for group in groups {
            job.check_cancelled()?;
            let cost = parquet.cost(group, leaf)?;
            memory = memory.max(cost.resident + cost.passing);
        }
        if memory > 4 * MIB {
            reader.heavy_columns.push((leaf.name.clone(), memory));
        } else {
            reader.column_memory = reader.column_memory.max(memory);
        }
        if leaf.shape == Shape::Ragged(0) {
            let _held = job.budget().reserve(memory + 2 * MIB, "a page of the input")?;
            leaf.shape = Shape::Ragged(parquet.longest_list(leaf, job)?);
        }
        if let Shape::Ragged(width) | Shape::Fixed(width) = leaf.shape {
            reader.list_values += width as u64;
        } else if groups.iter().all(|group| is_all_null(group, leaf)) {
            leaf.kind = None;
        }
    }
    Ok((Box::new(reader), flatten::columns(&leaves, &file.name)?))
}

fn open_with_statistics(file: &InputFile, job: &Job) -> Result<(Reservation, ParquetFile)> {
    let tail = file.open()?.at(file.bytes.saturating_sub(8)).peek(8).cannot("read", file.path())?;
    let footer_bytes = match tail[..] {
        [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
        [.., b'P', b'A', b'R', b'E'] => return Err(unreadable(&file.name, "it is encrypted")),
        _ => return Err(unreadable(&file.name, "it is not Parquet, or it is cut short")),
    };
    let purpose = format!("the footer of {}", file.name);
    let held = job.budget().reserve(footer_bytes.min(file.bytes) * FOOTER_GROWTH, &purpose)?;
    Ok((held, ParquetFile::open(file, ParquetStatisticsPolicy::KeepAll)?))
}

fn is_all_null(group: &RowGroupMetaData, leaf: &Leaf) -> bool {
    let nulls = group.column(leaf.index).statistics().and_then(|known| known.null_count_opt());
    group.num_rows() == 0 || nulls == Some(group.num_rows() as u64)
}

impl ParquetFile {
    fn open(file: &InputFile, statistics: ParquetStatisticsPolicy) -> Result<Self> {
        let cursor = file.open()?;
        decode(&file.name, || {
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(statistics)
                .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
            let metadata = reader.parse_and_finish(&cursor)?;
            let about = metadata.file_metadata();
            let schema = about.schema_descr();
            let fields = parquet_to_arrow_schema(schema, about.key_value_metadata())?.fields;
            let roots = schema.root_schema().get_fields().len();
            let mut first_leaves = vec![0; roots];
            for leaf in (0..schema.num_columns()).rev() {
                first_leaves[schema.get_column_root_idx(leaf)] = leaf;
            }
            if fields.len() != roots {
                return Err(ParquetError::General("it has a group without columns".into()));
            }
            Ok(Self { name: Arc::clone(&file.name), cursor, metadata, fields, first_leaves })
        })
    }

    pub fn cost(&self, group: &RowGroupMetaData, leaf: &Leaf) -> Result<Cost> {
        let rows = group.num_rows() as usize;
        decode(&self.name, || pages::cost(&self.cursor, group.column(leaf.index), rows))
    }

    /// A decoder of one leaf in one row group. With `coded`, text keeps its dictionary.
    pub fn decoder(
        &self,
        group: &RowGroupMetaData,
        leaf: &Leaf,
        batch_rows: usize,
        coded: bool,
    ) -> Result<Box<dyn RecordBatchReader + Send>> {
        decode(&self.name, || {
            // A schema of just the top field keeps the set-up linear in the number of columns.
            let root = leaf.path[0];
            let top = &self.metadata.file_metadata().schema().get_fields()[root];
            let alone = Type::group_type_builder("schema").with_fields(vec![Arc::clone(top)]);
            let alone = SchemaDescriptor::new(Arc::new(alone.build()?));
            let mask = ProjectionMask::leaves(&alone, [leaf.index - self.first_leaves[root]]);
            let column = group.column(leaf.index);
            let coded = coded && column.dictionary_page_offset().is_some();
            let field = decoded_as(&self.fields[root], column.column_type(), coded);
            let levels = parquet_to_arrow_field_levels(&alone, mask, Some(&vec![field].into()))?;
            let (file, metadata) = (&self.cursor, &self.metadata);
            let chunk = Chunk { file, metadata, group, column: leaf.index };
            let decoder = ParquetRecordBatchReader::try_new_with_row_groups(
                &levels, &chunk, batch_rows, None,
            )?;
            Ok::<_, ParquetError>(Box::new(decoder) as Box<dyn RecordBatchReader + Send>)
        })
    }

    fn longest_list(&self, leaf: &Leaf, job: &Job) -> Result<usize> {
        let (mut longest, path) = (0, vec![0; leaf.path.len()]);
        for group in self.metadata.row_groups().iter().filter(|group| group.num_rows() > 0) {
            let column = group.column(leaf.index);
            let per_row = (column.num_values() / group.num_rows()).max(1) as usize;
            let mut decoder = self.decoder(group, leaf, (32_768 / per_row).max(1), false)?;
            while let Some(batch) = decode(&self.name, || decoder.next().transpose())? {
                job.check_cancelled()?;
                let lists = decode(&self.name, || Lists::of(&flatten::descend(&batch, &path)?))?;
                longest = lists.longest().max(longest);
            }
            job.count_read(column.compressed_size() as u64);
        }
        Ok(longest)
    }
}

/// The Arrow type to decode a top field into.
fn decoded_as(field: &Field, physical: Physical, coded: bool) -> Field {
    use DataType::*;
    let plain = match field.data_type() {
        Dictionary(_, values) => values,
        other => other,
    };
    let data_type = match plain {
        Utf8 | LargeUtf8 | Utf8View if coded => Dictionary(Box::new(Int32), Box::new(Utf8)),
        Utf8 | LargeUtf8 | Utf8View => Utf8,
        // Nanoseconds overflow outside the years 1677 to 2262.
        Timestamp(_, zone) if physical == Physical::INT96 => {
            Timestamp(TimeUnit::Microsecond, zone.clone())
        }
        other => other.clone(),
    };
    field.clone().with_data_type(data_type)
}

impl Reader for ParquetReader {
    fn rows(&self) -> Option<u64> {
        Some(self.rows)
    }

    fn row_groups(&self) -> Option<&[u64]> {
        Some(&self.groups)
    }

    fn restrict(&mut self, groups: Range<usize>) {
        self.chosen = groups;
    }

    fn smallest_memory(&self, wanted: &[Wanted]) -> u64 {
        let is_wanted = |leaf: &str| {
            let tails = wanted.iter().filter_map(|column| column.name.strip_prefix(leaf));
            tails.into_iter().any(|tail| tail.is_empty() || tail.starts_with('['))
        };
        let heavy = self.heavy_columns.iter().filter(|(leaf, _)| is_wanted(leaf));
        let column = heavy.map(|(_, memory)| *memory).fold(self.column_memory, u64::max);
        self.footer_memory + column + row_group::smallest_batch_memory(wanted, self.list_values)
    }

    fn scan(&self, request: &Request<'_>, emit: &mut Emit<'_>) -> Result<()> {
        let file = ParquetFile::open(&self.file, ParquetStatisticsPolicy::SkipAll)?;
        let leaves = flatten::leaves(&file.fields, &mut |_, _| {});
        let demands = flatten::demands(&leaves, request);
        let memory = request.memory.saturating_sub(self.footer_memory);
        let share = |done| {
            (u128::from(self.file.bytes) * u128::from(done) / u128::from(self.rows.max(1))) as u64
        };
        let mut done: u64 = self.groups[..self.chosen.start].iter().sum();
        let mut progress = Progress::default();
        progress.advance_to(share(done));
        let groups = file.metadata.row_groups().iter().filter(|group| group.num_rows() > 0);
        for group in groups.take(self.chosen.end).skip(self.chosen.start) {
            let mut group = RowGroup::start(&file, group, &demands, memory, request.job)?;
            while let Some((rows, converted)) = group.next_batch(request)? {
                let (columns, faults) = flatten::assemble(converted);
                let (source, places) = (Arc::clone(&file.name), Places::RowsFrom(done + 1));
                done += rows as u64;
                let bytes = progress.advance_to(share(done));
                emit(Batch { rows, columns, bytes, source, places }, faults)?;
            }
        }
        Ok(())
    }
}
