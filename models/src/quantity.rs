//! Numbers with units, to and from text without loss.

use halocast_plan::units::{Bytes, Rate, Seconds};

use crate::{Number, Unit};

/// The most that any count may be: a hundred times the nodes of the largest machine.
pub(crate) const MAX_COUNT: u32 = 1 << 24;

const UNLIMITED: &str = "unlimited";

/// What a [`Value`](crate::Value) can hold.
pub trait Quantity: Sized {
    /// Reads the text of a machine file. The error says what is wrong and the fix.
    fn from_text(text: &str) -> Result<Self, String>;

    /// Text that reads back to exactly this value.
    fn to_text(&self) -> String;

    /// The value as a number that a fit may scale.
    fn number(&self) -> Option<Number> {
        None
    }
}

const DECIMAL_PREFIXES: [(&str, f64); 6] =
    [("", 1.0), ("k", 1e3), ("M", 1e6), ("G", 1e9), ("T", 1e12), ("P", 1e15)];
const BINARY_PREFIXES: [(&str, u64); 5] =
    [("Ki", 1 << 10), ("Mi", 1 << 20), ("Gi", 1 << 30), ("Ti", 1 << 40), ("Pi", 1 << 50)];
const TIME_UNITS: [(&str, f64); 4] = [("ns", 1e-9), ("us", 1e-6), ("ms", 1e-3), ("s", 1.0)];

/// The factor of `G`, `Gi` and the like.
pub(crate) fn prefix_factor(prefix: &str) -> Option<f64> {
    let prefix = if prefix == "K" { "k" } else { prefix };
    let binary = BINARY_PREFIXES.map(|(name, factor)| (name, factor as f64));
    let mut prefixes = DECIMAL_PREFIXES.into_iter().chain(binary);
    prefixes.find_map(|(name, factor)| (name == prefix).then_some(factor))
}

/// Splits `1.8 us` into a finite number and what follows it.
pub(crate) fn split_unit(text: &str) -> Option<(f64, &str)> {
    let text = text.trim();
    let number = text.trim_end_matches(|letter: char| !letter.is_ascii_digit() && letter != '.');
    let value = number.parse().ok().filter(|value: &f64| value.is_finite())?;
    Some((value, text[number.len()..].trim_start()))
}

/// `number * factor`. A power of ten moves the decimal point, so that 1.8 us is the same as 1.8e-6.
pub(crate) fn scale(number: f64, factor: f64) -> f64 {
    let exponent = format!("{factor:e}");
    let exponent = exponent.strip_prefix("1e");
    let shifted = exponent.and_then(|exponent| format!("{number}e{exponent}").parse().ok());
    shifted.unwrap_or(number * factor)
}

fn bytes_in(unit: &str) -> Option<f64> {
    let suffixes = ["B", "bytes", "byte"];
    suffixes.iter().find_map(|suffix| prefix_factor(unit.strip_suffix(suffix)?))
}

fn bytes_per_second_in(unit: &str) -> Option<f64> {
    let amount = unit.strip_suffix("/s").or(unit.strip_suffix("ps"))?;
    let suffixes = ["b", "bits", "bit"];
    let bits = suffixes.iter().find_map(|suffix| prefix_factor(amount.strip_suffix(suffix)?));
    bytes_in(amount).or(bits.map(|bits| bits / 8.0))
}

fn seconds_in(unit: &str) -> Option<f64> {
    // The micro sign and the Greek letter look the same.
    let unit = unit.replace(['\u{b5}', '\u{3bc}'], "u");
    let unit = unit.strip_suffix("ec").unwrap_or(&unit);
    TIME_UNITS.iter().find(|(name, _)| *name == unit).map(|(_, factor)| *factor)
}

/// The number in `text`, times what `factor_of` makes of its unit.
fn in_base_units(
    text: &str,
    factor_of: fn(&str) -> Option<f64>,
    wanted: &str,
) -> Result<f64, String> {
    let problem = match split_unit(text) {
        None => "this is not a number and a unit (the decimal mark is a point)".to_owned(),
        Some((number, _)) if number < 0.0 => "it cannot be negative".to_owned(),
        Some((_, "")) => "the unit is missing".to_owned(),
        Some((number, unit)) => match factor_of(unit) {
            Some(factor) => return Ok(scale(number.abs(), factor)),
            None if bytes_in(unit).is_some() => format!("`{unit}` is a unit of size"),
            None if bytes_per_second_in(unit).is_some() => format!("`{unit}` is a unit of rate"),
            None if seconds_in(unit).is_some() => format!("`{unit}` is a unit of time"),
            None => format!("the unit `{unit}` is unknown (letter case matters)"),
        },
    };
    Err(format!("{problem}; write {wanted}"))
}

fn is_unlimited(text: &str) -> bool {
    text.trim().eq_ignore_ascii_case(UNLIMITED)
}

/// The shortest decimal for `scaled` that reads back to `value`, if its unit allows one.
fn shortest<T: Quantity + PartialEq>(value: &T, scaled: f64, unit: &str) -> Option<String> {
    (0..12)
        .map(|decimals| format!("{scaled:.decimals$} {unit}"))
        .find(|text| T::from_text(text).as_ref() == Ok(value))
}

fn decimal_prefix(value: f64) -> (&'static str, f64) {
    let mut prefixes = DECIMAL_PREFIXES.into_iter();
    prefixes.rfind(|(_, factor)| value >= *factor).unwrap_or(("", 1.0))
}

impl Quantity for Rate {
    fn number(&self) -> Option<Number> {
        Some(Number { value: self.0, unit: Unit::BytesPerSecond })
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let wanted = r#"a rate such as "25 GB/s" (bytes) or "200 Gb/s" (bits)"#;
        if is_unlimited(text) {
            return Ok(Self(f64::INFINITY));
        }
        match in_base_units(text, bytes_per_second_in, wanted)? {
            rate @ 1e-3..=1e21 => Ok(Self(rate)),
            ..1e-3 => Err(format!("a rate must be above zero; write {wanted}")),
            _ => Err(format!("no link is this fast; write \"{UNLIMITED}\" or {wanted}")),
        }
    }

    fn to_text(&self) -> String {
        if self.0.is_infinite() {
            return UNLIMITED.to_owned();
        }
        let (prefix, factor) = decimal_prefix(self.0);
        shortest(self, self.0 / factor, &format!("{prefix}B/s"))
            .unwrap_or_else(|| format!("{:e} B/s", self.0))
    }
}

impl Quantity for Seconds {
    fn number(&self) -> Option<Number> {
        Some(Number { value: self.0, unit: Unit::Seconds })
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let wanted = r#"a time in ns, us, ms or s, such as "1.8 us""#;
        match in_base_units(text, seconds_in, wanted)? {
            seconds @ ..=3600.0 => Ok(Self(seconds)),
            _ => Err(format!("it is over an hour; write {wanted}")),
        }
    }

    fn to_text(&self) -> String {
        let reached = TIME_UNITS.iter().rfind(|(_, factor)| self.0 >= *factor);
        let (unit, factor) = reached.unwrap_or(&TIME_UNITS[0]);
        shortest(self, self.0 / factor, unit).unwrap_or_else(|| format!("{:e} s", self.0))
    }
}

impl Quantity for Bytes {
    fn number(&self) -> Option<Number> {
        Some(Number { value: self.0 as f64, unit: Unit::Bytes })
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let wanted = r#"a size in bytes such as "16 KiB" or "512 GB""#;
        if is_unlimited(text) {
            return Ok(Self(u64::MAX));
        }
        match in_base_units(text, bytes_in, wanted)? {
            bytes @ ..=9e15 => Ok(Self(bytes.round() as u64)),
            _ => Err(format!("no node holds this much; write \"{UNLIMITED}\" or {wanted}")),
        }
    }

    fn to_text(&self) -> String {
        if self.0 == u64::MAX {
            return UNLIMITED.to_owned();
        }
        let (prefix, factor) = decimal_prefix(self.0 as f64);
        let decimal = shortest(self, self.0 as f64 / factor, &format!("{prefix}B"));
        let binary = BINARY_PREFIXES
            .iter()
            .rfind(|(_, factor)| self.0 >= *factor && self.0.is_multiple_of(*factor))
            .map(|(prefix, factor)| format!("{} {prefix}B", self.0 / factor));
        let shorter = binary.into_iter().chain(decimal).min_by_key(String::len);
        shorter.unwrap_or_else(|| format!("{} B", self.0))
    }
}

/// A count, from 1.
impl Quantity for u32 {
    fn from_text(text: &str) -> Result<Self, String> {
        let count = text.trim().parse().ok();
        count
            .filter(|count| (1..=MAX_COUNT).contains(count))
            .ok_or_else(|| format!("write a whole number from 1 to {MAX_COUNT}"))
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

/// A ratio.
impl Quantity for f64 {
    fn number(&self) -> Option<Number> {
        Some(Number { value: *self, unit: Unit::Ratio })
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let ratio = text.trim().trim_end_matches(":1").parse().ok();
        ratio
            .filter(|ratio| (1e-3..=1e6).contains(ratio))
            .ok_or_else(|| "write a ratio from 0.001 to 1000000, such as 2 for 2:1".to_owned())
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

/// A list; a single item needs no brackets.
impl<T: Quantity> Quantity for Vec<T> {
    fn number(&self) -> Option<Number> {
        self.first()?.number().filter(|number| number.unit == Unit::Ratio)
    }

    fn from_text(text: &str) -> Result<Self, String> {
        let inside = text.strip_prefix('[').and_then(|text| text.strip_suffix(']'));
        match inside {
            Some(items) => items.split(',').map(T::from_text).collect(),
            None => Ok(vec![T::from_text(text).map_err(|fix| fix + ", or a list of them in [ ]")?]),
        }
    }

    fn to_text(&self) -> String {
        let items: Vec<String> = self.iter().map(T::to_text).collect();
        format!("[{}]", items.join(", "))
    }
}
