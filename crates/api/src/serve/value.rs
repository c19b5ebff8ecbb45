//! One raw value, and the number that a model reads for it.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use outgrow_schema::spelling::{Notation, Spelling, excerpt, plain_number};
use outgrow_schema::{Column, Kind, UNSEEN};

use crate::{Error, Result};

/// Room for the digits of any `f64`, written without an exponent.
const LONGEST_NUMBER: usize = 400;

/// One cell of a row. Numbers, text, booleans, `SystemTime` and `Option` convert to it.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// No value. NaN and empty text mean the same.
    Missing,
    /// A number. For a time it is seconds since 1970 in UTC, and for a category its digits.
    Number(f64),
    /// A whole number, exact even where it is a category with more digits than an `f64` holds.
    Integer(i64),
    /// True or false.
    Boolean(bool),
    /// A category, or a number, a boolean, a time or a missing value as CSV may spell it.
    Text(&'a str),
}

/// Turns values into the numbers that the trees read.
#[derive(Debug)]
pub(super) struct Encoder {
    pub spelling: Spelling,
    /// Scratch for the name of a number.
    digits: String,
}

impl Encoder {
    pub fn new() -> Self {
        let spelling = Spelling { names_can_be_missing: true, ..Spelling::default() };
        Self { spelling, digits: String::with_capacity(LONGEST_NUMBER) }
    }

    #[inline]
    pub fn encode(&mut self, value: Value<'_>, column: &Column) -> Result<f64> {
        match column.kind {
            Kind::Category => Ok(self.code(value, column)),
            kind => self.number(value, &column.name, kind),
        }
    }

    pub fn offset(&self, value: Value<'_>, name: &str) -> Result<f64> {
        let offset = self.number(value, name, Kind::Number).ok().filter(|it| it.is_finite());
        offset.ok_or_else(|| Error::input(format!("the offset {name:?} must be a finite number")))
    }

    #[inline]
    fn number(&self, value: Value<'_>, column: &str, kind: Kind) -> Result<f64> {
        let number = match value {
            Value::Missing => f64::NAN,
            Value::Number(number) => number,
            Value::Integer(number) => number as f64,
            Value::Boolean(truth) => f64::from(truth),
            Value::Text(text) => return self.parse(text, column, kind),
        };
        if kind == Kind::Boolean && !number.is_nan() && ![0.0, 1.0].contains(&number) {
            return Err(Error::input(format!(
                "{number} in column {column:?} is not true or false"
            )));
        }
        Ok(number)
    }

    /// No other row can settle the notation, so what could be read in two ways is refused.
    fn parse(&self, text: &str, column: &str, kind: Kind) -> Result<f64> {
        if let (Kind::Number, Some(number)) = (kind, plain_number(text.trim().as_bytes())) {
            return Ok(number);
        }
        self.spelling.value(text, kind, Notation::default()).map_err(|misfit| {
            let advice = match (misfit.flags, kind) {
                (None, _) => "",
                (_, Kind::Time) => "; write it as 2024-03-25",
                _ => "; write it as 1234.5",
            };
            let (text, reason) = (excerpt(text), misfit.reason);
            Error::input(format!("{text} in column {column:?} {reason}{advice}"))
        })
    }

    /// Follows the readers, which give `7`, `7.0` and `"7.00"` one name.
    fn code(&mut self, value: Value<'_>, column: &Column) -> f64 {
        let (digits, known) = (&mut self.digits, &column.categories);
        let code = |name: &str| known.code(name).map_or(UNSEEN, f64::from);
        digits.clear();
        let written = match value {
            Value::Missing => return f64::NAN,
            Value::Number(number) if number.is_nan() => return f64::NAN,
            Value::Number(number) if number.fract() == 0.0 && number.abs() < 1e19 => {
                write!(digits, "{}", number as i128)
            }
            Value::Number(number) => write!(digits, "{number}"),
            Value::Integer(number) => write!(digits, "{number}"),
            Value::Boolean(truth) => write!(digits, "{truth}"),
            // A model that has the category `NA` was trained on data in which it is a name.
            Value::Text(text) => {
                let respelled = || self.spelling.name(text, Notation::default());
                let found = known.code(text).map(f64::from);
                return found.unwrap_or_else(|| respelled().map_or(f64::NAN, |name| code(&name)));
            }
        };
        written.map_or(UNSEEN, |()| code(digits))
    }
}

macro_rules! value_from {
    ($($variant:ident: $($type:ty),*;)*) => {$($(
        impl<'a> From<$type> for Value<'a> {
            #[inline]
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*)*};
}

value_from! {
    Number: f32, f64;
    Integer: i8, i16, i32, i64, u8, u16, u32;
    Boolean: bool;
    Text: &'a str;
}

impl From<SystemTime> for Value<'_> {
    fn from(time: SystemTime) -> Self {
        Self::Number(match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_secs_f64(),
            Err(before) => -before.duration().as_secs_f64(),
        })
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Missing, Into::into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_category_is_found_however_its_value_is_given() {
        let categories = ["7", "0.5", "true", "007"].into_iter().collect();
        let column = Column { name: "c".into(), kind: Kind::Category, categories };
        let code = |value: Value<'_>| Encoder::new().encode(value, &column).unwrap();
        for seven in [7.into(), 7.0.into(), "7".into(), "7.00".into()] {
            assert_eq!(code(seven), 0.0, "{seven:?}");
        }
        assert_eq!([code("0.50".into()), code("TRUE".into()), code("007".into())], [1.0, 2.0, 3.0]);
        assert_eq!([code("07".into()), code("7e0".into()), code(8.into())], [UNSEEN; 3]);
        assert!(code("".into()).is_nan() && code(None::<f64>.into()).is_nan());
    }

    #[test]
    fn a_spelling_of_missing_is_a_name_only_if_the_model_has_it() {
        let categories = ["NA"].into_iter().collect();
        let column = Column { name: "c".into(), kind: Kind::Category, categories };
        let code = |text: &str| Encoder::new().encode(text.into(), &column).unwrap();
        assert_eq!((code("NA"), code("None")), (0.0, UNSEEN));
        assert!(code("N/A").is_nan());
    }

    #[test]
    fn text_that_is_no_number_is_refused_by_name() {
        let column = Column { name: "age".into(), kind: Kind::Number, categories: <_>::default() };
        let refusal = Encoder::new().encode("old".into(), &column).unwrap_err();
        assert_eq!(refusal.to_string(), "\"old\" in column \"age\" is not a number");
    }
}
