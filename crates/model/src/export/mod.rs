//! Models for other runtimes. See `docs/export.md`.

mod flat;
mod lightgbm;
mod onnx;
mod protobuf;
mod xgboost;

use std::collections::HashSet;
use std::path::Path;

use outgrow_runtime::{AtomicFile, Error, IoContext, Result};
use outgrow_schema::{Dictionary, Kind};
use serde::Serialize;

use crate::{Model, Tree};
use flat::Forest;

/// A format that [`Model::export`] writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExportFormat {
    /// XGBoost's JSON.
    Xgboost,
    /// LightGBM's text.
    Lightgbm,
    /// ONNX, with the `TreeEnsemble` operator of `ai.onnx.ml` 5.
    Onnx,
}

impl ExportFormat {
    /// The name used on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Xgboost => "xgboost",
            Self::Lightgbm => "lightgbm",
            Self::Onnx => "onnx",
        }
    }

    /// The format with this [`name`](Self::name).
    pub fn parse(name: &str) -> Result<Self> {
        let all = [Self::Xgboost, Self::Lightgbm, Self::Onnx];
        all.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            Error::usage(format!("{name:?} is not a format; choose xgboost, lightgbm or onnx"))
        })
    }
}

/// What is needed to use an exported model. It serialises to JSON.
#[derive(Debug, Serialize)]
pub struct Exported<'a> {
    /// The features in the order that the target takes them: one for each schema column.
    pub features: Vec<ExportedFeature<'a>>,
    /// The classes in the order of the target's outputs, if the model is a classifier.
    pub classes: &'a [String],
    /// Sentences for the user: how to feed the target, and where it can differ.
    pub notes: Vec<String>,
}

/// One input of an exported model.
#[derive(Debug, Serialize)]
pub struct ExportedFeature<'a> {
    /// The name of the column.
    pub column: &'a str,
    /// Its name in the target, without the characters that the target forbids.
    pub name: String,
    /// How its values are read.
    pub kind: Kind,
    /// For a category column, the names in the order of their codes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub categories: Option<&'a Dictionary>,
    /// For a category column, the code to pass for any other name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unseen: Option<u32>,
}

impl Model {
    /// Writes the model to `path` for another runtime, or says why the format cannot hold it.
    pub fn export(&self, format: ExportFormat, path: &Path) -> Result<Exported<'_>> {
        self.require_valid()?;
        let refuse =
            |why: String| Error::usage(format!("cannot export to {}: {why}", format.name()));
        check_fit(self, format).map_err(refuse)?;
        let features = features(self, format);
        let forest = Forest::new(self, format == ExportFormat::Onnx);
        let mut file = AtomicFile::create(path)?;
        match format {
            ExportFormat::Xgboost => xgboost::write(&forest, &features, &mut file),
            ExportFormat::Lightgbm => lightgbm::write(&forest, &features, &mut file),
            ExportFormat::Onnx => {
                onnx::build(&forest, &features).map_err(refuse)?.write_to(&mut file)
            }
        }
        .cannot("write", path)?;
        file.commit()?;
        let notes = notes(self, format, &features);
        Ok(Exported { features, classes: &self.schema.label.classes, notes })
    }
}

fn check_fit(model: &Model, format: ExportFormat) -> Result<(), String> {
    let columns = &model.schema.columns;
    if !model.is_additive() {
        return Err(format!(
            "its members are combined by {}, which is not a sum of trees; combine them by scores",
            model.combiner.name()
        ));
    }
    if columns.is_empty() {
        return Err("the model has no columns".to_owned());
    }
    if format == ExportFormat::Onnx {
        return Ok(());
    }
    for member in model.members.iter().filter(|member| member.weight > 0.0) {
        let mut splits = member.trees.iter().flat_map(Tree::splits);
        if let Some(split) =
            splits.find(|split| member.columns_of(&split.feature, columns.len()).len() > 1)
        {
            return Err(format!(
                "the trees use {}, a table over several columns, which the format cannot hold; \
                 onnx can",
                model.feature_name(member, split.feature)
            ));
        }
    }
    match columns.iter().find(|column| column.categories.len() + 2 > 1 << 24) {
        Some(column) if format == ExportFormat::Xgboost => Err(format!(
            "the column {:?} has more categories than single precision can number",
            column.name
        )),
        _ => Ok(()),
    }
}

fn features(model: &Model, format: ExportFormat) -> Vec<ExportedFeature<'_>> {
    let is_forbidden = |letter: char| match format {
        ExportFormat::Xgboost => letter.is_control() || "[]<".contains(letter),
        ExportFormat::Lightgbm => {
            letter.is_control() || letter.is_whitespace() || "\",:=[]{}".contains(letter)
        }
        ExportFormat::Onnx => false,
    };
    let columns = &model.schema.columns;
    let mut taken: HashSet<String> = columns.iter().map(|column| column.name.clone()).collect();
    let features = columns.iter().map(|column| {
        let mut name = column.name.replace(is_forbidden, "_");
        if name != column.name || name.is_empty() {
            while !taken.insert(name.clone()) {
                name.push('_');
            }
        }
        let categories = (column.kind == Kind::Category).then_some(&column.categories);
        let unseen = categories.map(|names| names.len() as u32);
        ExportedFeature { column: &column.name, name, kind: column.kind, categories, unseen }
    });
    features.collect()
}

fn notes(model: &Model, format: ExportFormat, features: &[ExportedFeature<'_>]) -> Vec<String> {
    let has = |kind| features.iter().any(|feature| feature.kind == kind);
    let mut notes =
        vec!["Pass the columns in the model's order, with NaN for a missing value.".to_owned()];
    if has(Kind::Category) {
        notes.push(
            "Pass each category as its code, which is its place in the column's list from 0. \
             Pass any other name as the length of that list."
                .to_owned(),
        );
    }
    if has(Kind::Boolean) {
        notes.push("Pass false as 0 and true as 1.".to_owned());
    }
    if has(Kind::Time) {
        notes.push("Pass dates and times as seconds since 1970 in UTC.".to_owned());
    }
    if let Some(renamed) = features.iter().find(|feature| feature.name != feature.column) {
        let (from, to) = (renamed.column, &renamed.name);
        notes.push(format!(
            "Names that the format forbids were changed, such as {from:?} to {to:?}."
        ));
    }
    if let Some(offset) = &model.schema.offset {
        notes.push(match format {
            ExportFormat::Xgboost => format!("Pass the offset column {offset:?} as base_margin."),
            ExportFormat::Onnx => {
                format!("Pass the offset column {offset:?} as the input \"offset\".")
            }
            ExportFormat::Lightgbm => format!(
                "LightGBM takes no offset when it predicts: add the column {offset:?} to its raw \
                 scores and apply the {} link yourself.",
                model.link.name()
            ),
        });
    }
    if format == ExportFormat::Xgboost {
        let times =
            if has(Kind::Time) { " For recent times that step is 128 seconds." } else { "" };
        notes.push(format!(
            "XGBoost rounds its input to single precision, so a value that rounds to the same \
             number as a threshold can take the other branch.{times}"
        ));
    }
    notes
}
