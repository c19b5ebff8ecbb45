//! From one flat Arrow array to the values of the wanted kind.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type, UInt32Type};
use arrow_array::{
    AnyDictionaryArray, Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, StringArray,
    UInt32Array,
};
use arrow_buffer::ScalarBuffer;
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, TimeUnit};
use arrow_select::take::take;
use outgrow_schema::spelling::{Notation, Spelling, name_of_float, name_of_time, plain_number};

use crate::part::Faults;
use crate::unify::plural;
use crate::{Kind, TextValues, Values, Wanted};

/// The kind of a flat type: `Some(None)` if it has no values, and `None` if it cannot be used.
pub(crate) fn kind_of(data_type: &DataType) -> Option<Option<Kind>> {
    use DataType::*;
    Some(Some(match data_type {
        Null => return Some(None),
        Dictionary(_, values) => return kind_of(values),
        RunEndEncoded(_, values) => return kind_of(values.data_type()),
        Boolean => Kind::Boolean,
        Date32 | Date64 | Timestamp(..) | Time32(_) | Time64(_) => Kind::Time,
        Utf8 | LargeUtf8 | Utf8View => Kind::Category,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Kind::Category,
        Duration(_) => Kind::Number,
        other if other.is_numeric() => Kind::Number,
        _ => return None,
    }))
}

/// Reads `array` as `wanted`. Values that cannot be read so go to `faults`.
pub(crate) fn convert(
    array: &ArrayRef,
    wanted: &Wanted,
    spelling: &Spelling,
    notation: Notation,
    faults: &mut Faults,
) -> Values {
    let converted = match wanted.kind {
        Kind::Category => names(array, spelling, notation).map(Values::Text),
        _ => values(array, wanted, spelling, notation, faults),
    };
    converted.unwrap_or_else(|cause| {
        for row in 0..array.len() {
            faults.add(row, || format!("column {:?} cannot be read: {cause}", wanted.name));
        }
        Values::F32(vec![f32::NAN; array.len()].into())
    })
}

fn values(
    array: &ArrayRef,
    wanted: &Wanted,
    spelling: &Spelling,
    notation: Notation,
    faults: &mut Faults,
) -> Result<Values, ArrowError> {
    let array = unpack(array)?;
    let found = kind_of(array.data_type()).flatten().unwrap_or(wanted.kind);
    if found == Kind::Category {
        let texts = strings(&array)?;
        let read = |(row, text): (usize, Option<&str>)| {
            let text = text.unwrap_or_default();
            spelling.value(text, wanted.kind, notation.or(Notation::POINT)).unwrap_or_else(|why| {
                faults.add(row, || why.complaint(&wanted.name, text));
                f64::NAN
            })
        };
        return Ok(Values::F64(texts.iter().enumerate().map(read).collect()));
    }
    let values = numbers(&array)?;
    let fits = |value: f64| match (found, wanted.kind) {
        (Kind::Number, Kind::Boolean) => value == 0.0 || value == 1.0,
        _ => false,
    };
    if found != wanted.kind && (found, wanted.kind) != (Kind::Boolean, Kind::Number) {
        let (name, found, needed) = (&wanted.name, plural(found), plural(wanted.kind));
        for row in 0..array.len() {
            if !values.number(row).is_nan() && !fits(values.number(row)) {
                faults.add(row, || format!("column {name:?} holds {found}, not {needed}"));
            }
        }
    }
    Ok(values)
}

fn unpack(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => unpack(&cast(array, values)?),
        DataType::RunEndEncoded(_, values) => unpack(&cast(array, values.data_type())?),
        _ => Ok(Arc::clone(array)),
    }
}

fn numbers(array: &ArrayRef) -> Result<Values, ArrowError> {
    use DataType::*;
    let per_second = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1,
        TimeUnit::Millisecond => 1_000,
        TimeUnit::Microsecond => 1_000_000,
        TimeUnit::Nanosecond => 1_000_000_000,
    };
    // Whole seconds and the fraction are added as they are for text, to give the same bits.
    let seconds = |ticks: i64| -> Result<_, ArrowError> {
        let counts = cast(array, &Int64)?;
        let seconds = counts.as_primitive::<Int64Type>().unary::<_, Float64Type>(|count| {
            count.div_euclid(ticks) as f64 + count.rem_euclid(ticks) as f64 / ticks as f64
        });
        Ok(Values::F64(fill_nulls(&seconds, f64::NAN)))
    };
    Ok(match array.data_type() {
        Null | Boolean | Int8 | Int16 | UInt8 | UInt16 | Float16 | Float32 => {
            Values::F32(fill_nulls::<Float32Type>(cast(array, &Float32)?.as_primitive(), f32::NAN))
        }
        Timestamp(unit, _) | Duration(unit) | Time32(unit) | Time64(unit) => {
            seconds(per_second(unit))?
        }
        Date64 => seconds(1_000)?,
        Date32 => {
            let days = cast(array, &Int64)?;
            let days = days.as_primitive::<Int64Type>();
            let seconds = days.unary::<_, Float64Type>(|days| days as f64 * 86_400.0);
            Values::F64(fill_nulls(&seconds, f64::NAN))
        }
        // Scaling in floats would round twice, and differ from the same digits in a text file.
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => {
            let read = |text: Option<&str>| plain_number(text?.as_bytes());
            let texts = strings(array)?;
            Values::F64(texts.iter().map(|text| read(text).unwrap_or(f64::NAN)).collect())
        }
        _ => {
            Values::F64(fill_nulls::<Float64Type>(cast(array, &Float64)?.as_primitive(), f64::NAN))
        }
    })
}

/// The array's own buffer if it has no nulls.
fn fill_nulls<T: ArrowPrimitiveType>(
    array: &PrimitiveArray<T>,
    filler: T::Native,
) -> ScalarBuffer<T::Native> {
    let Some(nulls) = array.nulls().filter(|nulls| nulls.null_count() > 0) else {
        return array.values().clone();
    };
    let mut values = array.values().to_vec();
    (!nulls.inner()).set_indices().for_each(|row| values[row] = filler);
    values.into()
}

fn strings(array: &ArrayRef) -> Result<StringArray, ArrowError> {
    use DataType::*;
    Ok(match array.data_type() {
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => {
            let text = |bytes| match str::from_utf8(bytes) {
                Ok(text) => Cow::Borrowed(text),
                Err(_) => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
            };
            cast(array, &Binary)?.as_binary::<i32>().iter().map(|bytes| bytes.map(text)).collect()
        }
        Float16 | Float32 => {
            let floats = cast(array, &Float32)?;
            floats.as_primitive::<Float32Type>().iter().map(|v| name_of_float(v?)).collect()
        }
        Float64 | Duration(_) => spell_each(array, name_of_float)?,
        Date32 | Date64 | Timestamp(..) => spell_each(array, |time| Some(name_of_time(time)))?,
        _ => cast(array, &Utf8)?.as_string().clone(),
    })
}

fn spell_each(
    array: &ArrayRef,
    spell: impl Fn(f64) -> Option<String>,
) -> Result<StringArray, ArrowError> {
    let values = numbers(array)?;
    let name = |row| Some(values.number(row)).filter(|value| !value.is_nan()).and_then(&spell);
    Ok((0..array.len()).map(name).collect())
}

fn names(
    array: &ArrayRef,
    spelling: &Spelling,
    notation: Notation,
) -> Result<TextValues, ArrowError> {
    // A dictionary far longer than the batch would cost more than it saves.
    let coded = array.as_any_dictionary_opt().filter(|c| c.values().len() <= 16 * array.len());
    let (entries, keys) = match coded {
        Some(coded) => entries_and_keys(coded).map(|(entries, keys)| (entries, Some(keys)))?,
        None => (Arc::clone(array), None),
    };
    let texts = strings(&unpack(&entries)?)?;
    let names = if texts.iter().flatten().all(|text| spelling.is_canonical(text, notation)) {
        texts
    } else {
        texts.iter().map(|text| spelling.name(text?, notation)).collect()
    };
    Ok(TextValues { names: Arc::new(names), keys, original: Arc::clone(array) })
}

/// A dictionary's entries and each row's index among them, where one past the end is missing. A
/// long dictionary is cut down to the entries in use, as the consumer does work for each entry.
fn entries_and_keys(
    coded: &dyn AnyDictionaryArray,
) -> Result<(ArrayRef, ScalarBuffer<u32>), ArrowError> {
    let keys = match coded.keys().as_primitive_opt::<Int32Type>() {
        Some(keys) => keys.unary(|key| key as u32),
        None => cast(coded.keys(), &DataType::UInt32)?.as_primitive::<UInt32Type>().clone(),
    };
    let count = coded.values().len();
    let keys = fill_nulls(&keys, count as u32);
    if count <= keys.len() / 16 {
        return Ok((Arc::clone(coded.values()), keys));
    }
    let mut moved = vec![0u32; count + 1];
    keys.iter().for_each(|key| moved[*key as usize] = 1);
    let used: Vec<u32> = (0..count as u32).filter(|key| moved[*key as usize] == 1).collect();
    used.iter().zip(0..).for_each(|(key, place)| moved[*key as usize] = place);
    moved[count] = used.len() as u32;
    let entries = take(coded.values(), &UInt32Array::from(used), None)?;
    Ok((entries, keys.iter().map(|key| moved[*key as usize]).collect()))
}
