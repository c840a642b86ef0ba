//! Options as text, so that the program, Python and model files need no list of their own.

use std::fmt;

use crate::{Alpha, Method, Span, StandardErrors};

/// One line of [`Options::TABLE`](crate::Options::TABLE).
#[derive(Clone, Copy, Debug)]
pub struct OptionInfo {
    /// The field's name, such as `half_life`.
    pub name: &'static str,
    /// One sentence that says what it does.
    pub help: &'static str,
    /// The values that it takes.
    pub kind: OptionKind,
}

/// The values that an option takes. It displays as a phrase such as "a number".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OptionKind {
    /// `true` or `false`.
    Flag,
    /// A whole number from 0.
    Count,
    /// A real number.
    Number,
    /// A real number, or `auto`.
    NumberOrAuto,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Any text, which keeps its letter case.
    Text,
    /// Texts that keep their letter case: `a,b`, with `\,` for a comma within one.
    List,
    /// A length of time, such as `30d`, or a number.
    Span,
}

impl fmt::Display for OptionKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag => formatter.write_str("true or false"),
            Self::Count => formatter.write_str("a whole number from 0"),
            Self::Number => formatter.write_str("a number"),
            Self::NumberOrAuto => formatter.write_str("a number or auto"),
            Self::Choice(words) => write!(formatter, "one of {}", words.join(", ")),
            Self::Text => formatter.write_str("a text"),
            Self::Span => formatter.write_str("a span such as 30d, in w, d, h, min, s, ms or us"),
            Self::List => formatter.write_str("a list with commas"),
        }
    }
}

/// The type of an option. Parsing its text gives back the same value.
pub(super) trait Text: Sized {
    const KIND: OptionKind;

    fn parse(text: &str) -> Option<Self>;

    /// `None` if the option is not set.
    fn text(&self) -> Option<String>;
}

macro_rules! standard_text {
    ($($T:ty: $Kind:ident),*) => {$(
        impl Text for $T {
            const KIND: OptionKind = OptionKind::$Kind;

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
            fn text(&self) -> Option<String> {
                Some(self.to_string())
            }
        }
    )*};
}
standard_text!(bool: Flag, usize: Count, u64: Count, f64: Number, String: Text, Span: Span);

impl<T: Text> Text for Option<T> {
    const KIND: OptionKind = T::KIND;

    fn parse(text: &str) -> Option<Self> {
        T::parse(text).map(Some)
    }
    fn text(&self) -> Option<String> {
        self.as_ref()?.text()
    }
}

impl Text for Vec<String> {
    const KIND: OptionKind = OptionKind::List;

    fn parse(text: &str) -> Option<Self> {
        let (mut items, mut letters) = (vec![String::new()], text.chars().peekable());
        while let Some(letter) = letters.next() {
            let escaped = letters.next_if(|next| letter == '\\' && matches!(next, ',' | '\\'));
            match escaped {
                None if letter == ',' => items.push(String::new()),
                _ => items.last_mut()?.push(escaped.unwrap_or(letter)),
            }
        }
        Some(items)
    }
    fn text(&self) -> Option<String> {
        let escaped = self.iter().map(|item| item.replace('\\', "\\\\").replace(',', "\\,"));
        (!self.is_empty()).then(|| escaped.collect::<Vec<_>>().join(","))
    }
}

impl Text for StandardErrors {
    const KIND: OptionKind =
        OptionKind::Choice(&["classical", "hc0", "hc1", "hc2", "hc3", "hac:LAGS"]);

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
    fn text(&self) -> Option<String> {
        Some(self.to_string())
    }
}

impl Text for Alpha {
    const KIND: OptionKind = OptionKind::NumberOrAuto;

    fn parse(text: &str) -> Option<Self> {
        if text == "auto" { Some(Self::Auto) } else { text.parse().ok().map(Self::Fixed) }
    }
    fn text(&self) -> Option<String> {
        match self {
            Self::Fixed(alpha) => alpha.text(),
            Self::Auto => Some("auto".into()),
        }
    }
}

impl Text for Method {
    const KIND: OptionKind = OptionKind::Choice(Self::NAMES);

    fn parse(text: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|method| method.name() == text.replace('_', "-"))
    }
    fn text(&self) -> Option<String> {
        Some(self.name().into())
    }
}

/// Gives each variant of an enum a word.
macro_rules! choices {
    ($Enum:ty: $($Variant:ident = $word:literal),+ $(,)?) => {
        impl Text for $Enum {
            const KIND: OptionKind = OptionKind::Choice(&[$($word),+]);

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($word => Some(Self::$Variant),)+
                    _ => None,
                }
            }
            fn text(&self) -> Option<String> {
                Some(match self { $(Self::$Variant => $word),+ }.into())
            }
        }
    };
}
pub(super) use choices;

/// Defines `Options`, its defaults, its table and its access by name from one list.
macro_rules! options {
    ($($(#[doc = $help:literal])+ $name:ident: $Type:ty = $default:expr,)*) => {
        /// Every option of every method. `None` leaves the choice to the method, and a value that
        /// the method cannot honour is an error when the model is built. Later releases add
        /// fields, so end a literal with `..Options::default()`.
        ///
        /// ```
        /// use ksgd::{Method, Options};
        ///
        /// let mut by_name = Options::default();
        /// by_name.set("method", "reduced")?;
        /// by_name.set("half_life", "500")?;
        /// assert_eq!(by_name, Options { half_life: Some(500.0), ..Options::of(Method::Reduced) });
        /// # Ok::<(), ksgd::Error>(())
        /// ```
        #[derive(Clone, Debug, PartialEq)]
        pub struct Options {
            $($(#[doc = $help])+ pub $name: $Type,)*
        }

        impl Default for Options {
            fn default() -> Self {
                Self { $($name: $default),* }
            }
        }

        impl Options {
            /// The name, help text and kind of every option.
            pub const TABLE: &[OptionInfo] = &[$(OptionInfo {
                name: stringify!($name),
                help: concat!($($help),+).trim_ascii(),
                kind: <$Type as Text>::KIND,
            }),*];

            /// Sets an option from text. Words may be in any letter case.
            ///
            /// # Errors
            /// If there is no such option, or the text is not of its kind. Ranges are checked when
            /// a model is built.
            pub fn set(&mut self, name: &str, text: &str) -> Result<()> {
                let lowered = text.trim().to_ascii_lowercase();
                let word = |kind| match kind {
                    OptionKind::Text | OptionKind::List => text,
                    _ => &lowered,
                };
                let refusal = |name, kind: OptionKind| {
                    let span = format!(" (or with option time, {})", OptionKind::Span);
                    let span = if matches!(name, "window" | "half_life") { &span } else { "" };
                    Error::option(name, format!("must be {kind}, not {text:?}{span}"))
                };
                match self.make_way(name, &lowered) {
                    $(stringify!($name) => {
                        self.$name = Text::parse(word(<$Type as Text>::KIND))
                            .ok_or_else(|| refusal(stringify!($name), <$Type as Text>::KIND))?;
                    })*
                    _ => return Err(Error::UnknownOption(name.into())),
                }
                Ok(())
            }

            /// An option as text that [`set`](Self::set) takes; `None` if it is unset or unknown.
            pub fn get(&self, name: &str) -> Option<String> {
                match name {
                    $(stringify!($name) => self.$name.text(),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use options;
