//! A model as one HTML page.

use std::io::Write;
use std::path::Path;

use outgrow_report::Report;
use outgrow_runtime::{AtomicFile, IoContext};

use super::Evaluator;
use super::blocks::lay_out;
use super::labelled::{Labelled, Output};
use crate::{Data, Job, Result, output};

impl Evaluator {
    /// Writes one self-contained HTML page with the model's curves, importances and members.
    /// Given labelled `data`, it adds the fit to those rows and the top features' effects.
    pub fn report(&self, data: Option<Data>, out: impl AsRef<Path>, job: &Job) -> Result<()> {
        let (out, model) = (out.as_ref(), &self.model);
        output::protect(&model.origin, out)?;
        output::probe(out)?;
        let name = model.origin.as_deref().and_then(Path::file_name);
        let title = name.map_or(model.label().into(), |name| name.to_string_lossy());
        let page = match data {
            None => {
                job.require("the report", |_| 2 * model.inner.heap_bytes())?;
                let (predictor, _memory) = lay_out(model, job)?;
                Report::new(predictor, &job.inner)?.html(&title, &job.inner)?
            }
            Some(data) => {
                let mut labelled = Labelled::open(self, data, &self.chosen("all")?, job)?;
                output::protect(output::files_of(&labelled.table), out)?;
                let mut report = Report::new(labelled.blocks.predictor, &job.inner)?;
                labelled.require("the report", 0)?;
                labelled.scan(Output::Predictions, "evaluate", |piece| {
                    let cell =
                        |row: usize, at| piece.blocks.cell(piece.batch, at, piece.places[row]);
                    report.add(&piece.scored, cell);
                    Ok(())
                })?;
                report.html(&title, &job.inner)?
            }
        };
        let mut file = AtomicFile::create(out)?;
        file.write_all(page.as_bytes()).cannot("write", out)?;
        file.commit()
    }
}
