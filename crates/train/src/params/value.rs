//! Parameter values as text, which is how flags, config files and Python all give them.

/// A type that a parameter can have.
pub(super) trait Value: Sized {
    fn parse(text: &str) -> Result<Self, String>;
    /// The text that parses back to this value; empty when it is unset.
    fn show(&self) -> String;
    /// The number to check against the parameter's range.
    fn number(&self) -> Option<f64> {
        None
    }
}

macro_rules! numeric_value {
    ($($type:ty: $expected:literal),*) => {$(
        impl Value for $type {
            fn parse(text: &str) -> Result<Self, String> {
                text.trim().parse().map_err(|_| format!("{text:?} is not {}", $expected))
            }

            fn show(&self) -> String {
                self.to_string()
            }

            fn number(&self) -> Option<f64> {
                Some(*self as f64)
            }
        }
    )*};
}

numeric_value!(u32: "a whole number from 0 up", u64: "a whole number from 0 up", f64: "a number");

impl Value for String {
    fn parse(text: &str) -> Result<Self, String> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn show(&self) -> String {
        self.as_ref().map_or_else(String::new, T::show)
    }

    fn number(&self) -> Option<f64> {
        self.as_ref().and_then(T::number)
    }
}

/// Declares an enum whose variants are chosen by name.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$doc])* $variant,)*
        }

        impl $name {
            /// The name by which users choose it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }
        }

        impl Value for $name {
            fn parse(text: &str) -> Result<Self, String> {
                let names = [$($text),*];
                match text {
                    $($text => Ok(Self::$variant),)*
                    _ => Err(format!(
                        "{text:?} is not one of {}{}",
                        names.join(", "),
                        outgrow_runtime::did_you_mean(text, names)
                    )),
                }
            }

            fn show(&self) -> String {
                self.name().to_owned()
            }
        }
    };
}

pub(super) use choice;
