//! Lists of entries, in compressed rows.

/// A list of indices for each of some points.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Groups {
    starts: Vec<u32>,
    entries: Vec<u32>,
}

impl Default for Groups {
    fn default() -> Self {
        Self::new(vec![0], Vec::new())
    }
}

impl Groups {
    pub(crate) fn new(starts: Vec<u32>, entries: Vec<u32>) -> Self {
        Self { starts, entries }
    }

    pub(crate) fn push(&mut self, entries: impl IntoIterator<Item = u32>) {
        self.entries.extend(entries);
        self.starts.push(self.entries.len() as u32);
    }

    /// Where each group starts in [`Self::entries`], and then where the last one ends.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The indices of all groups. They ascend within each.
    pub fn entries(&self) -> &[u32] {
        &self.entries
    }

    /// The number of groups.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there is no group.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The indices of one group.
    ///
    /// # Panics
    /// If `group` is not below [`Self::len`].
    #[inline]
    pub fn get(&self, group: usize) -> &[u32] {
        &self.entries[self.starts[group] as usize..self.starts[group + 1] as usize]
    }

    /// The groups in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + Clone {
        (0..self.len()).map(|group| self.get(group))
    }
}
