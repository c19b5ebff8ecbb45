//! One raw value, and the number that a model reads for it.

use std::fmt::Write;
use std::time::{SystemTime, UNIX_EPOCH};

use outgrow_schema::{Column, Kind, UNSEEN};

use crate::{Error, Result};

/// Room for the digits of any `f64`, written without an exponent.
pub(super) const LONGEST_NUMBER: usize = 400;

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
    /// A category, or a plain number or `true` or `false` for a column of that kind.
    Text(&'a str),
}

impl Value<'_> {
    /// The value as the trees read it. `spelling` is scratch.
    #[inline]
    pub(super) fn encode(self, column: &Column, spelling: &mut String) -> Result<f64> {
        if column.kind == Kind::Category {
            return Ok(self.code(column, spelling));
        }
        let fits = |number: &f64| {
            column.kind != Kind::Boolean || number.is_nan() || [0.0, 1.0].contains(number)
        };
        self.number().filter(fits).ok_or_else(|| self.misfit(&column.name, column.kind))
    }

    pub(super) fn as_offset(self, name: &str) -> Result<f64> {
        let offset = self.number().filter(|offset| offset.is_finite());
        offset.ok_or_else(|| Error::input(format!("the offset {name:?} must be a finite number")))
    }

    #[inline]
    fn number(self) -> Option<f64> {
        match self {
            Self::Missing | Self::Text("") => Some(f64::NAN),
            Self::Number(number) => Some(number),
            Self::Integer(number) => Some(number as f64),
            Self::Boolean(truth) => Some(f64::from(truth)),
            Self::Text(text) => text.trim().parse().ok().or_else(|| truth(text).map(f64::from)),
        }
    }

    /// Follows the readers, which give `7`, `7.0` and `"7.00"` one name.
    fn code(self, column: &Column, spelling: &mut String) -> f64 {
        spelling.clear();
        let written = match self {
            Self::Missing | Self::Text("") => return f64::NAN,
            Self::Number(number) if number.is_nan() => return f64::NAN,
            Self::Number(number) if number.fract() == 0.0 && number.abs() < 1e19 => {
                write!(spelling, "{}", number as i128)
            }
            Self::Number(number) => write!(spelling, "{number}"),
            Self::Integer(number) => write!(spelling, "{number}"),
            Self::Boolean(truth) => write!(spelling, "{truth}"),
            Self::Text(text) => {
                return match (column.categories.code(text), respelled(text)) {
                    (Some(code), _) => code.into(),
                    (None, Some(value)) => value.code(column, spelling),
                    (None, None) => UNSEEN,
                };
            }
        };
        written.ok().and_then(|()| column.categories.code(spelling)).map_or(UNSEEN, f64::from)
    }

    #[cold]
    fn misfit(self, column: &str, kind: Kind) -> Error {
        let needed = match kind {
            Kind::Boolean => "true or false",
            Kind::Time => "a time, as seconds since 1970",
            _ => "a number",
        };
        let given = match (self, self.number()) {
            (Self::Text(text), _) => format!("{text:?}"),
            (_, number) => number.unwrap_or(f64::NAN).to_string(),
        };
        Error::input(format!("{given} in column {column:?} is not {needed}"))
    }
}

fn truth(text: &str) -> Option<bool> {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// The value behind text that is not a name as it stands. Codes such as `007` and `12e4` are.
fn respelled(text: &str) -> Option<Value<'static>> {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let is_code = matches!(digits, [b'0', b'0'..=b'9', ..]);
    let is_decimal = digits.first().is_some_and(u8::is_ascii_digit)
        && digits.iter().any(|mark| b".+-".contains(mark));
    let number = text.parse().ok().filter(|_| is_decimal && !is_code);
    number.map(Value::Number).or_else(|| truth(text).map(Value::Boolean))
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
        let code = |value: Value<'_>| value.encode(&column, &mut String::new()).unwrap();
        for seven in [7.into(), 7.0.into(), "7".into(), "7.00".into()] {
            assert_eq!(code(seven), 0.0, "{seven:?}");
        }
        assert_eq!([code("0.50".into()), code("TRUE".into()), code("007".into())], [1.0, 2.0, 3.0]);
        assert_eq!([code("07".into()), code("7e0".into()), code(8.into())], [UNSEEN; 3]);
        assert!(code("".into()).is_nan() && code(None::<f64>.into()).is_nan());
    }

    #[test]
    fn text_that_is_no_number_is_refused_by_name() {
        let column = Column { name: "age".into(), kind: Kind::Number, categories: <_>::default() };
        let refusal = Value::Text("old").encode(&column, &mut String::new()).unwrap_err();
        assert_eq!(refusal.to_string(), "\"old\" in column \"age\" is not a number");
    }
}
