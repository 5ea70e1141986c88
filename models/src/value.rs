//! Values that say how well they are known.

use std::fmt;

use crate::Quantity;

/// Where a value comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Basis {
    /// Stated by the site or the maker.
    Published,
    /// Chosen to reproduce measurements.
    Fitted,
    /// An estimate that nothing confirms.
    Assumed,
}

impl Basis {
    /// Every basis, the firmest first.
    pub const ALL: [Self; 3] = [Self::Published, Self::Fitted, Self::Assumed];

    /// The word in a machine file.
    pub fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Fitted => "fitted",
            Self::Assumed => "assumed",
        }
    }

    /// The spread of a value whose file gives none.
    pub fn default_spread(self) -> f64 {
        match self {
            Self::Published => 1.1,
            Self::Fitted => 1.2,
            Self::Assumed => 2.0,
        }
    }
}

impl fmt::Display for Basis {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.name())
    }
}

/// A property of a machine, and how well it is known.
#[derive(Clone, Debug, PartialEq)]
pub struct Value<T> {
    /// The best estimate.
    pub value: T,
    /// Where it comes from.
    pub basis: Basis,
    /// The 80% interval runs from `value / spread` to `value * spread`.
    pub spread: f64,
    /// The document or the measurement.
    pub source: Option<String>,
    /// Its key path in a machine file, such as `nic.rate`.
    pub key: String,
}

/// One line of a machine's listing: a value of any type, as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The key path, such as `nic.rate`.
    pub key: String,
    /// The value with its unit, to full precision.
    pub text: String,
    /// `None` for what is exact by nature: the node's counts, and choices such as the topology.
    pub basis: Option<Basis>,
    /// As in [`Value`]; 1 where there is no basis.
    pub spread: f64,
    /// The document or the measurement.
    pub source: Option<String>,
}

impl Entry {
    pub(crate) fn exact(key: &str, text: impl fmt::Display) -> Self {
        Self { key: key.to_owned(), text: text.to_string(), basis: None, spread: 1.0, source: None }
    }
}

/// The entry of a value that a machine may leave out.
pub(crate) fn entry_if_given<T: Quantity>(value: &Option<Value<T>>) -> Option<Entry> {
    value.as_ref().map(Value::entry)
}

impl<T: Quantity> Value<T> {
    /// This value without its type.
    pub fn entry(&self) -> Entry {
        Entry {
            key: self.key.clone(),
            text: self.value.to_text(),
            basis: Some(self.basis),
            spread: self.spread,
            source: self.source.clone(),
        }
    }
}
