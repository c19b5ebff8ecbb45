//! Prediction from an Arrow batch with flat columns.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use ndarray::Array2;
use outgrow_schema::Kind;

use super::Value;
use crate::{Error, Model, Result};

enum Cells {
    Numbers(Float64Array),
    Texts(StringArray),
}

impl Model {
    /// Predicts each row of `batch`, whose columns are found by name.
    ///
    /// The result has one column for each class, or a single one for a quantity. For nested
    /// columns, use a `Predictor`.
    pub fn predict_batch(&self, batch: &RecordBatch) -> Result<Array2<f64>> {
        let fields = batch.schema_ref().fields();
        let mut layout = self.layout(fields.iter().map(|field| field.name()))?;
        // Arrow has nulls, so its strings are names, as they are to the readers.
        layout.encoder.spelling.names_can_be_missing = false;
        let used = self.predictor()?.used_columns().iter().map(|column| *column as usize);
        let used = used.map(|at| (layout.places[at], self.inner.schema.columns[at].kind));
        let mut columns: Vec<Option<Cells>> = fields.iter().map(|_| None).collect();
        for (place, kind) in used.chain(layout.offset.map(|place| (place, Kind::Number))) {
            columns[place] = Some(Cells::of(batch.column(place), kind).map_err(|cause| {
                Error::input(format!("column {:?} cannot be read: {cause}", fields[place].name()))
            })?);
        }
        layout.predict_cells(batch.num_rows(), |row, place| match &columns[place] {
            Some(Cells::Numbers(cells)) if cells.is_valid(row) => cells.value(row).into(),
            Some(Cells::Texts(cells)) if cells.is_valid(row) => cells.value(row).into(),
            _ => Value::Missing,
        })
    }
}

impl Cells {
    fn of(array: &ArrayRef, kind: Kind) -> Result<Self, ArrowError> {
        use DataType::*;
        let refuse = |why: &str| Err(ArrowError::CastError(format!("{} {why}", array.data_type())));
        let texts = || Ok(Self::Texts(cast(array, &Utf8)?.as_string().clone()));
        let seconds = |ticks: i64, scale: f64| {
            let counts = cast(array, &Int64)?;
            Ok(Self::Numbers(counts.as_primitive::<Int64Type>().unary(|count| {
                let fraction = count.rem_euclid(ticks) as f64 / ticks as f64;
                (count.div_euclid(ticks) as f64 + fraction) * scale
            })))
        };
        match (array.data_type(), kind) {
            (Dictionary(_, values), _) => Self::of(&cast(array, values)?, kind),
            (Date32, Kind::Category) => texts(),
            (Date32, Kind::Time) => seconds(1, 86_400.0),
            (Date64, Kind::Time) => seconds(1_000, 1.0),
            (Timestamp(unit, _) | Time32(unit) | Time64(unit), Kind::Time)
            | (Duration(unit), Kind::Number) => seconds(ticks_per_second(unit), 1.0),
            (other, _) if other.is_temporal() => refuse("is not the kind that the model reads"),
            (Float16 | Float32, Kind::Category) => {
                // Their own shortest digits name them, which widening would change.
                let floats = cast(array, &DataType::Float32)?;
                let floats = floats.as_primitive::<arrow_array::types::Float32Type>().iter();
                let name = |value: f32| match value.fract() == 0.0 {
                    true => Some(f64::from(value)),
                    false => value.to_string().parse().ok(),
                };
                Ok(Self::Numbers(floats.map(|value| name(value?)).collect()))
            }
            (Float64, _) => Ok(Self::Numbers(array.as_primitive::<Float64Type>().clone())),
            // Decimals go by their digits, since scaling them in floats would round twice.
            (Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..), _) => texts(),
            (other, _) if kind != Kind::Category && (other.is_numeric() || *other == Boolean) => {
                Self::of(&cast(array, &Float64)?, kind)
            }
            (other, _) if other.is_nested() => refuse("is not flat"),
            _ => texts(),
        }
    }
}

fn ticks_per_second(unit: &TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    }
}
