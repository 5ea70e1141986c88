//! Union-find that threads can share. The result does not depend on the order of the joins.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// A parent is never larger than its child, so each set's root is its smallest member.
pub(super) struct DisjointSets {
    parents: Vec<AtomicU32>,
}

impl DisjointSets {
    pub fn new(members: usize) -> Self {
        let parents = (0..members as u32).map(AtomicU32::new).collect();
        Self { parents }
    }

    fn root(&self, mut member: u32) -> u32 {
        loop {
            let parent = self.parents[member as usize].load(Relaxed);
            let grandparent = self.parents[parent as usize].load(Relaxed);
            if grandparent == parent {
                return parent;
            }
            self.parents[member as usize].store(grandparent, Relaxed);
            member = grandparent;
        }
    }

    pub fn join(&self, mut a: u32, mut b: u32) {
        loop {
            (a, b) = (self.root(a), self.root(b));
            let (low, high) = (a.min(b), a.max(b));
            let slot = &self.parents[high as usize];
            if a == b || slot.compare_exchange(high, low, Relaxed, Relaxed).is_ok() {
                return;
            }
        }
    }

    /// Each member's set, numbered from 0 in order of first member, and the number of sets.
    pub fn into_numbers(self) -> (Vec<u32>, u32) {
        let mut numbers: Vec<_> = self.parents.into_iter().map(AtomicU32::into_inner).collect();
        let mut sets = 0;
        for member in 0..numbers.len() {
            let parent = numbers[member] as usize;
            numbers[member] = if parent == member { sets } else { numbers[parent] };
            sets += u32::from(parent == member);
        }
        (numbers, sets)
    }
}
