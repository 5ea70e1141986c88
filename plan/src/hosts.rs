//! Host lists in Slurm's notation, such as `nid[001-016,020],login1`.

use std::cmp::Ordering;
use std::fmt::Write;

/// The most names in one list: six times the nodes of the largest machine.
pub const MAX_HOSTS: usize = 1 << 20;

/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;

/// A host list that cannot be expanded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum HostListError {
    #[error("the brackets in `{0:.80}` do not pair up; write a list such as `n[01-16,20]`")]
    Brackets(String),
    #[error("`{0:.80}` is not a range; write a number, or two in rising order as in `01-16`")]
    Range(String),
    #[error(
        "{0:?} is not a name; use up to 253 letters, digits, dots, hyphens and underscores, \
         with no hyphen first"
    )]
    Name(String),
    #[error("the list has more than {MAX_HOSTS} names; check its ranges")]
    TooMany,
}

/// Whether `name` is a host's or a switch's name. No shell or launcher reads anything else into one.
pub fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-') && is_plain(name)
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_'))
}

/// Numbers that are written with at least `width` digits.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    last: u64,
    width: usize,
}

impl Run {
    fn parse(text: &str) -> Option<Self> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number = |text: &str| is_number(text.trim()).then(|| text.trim().parse().ok())?;
        let run = Self { first: number(first)?, last: number(last)?, width: first.trim().len() };
        (run.first <= run.last).then_some(run)
    }
}

/// Whether `text` is nothing but digits, and few enough of them to count with.
fn is_number(text: &str) -> bool {
    (1..=18).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// One item of a list: each bracket with the text before it, and the text after the last.
struct Pattern<'a> {
    brackets: Vec<(&'a str, Vec<Run>)>,
    tail: &'a str,
}

impl<'a> Pattern<'a> {
    fn parse(item: &'a str) -> Result<Self, HostListError> {
        if item.split_once('-').is_some_and(|(first, last)| is_number(first) && is_number(last)) {
            let run = Run::parse(item).ok_or_else(|| HostListError::Range(item.into()))?;
            return Ok(Self { brackets: vec![("", vec![run])], tail: "" });
        }
        let unpaired = || HostListError::Brackets(item.into());
        let (mut brackets, mut tail) = (Vec::new(), item);
        while let Some((before, rest)) = tail.split_once('[') {
            let (inside, after) = rest.split_once(']').ok_or_else(unpaired)?;
            let run =
                |text: &str| Run::parse(text).ok_or_else(|| HostListError::Range(text.into()));
            brackets.push((before, inside.split(',').map(run).collect::<Result<Vec<_>, _>>()?));
            tail = after;
        }
        if tail.contains(']') {
            return Err(unpaired());
        }
        let digits = |run: &Run| run.width.max(run.last.checked_ilog10().unwrap_or(0) as usize + 1);
        let widest = |runs: &[Run]| runs.iter().map(digits).max().unwrap_or(0);
        let longest: usize = brackets.iter().map(|(text, runs)| text.len() + widest(runs)).sum();
        let mut texts = brackets.iter().map(|(text, _)| *text).chain([tail]);
        if longest + tail.len() > MAX_NAME_BYTES || item.starts_with('-') || !texts.all(is_plain) {
            return Err(HostListError::Name(item.chars().take(80).collect()));
        }
        Ok(Self { brackets, tail })
    }

    fn count(&self) -> u64 {
        let numbers = |runs: &[Run]| {
            runs.iter().fold(0u64, |sum, run| sum.saturating_add(run.last - run.first + 1))
        };
        self.brackets.iter().fold(1, |count, (_, runs)| count.saturating_mul(numbers(runs)))
    }

    fn expand(&self, bracket: usize, name: &mut String, names: &mut Vec<String>) {
        let Some((text, runs)) = self.brackets.get(bracket) else {
            return names.push([name, self.tail].concat());
        };
        let start = name.len();
        for &Run { first, last, width } in runs {
            for number in first..=last {
                _ = write!(name, "{text}{number:0width$}");
                self.expand(bracket + 1, name, names);
                name.truncate(start);
            }
        }
    }
}

/// The names in `list`, in order and with any repeats. The last bracket of a name runs fastest.
/// Commas, semicolons and blanks separate items, and a range of bare numbers needs no brackets.
pub fn expand(list: &str) -> Result<Vec<String>, HostListError> {
    let mut inside = false;
    let separates = |letter: char| {
        inside = letter == '[' || (inside && letter != ']');
        !inside && (letter == ',' || letter == ';' || letter.is_whitespace())
    };
    let items = list.split(separates).filter(|item| !item.is_empty());
    let patterns = items.map(Pattern::parse).collect::<Result<Vec<_>, _>>()?;
    let count = patterns.iter().fold(0u64, |sum, pattern| sum.saturating_add(pattern.count()));
    if count > MAX_HOSTS as u64 {
        return Err(HostListError::TooMany);
    }
    let mut names = Vec::with_capacity(count as usize);
    patterns.iter().for_each(|pattern| pattern.expand(0, &mut String::new(), &mut names));
    Ok(names)
}

/// The text before a name's final number, and that number's digits, if it has any.
fn split_number(name: &str) -> (&str, &str) {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    if is_number(&name[stem.len()..]) { name.split_at(stem.len()) } else { (name, "") }
}

/// A list that expands to `names`, in their order, and that every Slurm reads.
pub fn compress<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().map(split_number).collect();
    let follows = |(_, before): &(&str, &str), (_, digits): &(&str, &str)| {
        let width = before.len();
        before.parse::<u64>().is_ok_and(|number| format!("{:0width$}", number + 1) == *digits)
    };
    let item = |alike: &[(&str, &str)]| {
        let run = |run: &[(&str, &str)]| match run {
            [(_, first), .., (_, last)] => format!("{first}-{last}"),
            _ => run[0].1.to_owned(),
        };
        let (stem, digits) = alike[0];
        // Without brackets, a name such as `3-7` would read as a range.
        if alike.len() == 1 && !(stem.strip_suffix('-').is_some_and(is_number) && is_number(digits))
        {
            return format!("{stem}{digits}");
        }
        format!("{stem}[{}]", alike.chunk_by(follows).map(run).collect::<Vec<_>>().join(","))
    };
    let alike = |one: &(&str, &str), other: &(&str, &str)| {
        one.0 == other.0 && !one.1.is_empty() && !other.1.is_empty()
    };
    names.chunk_by(alike).map(item).collect::<Vec<_>>().join(",")
}

/// Orders names as people do: `n9` comes before `n10`.
pub fn natural_order(one: &str, other: &str) -> Ordering {
    fn parts(name: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(one).cmp(parts(other))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_keep_their_order_padding_and_repeats() {
        for (list, names) in [
            ("n[098-100],login", "n098 n099 n100 login"),
            ("a[2,1]b[9-10]-ib  c,c", "a2b9-ib a2b10-ib a1b9-ib a1b10-ib c c"),
            ("0-2,180", "0 1 2 180"),
            ("n[9,09,10],3-[7],n,n1", "n9 n09 n10 3-7 n n1"),
        ] {
            let names: Vec<_> = names.split(' ').collect();
            assert_eq!(expand(list).unwrap(), names);
            assert_eq!(expand(&compress(names.iter().copied())).unwrap(), names);
        }
        assert_eq!(compress(["n08", "n09", "n10", "n12", "m1"]), "n[08-10,12],m1");
        assert_eq!(natural_order("r2n10", "r10n9"), Ordering::Less);
    }

    #[test]
    fn absurd_and_unsafe_lists_are_refused() {
        for list in ["n[0-9999999999]", "a[0-9999]b[0-9999]", "0-999999999999"] {
            assert_eq!(expand(list), Err(HostListError::TooMany));
        }
        for list in ["n$(id)", "-oProxy", "a'b", "n[1-2", "n]1[2]", "n[2-1]", "7-3", "n[]"] {
            assert!(expand(list).is_err(), "{list}");
        }
    }
}
