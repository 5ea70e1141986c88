//! The sums within one rank's field.

use crate::Value;

/// Groups that are reordered among themselves: few enough that their entries stay in the cache.
const TILE_GROUPS: usize = 1024;

/// Lists of entries that are copies of one point. An entry has `fields` adjacent values.
#[derive(Debug, Default)]
pub(crate) struct Groups {
    /// A size, and how many consecutive groups have it.
    spans: Vec<(u32, u32)>,
    entries: Vec<u32>,
}

impl Groups {
    pub(crate) fn in_order<'a>(lists: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut groups = Self::default();
        lists.for_each(|list| groups.push(list));
        groups
    }

    /// Brings nearby groups of one size together, so that the passes seldom branch.
    pub(crate) fn in_tiles<'a>(mut lists: impl Iterator<Item = &'a [u32]>) -> Self {
        let mut groups = Self::default();
        let mut tile = Vec::with_capacity(TILE_GROUPS);
        loop {
            tile.extend(lists.by_ref().take(TILE_GROUPS));
            if tile.is_empty() {
                return groups;
            }
            tile.sort_by_key(|list| list.len());
            tile.drain(..).for_each(|list| groups.push(list));
        }
    }

    fn push(&mut self, list: &[u32]) {
        match self.spans.last_mut() {
            Some((size, count)) if *size as usize == list.len() => *count += 1,
            _ => self.spans.push((list.len() as u32, 1)),
        }
        self.entries.extend(list.iter().copied());
    }

    /// Gives every entry the sum of its group.
    pub(crate) fn sum_in_place<T: Value>(&self, values: &mut [T], fields: usize) {
        self.for_each(
            fields,
            #[inline(always)]
            |group| group.fill(values, group.sum(values)),
        );
    }

    /// Writes the sum of each group to `sums`.
    pub(crate) fn gather<T: Value>(&self, values: &[T], fields: usize, sums: &mut [T]) {
        self.for_each(
            fields,
            #[inline(always)]
            |group| sums[group.position] = group.sum(values),
        );
    }

    /// Gives every entry its group's value in `sums`.
    pub(crate) fn scatter<T: Value>(&self, values: &mut [T], fields: usize, sums: &[T]) {
        self.for_each(
            fields,
            #[inline(always)]
            |group| group.fill(values, sums[group.position]),
        );
    }

    /// Visits each field of each group. One field and the sizes of a regular mesh get their own loops.
    #[inline(always)]
    fn for_each(&self, fields: usize, mut visit: impl FnMut(Group<'_>)) {
        let (mut rest, mut position) = (&self.entries[..], 0);
        for &(size, count) in &self.spans {
            let span;
            (span, rest) = rest.split_at(size as usize * count as usize);
            match (size, fields) {
                (1, 1) => visit_span(span, 1, 1, position, &mut visit),
                (2, 1) => visit_span(span, 2, 1, position, &mut visit),
                (4, 1) => visit_span(span, 4, 1, position, &mut visit),
                (8, 1) => visit_span(span, 8, 1, position, &mut visit),
                _ => visit_span(span, size as usize, fields, position, &mut visit),
            }
            position += count as usize * fields;
        }
    }
}

#[inline(always)]
fn visit_span(
    span: &[u32],
    size: usize,
    fields: usize,
    mut position: usize,
    visit: &mut impl FnMut(Group<'_>),
) {
    for entries in span.chunks_exact(size) {
        for field in 0..fields {
            visit(Group {
                entries,
                fields,
                field,
                position,
            });
            position += 1;
        }
    }
}

/// One field of one group.
#[derive(Clone, Copy)]
struct Group<'a> {
    entries: &'a [u32],
    fields: usize,
    field: usize,
    /// Its place in an array with one value for each group and field.
    position: usize,
}

impl Group<'_> {
    #[inline(always)]
    fn place(self, entry: u32) -> usize {
        entry as usize * self.fields + self.field
    }

    #[inline(always)]
    fn sum<T: Value>(self, values: &[T]) -> T {
        let add = |sum, &entry| sum + values[self.place(entry)];
        self.entries[1..]
            .iter()
            .fold(values[self.place(self.entries[0])], add)
    }

    #[inline(always)]
    fn fill<T: Value>(self, values: &mut [T], value: T) {
        for &entry in self.entries {
            values[self.place(entry)] = value;
        }
    }
}
