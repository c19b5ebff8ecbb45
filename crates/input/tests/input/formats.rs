//! One table gives the same values in every format.

use arrow_array::types::Float64Type;
use arrow_array::*;
use outgrow_input::{Kind, Values};
use parquet::basic::Compression;
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::support::*;

pub const CSV: &str = "\
n,x,flag,day,city,v[0],v[1]
1,0.1,true,2024-02-29,\"Oslo, NO\",1.5,2
,0,false,1969-12-31,Zürich,3,
-3,,,,,,
";

pub const JSON_LINES: &str = r#"{"n": 1, "x": 0.1, "flag": true, "day": "2024-02-29", "city": "Oslo, NO", "v": [1.5, 2]}
{"x": 0, "n": null, "flag": false, "day": "1969-12-31", "city": "Z\u00fcrich", "v": [3]}
{"n": -3, "v": null}
"#;

const EXPECTED: &str = "n x flag:boolean day:time city:category v[0] v[1] \
    | 1 0.1 1 1709164800 Oslo, NO 1.5 2 | _ 0 0 -86400 Zürich 3 _ | -3 _ _ _ _ _ _";

pub fn sample() -> RecordBatch {
    let lists = [Some(vec![Some(1.5), Some(2.0)]), Some(vec![Some(3.0)]), None];
    batch([
        ("n", array(Int64Array::from(vec![Some(1), None, Some(-3)]))),
        ("x", array(Float64Array::from(vec![Some(0.1), Some(0.0), None]))),
        ("flag", array(BooleanArray::from(vec![Some(true), Some(false), None]))),
        ("day", array(Date32Array::from(vec![Some(19_782), Some(-1), None]))),
        ("city", array(StringArray::from(vec![Some("Oslo, NO"), Some("Zürich"), None]))),
        ("v", array(ListArray::from_iter_primitive::<Float64Type, _, _>(lists))),
    ])
}

pub fn json_array() -> String {
    format!("[{}]", JSON_LINES.trim().replace('\n', ","))
}

fn every_format() -> Vec<(&'static str, Vec<u8>)> {
    let tsv = CSV.replace(',', "\t").replace("\"Oslo\t NO\"", "Oslo, NO");
    let (head, tail) = CSV.split_at(40);
    vec![
        ("t.csv", CSV.into()),
        ("t.tsv", tsv.into()),
        ("t.jsonl", JSON_LINES.into()),
        ("t.json", json_array().into()),
        ("indented.json", json_array().replace(", \"", ",\n    \"").replace('{', "\n {\n").into()),
        ("t.csv.gz", gzip(CSV)),
        ("two-members.csv.gz", [gzip(head), gzip(tail)].concat()),
        ("t.csv.zst", zstd(CSV)),
        ("t.csv.bz2", bzip2(CSV)),
        ("t.json.gz", gzip(json_array())),
        ("t.parquet", parquet(&sample())),
        ("t.arrow", arrow_file(&sample())),
        ("t.arrows", arrow_stream(&sample())),
    ]
}

#[test]
fn every_format_gives_the_same_values_with_or_without_its_extension() {
    for (name, bytes) in every_format() {
        for stored_as in [name, "data"] {
            let contents = read_file(stored_as, &bytes, &[]).unwrap();
            assert_eq!(contents.shown(), EXPECTED, "{name} as {stored_as}");
            assert_eq!(contents.warnings, "", "{name}");
        }
    }
}

#[test]
fn every_format_gives_the_same_category_names() {
    let columns =
        ["n", "x", "flag", "day", "city", "v[1]"].map(|name| wanted(name, Kind::Category));
    for (name, bytes) in every_format() {
        let (folder, job) = (Folder::new(), job());
        let table = open(&folder.write(name, bytes), &[], &job);
        let rows = scan(&table, &columns, 0, &job).unwrap().rows;
        assert_eq!(rows[0], ["1", "0.1", "true", "2024-02-29", "Oslo, NO", "2"], "{name}");
        assert_eq!(rows[1], ["_", "0", "false", "1969-12-31", "Zürich", "_"], "{name}");
    }
}

#[test]
fn every_parquet_codec_and_page_version_is_read() {
    use Compression::*;
    let levelled = [GZIP(Default::default()), ZSTD(Default::default()), BROTLI(Default::default())];
    for codec in [SNAPPY, LZ4, LZ4_RAW].into_iter().chain(levelled) {
        for version in [WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0] {
            let properties = WriterProperties::builder()
                .set_compression(codec)
                .set_writer_version(version)
                .set_dictionary_enabled(version == WriterVersion::PARQUET_1_0)
                .set_max_row_group_row_count(Some(2));
            let bytes = parquet_with(&sample(), properties.build());
            assert_eq!(read_file("t.parquet", bytes, &[]).unwrap().shown(), EXPECTED, "{codec}");
        }
    }
}

#[test]
fn an_absent_libsvm_entry_is_zero() {
    let text = "# made for a test\n2 qid:7 1:0.5 10:-1 # first\n\n0 qid:7 2:3\n1 qid:8 2:nan\n";
    let expected = "label qid f1 f2 f10 | 2 7 0.5 0 -1 | 0 7 0 3 0 | 1 8 0 _ 0";
    assert_eq!(read_file("t.libsvm", text, &[]).unwrap().shown(), expected);
    assert_eq!(read_file("t.txt", text, &[]).unwrap().shown(), expected);
}

#[test]
fn a_libsvm_file_has_every_feature_and_gives_it_sparse() {
    let (folder, job) = (Folder::new(), job());
    let table = open(&folder.write("t.svm", "1 3:2\n0 4:1\n"), &[], &job);
    let mut found = Vec::new();
    let columns = [wanted("f4", Kind::Number), wanted("f99", Kind::Number)];
    let mut keep = |batch: &outgrow_input::Batch| {
        for column in &batch.columns {
            let Values::Sparse { rows, values } = column else { panic!("{column:?} is dense") };
            found.push((rows.clone(), values.clone()));
        }
        Ok(())
    };
    table.scan(&columns, 0, &job, &mut keep).unwrap();
    assert_eq!(found, [(vec![1], vec![1.0]), (vec![], vec![])]);
}

#[test]
fn columns_are_matched_by_name_and_an_absent_one_is_named() {
    for (name, bytes) in every_format() {
        let (folder, job) = (Folder::new(), job());
        let table = open(&folder.write(name, bytes), &[], &job);
        let columns = ["x", "n", "v[5]"].map(|name| wanted(name, Kind::Number));
        assert_eq!(scan(&table, &columns, 0, &job).unwrap().rows[0], ["0.1", "1", "_"], "{name}");
        let absent = scan(&table, &[wanted("City", Kind::Category)], 0, &job);
        assert_refused(absent, &[name, "no column \"City\"", "did you mean \"city\""]);
    }
}
