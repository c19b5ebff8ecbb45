//! Drives this crate from files, so that it can be compared with other runtimes.
//!
//! `ROWS` and `OUT` are little-endian doubles, row after row, with a value for each column.

use std::error::Error;
use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{env, fs};

use outgrow_model::{ColumnValues, Explainer, ExportFormat, Model, Predictor};

const USAGE: &str = "usage: model_tool import FILE MODEL | export MODEL FORMAT FILE | \
                     predict|predict-rows|explain MODEL ROWS OUT";

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["import", file, out] => {
            let imported = Model::import(Path::new(file), None)?;
            imported.model.save(Path::new(out))?;
            println!("{}", imported.notes.join("\n"));
        }
        ["export", model, format, out] => {
            let model = Model::load(Path::new(model), None)?;
            let exported = model.export(ExportFormat::parse(format)?, Path::new(out))?;
            println!("{}", serde_json::to_string(&exported)?);
        }
        [task @ ("predict" | "predict-rows" | "explain"), model, rows, out] => {
            let bytes = fs::read(rows)?;
            let values: Vec<f64> =
                bytes.as_chunks().0.iter().copied().map(f64::from_le_bytes).collect();
            let results = score(task, Path::new(model), &values)?;
            fs::write(
                out,
                results.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
            )?;
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}

/// Prints the seconds spent on loading the model, on laying it out and on the rows.
fn score(task: &str, path: &Path, values: &[f64]) -> Result<Vec<f64>, Box<dyn Error>> {
    let start = Instant::now();
    let model = Arc::new(Model::load(path, None)?);
    let loading = start.elapsed();
    let predictor = Predictor::new(Arc::clone(&model))?;
    let preparing = start.elapsed() - loading;

    let rows = values.chunks_exact(model.schema.columns.len());
    let column = |column: &u32| rows.clone().map(|row| row[*column as usize]).collect();
    let columns: Vec<Vec<f64>> = predictor.used_columns().iter().map(column).collect();
    let columns: Vec<_> = columns.iter().map(|values| ColumnValues::F64(values)).collect();
    let (width, mut workspace) = (model.prediction_count(), predictor.workspace());
    let mut out = vec![0.0; rows.len() * width];

    let start = Instant::now();
    match task {
        "predict" => predictor.predict(&columns, None, rows.len(), &mut workspace, &mut out),
        "predict-rows" => {
            for (row, out) in rows.zip(out.chunks_exact_mut(width)) {
                predictor.predict_row(black_box(row), 0.0, &mut workspace, out);
            }
        }
        _ => {
            let explainer = Explainer::new(model)?;
            out.resize(rows.len() * explainer.value_count(), 0.0);
            explainer.explain(&columns, None, rows.len(), &mut explainer.workspace(), &mut out);
        }
    }
    let [load, prepare, run] = [loading, preparing, start.elapsed()].map(|time| time.as_secs_f64());
    println!("{}", serde_json::json!({"load": load, "prepare": prepare, "run": run}));
    Ok(out)
}
