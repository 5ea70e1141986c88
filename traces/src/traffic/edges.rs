//! Tables with a row for each pair of ranks, under a header that names the columns.

use halocast_plan::layout::MAX_RANKS;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};

use super::Traffic;
use super::table::number;
use crate::text_lines::excerpt;

const SENDER: &[&str] = &["from", "src", "source", "sender"];
const RECEIVER: &[&str] = &["to", "dst", "dest", "destination", "target", "receiver"];
const BYTES: &[&str] = &["bytes", "size", "volume"];
const COUNT: &[&str] = &["messages", "msgs", "count"];

/// Whether the title of a column has the word `name`, in any letter case.
pub(super) fn has_word(title: &[u8], name: &str) -> bool {
    let mut words = title.split(|byte| !byte.is_ascii_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case(name.as_bytes()))
}

pub(super) const TOO_WIDE: &str =
    "this row has more cells than the header; write numbers without separators";

pub(super) struct Edges {
    /// Those of the sender, the receiver and the bytes.
    columns: [usize; 3],
    count_column: Option<usize>,
    width: usize,
    pub(super) traffic: Traffic,
}

impl Edges {
    /// `None` unless `cells` are such a header.
    pub(super) fn under(cells: &[&[u8]]) -> Option<Self> {
        let column = |names: &[&str]| {
            cells.iter().position(|cell| names.iter().any(|name| has_word(cell, name)))
        };
        let (columns, count_column) =
            ([column(SENDER)?, column(RECEIVER)?, column(BYTES)?], column(COUNT));
        let is_distinct = (0..3)
            .all(|at| columns[at] != columns[(at + 1) % 3] && Some(columns[at]) != count_column);
        let traffic = Traffic { counts: count_column.map(|_| Vec::new()), ..Traffic::default() };
        is_distinct.then_some(Self { columns, count_column, width: cells.len(), traffic })
    }

    pub(super) fn add(&mut self, cells: &[&[u8]]) -> Result<(), String> {
        if cells.iter().skip(self.width).any(|cell| !cell.is_empty()) {
            return Err(TOO_WIDE.into());
        }
        let value = |column: usize| {
            let cell = cells.get(column).copied().unwrap_or_default();
            number(cell).ok_or_else(|| {
                format!(
                    "found `{}` in column {}; expected a number from 0",
                    excerpt(cell),
                    column + 1
                )
            })
        };
        let rank = |column| match value(column)? {
            rank if rank < MAX_RANKS.into() => Ok(Rank(rank as u32)),
            rank => Err(format!("rank {rank} is past the limit of {MAX_RANKS} ranks")),
        };
        let (from, to, bytes) =
            (rank(self.columns[0])?, rank(self.columns[1])?, value(self.columns[2])?);
        let count = self.count_column.map(value).transpose()?;
        if count == Some(0) && bytes > 0 {
            return Err(format!("{bytes} bytes cannot be sent in no message"));
        }
        self.traffic.ranks = self.traffic.ranks.max(from.0.max(to.0) + 1);
        if from != to && count.unwrap_or(bytes) > 0 {
            self.traffic.totals.push(Message { from, to, bytes: Bytes(bytes) });
            self.traffic.counts.iter_mut().for_each(|counts| counts.extend(count));
        }
        Ok(())
    }
}
