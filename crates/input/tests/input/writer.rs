//! Writing results.

use arrow_array::{Float64Array, Int64Array, RecordBatch, StringArray};
use outgrow_input::Writer;

use crate::support::*;

fn results() -> RecordBatch {
    batch([
        ("p", array(Float64Array::from(vec![Some(0.1 + 0.2), None, Some(-1e-7)]))),
        ("the, class", array(StringArray::from(vec![Some("a \"b\",\nc"), Some("d\te"), None]))),
    ])
}

#[test]
fn what_is_written_is_read_back_in_every_format() {
    let (folder, job) = (Folder::new(), job());
    for name in ["t.csv", "t.tsv", "t.jsonl", "t.parquet", "t.arrow"] {
        let mut writer = Writer::create(Some(&folder.path(name)), &job).unwrap();
        writer.write(&results().slice(0, 1)).unwrap();
        writer.write(&results().slice(1, 2)).unwrap();
        writer.finish().unwrap();
        let expected =
            "p the, class:category | 0.30000000000000004 a \"b\",\nc | _ d\te | -0.0000001 _";
        assert_eq!(read(&[&folder.path(name)], &[]).unwrap().shown(), expected, "{name}");
    }
}

#[test]
fn an_unfinished_file_leaves_the_old_one_alone() {
    let (folder, job) = (Folder::new(), job());
    let path = folder.write("t.csv", "old");
    Writer::create(Some(&path), &job).unwrap().write(&results()).unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn output_that_cannot_be_written_faithfully_is_refused() {
    let (folder, job) = (Folder::new(), job());
    assert_refused(Writer::create(Some(&folder.path("t.xlsx")), &job).map(drop), &["must end in"]);
    let mut writer = Writer::create(Some(&folder.path("t.parquet")), &job).unwrap();
    writer.write(&batch([("id", array(Int64Array::from(vec![1])))])).unwrap();
    let fraction = batch([("id", array(Float64Array::from(vec![1.5])))]);
    assert_refused(writer.write(&fraction), &["\"id\" is Int64", "write CSV instead"]);
}

#[test]
fn a_parquet_footer_is_reserved_as_it_grows() {
    let (folder, job) = (Folder::new(), job());
    let column = |column: u32| {
        let values = (0..600).map(|row| f64::from(row + column).sqrt());
        (format!("c{column}"), array(Float64Array::from_iter_values(values)))
    };
    let wide = RecordBatch::try_from_iter((0..2000).map(column)).unwrap();
    let mut writer = Writer::create(Some(&folder.path("wide.parquet")), &job).unwrap();
    let free = job.budget().available();
    writer.write(&wide).unwrap();
    assert!(job.budget().available() < free);
}
