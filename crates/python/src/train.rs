//! Training.

use std::collections::BTreeMap;
use std::path::PathBuf;

use outgrow::Trainer;
use pyo3::prelude::*;

use crate::data::Data;
use crate::job::Job;
use crate::model::Model;

/// The keyword arguments of [`train`], from a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Plan {
    /// The columns of `label`, `weight`, `group` and `offset`, where there are any.
    roles: BTreeMap<String, String>,
    ignore: Vec<String>,
    categorical: Vec<String>,
    parameters: BTreeMap<String, String>,
    valid: Option<Py<Data>>,
    continue_from: Option<Py<Model>>,
    out: Option<PathBuf>,
    resume: bool,
}

impl Plan {
    fn trainer(&self) -> outgrow::Result<Trainer> {
        let mut trainer = Trainer::new(self.roles.get("label").map_or("", String::as_str));
        for (role, column) in &self.roles {
            trainer = match role.as_str() {
                "weight" => trainer.weight(column),
                "group" => trainer.group(column),
                "offset" => trainer.offset(column),
                _ => trainer,
            };
        }
        if let Some(model) = &self.continue_from {
            trainer = trainer.continue_from(&model.get().0);
        }
        trainer = trainer.ignore(&self.ignore).categorical(&self.categorical).resume(self.resume);
        self.parameters.iter().try_fold(trainer, |trainer, (name, value)| trainer.set(name, value))
    }
}

#[pyfunction]
pub fn train(py: Python<'_>, job: &Job, data: &Data, plan: Plan) -> PyResult<Model> {
    let caller = &job.caller;
    job.run(py, |job| {
        let mut trainer = plan.trainer()?;
        if let Some(valid) = &plan.valid {
            trainer = trainer.valid(valid.get().open(caller, job)?);
        }
        let trained = match &plan.out {
            Some(out) => trainer.train_to(data.open(caller, job)?, out, job),
            None => trainer.train(data.open(caller, job)?, job),
        };
        Ok(Model(trained?.model))
    })
}

/// The default of each training parameter, by its name in Python.
#[pyfunction]
pub fn parameters() -> Vec<(String, String)> {
    let all = Trainer::parameters().into_iter();
    all.map(|parameter| (parameter.name.replace('-', "_"), parameter.default)).collect()
}
