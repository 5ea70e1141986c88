//! A set of a rank's entries.

const WORD: usize = u64::BITS as usize;

/// A bit for each entry. Those beyond the last word are absent.
#[derive(Clone, Default)]
pub(super) struct EntrySet(Vec<u64>);

impl EntrySet {
    pub(super) fn of(ids: &[i64], member: impl Fn(i64) -> bool) -> Self {
        let word = |ids: &[i64]| {
            let add = |word, &id| word << 1 | u64::from(member(id));
            ids.iter().rev().fold(0, add)
        };
        Self(ids.chunks(WORD).map(word).collect())
    }

    pub(super) fn extend(&mut self, entries: &[u32]) {
        for &entry in entries {
            let word = entry as usize / WORD;
            if word >= self.0.len() {
                self.0.resize(word + 1, 0);
            }
            self.0[word] |= 1 << (entry as usize % WORD);
        }
    }

    #[inline]
    pub(super) fn contains(&self, entry: u32) -> bool {
        let word = self.0.get(entry as usize / WORD);
        word.is_some_and(|word| word >> (entry as usize % WORD) & 1 == 1)
    }
}
