//! The header of a `.npy` file, the framing of Arrow IPC, and the sizes of Parquet pages.

use std::sync::Arc;

use arrow_array::types::{Float32Type, Int8Type};
use arrow_array::{ArrayRef, DictionaryArray, Float64Array, ListArray, RecordBatch};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use outgrow_input::{LookupFile, ReadOptions};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use crate::Target;
use crate::tables::read_every_way;

pub const BINARY: Target = Target {
    name: "binary",
    seeds: |_| [arrays(), arrow_files(), parquet_files()].concat(),
    words: "<f2|<f4|<f8|>f4|True|False|(|)|,|'|\"|descr|shape|fortran_order|ARROW1|PAR1",
    run: |input, bench| {
        let mut options = ReadOptions::default();
        options.set("on-bad-row", "skip").unwrap();
        let path = if input.starts_with(b"\x93") {
            options
                .lookups
                .push(LookupFile { key: "id".into(), path: bench.write("t.npy", input) });
            bench.write("keys.csv", b"id\n0\n2\n9\n")
        } else {
            bench.write(if input.starts_with(b"PAR1") { "t.parquet" } else { "t.arrow" }, input)
        };
        let _ = read_every_way(&path, &options, &bench.job);
    },
};

fn arrays() -> Vec<Vec<u8>> {
    let array = |(descr, by_columns, shape)| {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {by_columns}, 'shape': {shape}}}");
        let header = format!("{header:117}\n");
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[60; 24]].concat()
    };
    [("<f4", "False", "(3, 2)"), ("<f2", "True", "(3, 4)"), ("<f8", "False", "(3,)")]
        .map(array)
        .into()
}

fn sample() -> RecordBatch {
    let lists = [Some(vec![Some(1.5), None]), None];
    let columns: [(_, ArrayRef); 3] = [
        ("x", Arc::new(Float64Array::from(vec![Some(0.1), None]))),
        ("city", Arc::new(DictionaryArray::<Int8Type>::from_iter(["Oslo", "Lima"]))),
        ("v", Arc::new(ListArray::from_iter_primitive::<Float32Type, _, _>(lists))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn arrow_files() -> Vec<Vec<u8>> {
    let (batch, mut files) = (sample(), Vec::new());
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let options = IpcWriteOptions::try_new(8, false, arrow_ipc::MetadataVersion::V5).unwrap();
        let (options, schema) = (options.try_with_compression(codec).unwrap(), &batch.schema());
        let mut file = FileWriter::try_new_with_options(vec![], schema, options.clone()).unwrap();
        let mut stream = StreamWriter::try_new_with_options(vec![], schema, options).unwrap();
        file.write(&batch).and(stream.write(&batch)).unwrap();
        files.extend([file.into_inner().unwrap(), stream.into_inner().unwrap()]);
    }
    files
}

fn parquet_files() -> Vec<Vec<u8>> {
    // Page headers are read ahead only in a column chunk that is large once it is unpacked.
    let long = arrow_array::StringArray::from(vec!["a".repeat(300_000)]);
    let long = RecordBatch::try_from_iter([("text", Arc::new(long) as ArrayRef)]).unwrap();
    let file = |(batch, codec): (RecordBatch, _)| {
        let properties = WriterProperties::builder().set_compression(codec).build();
        let options =
            ArrowWriterOptions::new().with_properties(properties).with_skip_arrow_metadata(true);
        let mut writer =
            ArrowWriter::try_new_with_options(vec![], batch.schema(), options).unwrap();
        writer.write(&batch).unwrap();
        writer.into_inner().unwrap()
    };
    let zstd = Compression::ZSTD(Default::default());
    [(sample(), Compression::UNCOMPRESSED), (long, zstd)].map(file).into()
}
