//! Where each CPU of a node is, and on which ones a process may run.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::OnceLock;

use super::TopologyError;
use super::hwloc::{self, ObjectType};

/// The cache, NUMA domain and socket of each CPU, by the operating system's number for it.
pub(super) type CpuTable = Vec<[u32; 3]>;

/// This node's table. A process asks hwloc only once.
pub(super) fn table() -> Result<CpuTable, TopologyError> {
    static TABLE: OnceLock<Result<CpuTable, TopologyError>> = OnceLock::new();
    let discover = || {
        use ObjectType::*;
        let [third, second, numa, sockets] =
            hwloc::discover([ThirdLevelCache, SecondLevelCache, NumaNode, Package])?;
        let caches = [&third, &second].into_iter().find(|caches| !caches.is_empty());
        Ok(tabulate([caches.unwrap_or(&numa), &numa, &sockets]))
    };
    TABLE.get_or_init(discover).clone()
}

/// A CPU may be near several NUMA nodes, such as its own and an expander that serves the whole socket.
/// The first of those with the fewest CPUs counts.
fn tabulate(levels: [&Vec<Vec<u32>>; 3]) -> CpuTable {
    let cpus = levels.iter().copied().flatten().flatten().max().map_or(0, |&last| last + 1);
    let mut table = vec![[0; 3]; cpus as usize];
    for (level, objects) in levels.into_iter().enumerate() {
        let mut objects: Vec<_> = (0..).zip(objects).collect();
        objects.sort_by_key(|(_, cpus)| cpus.len());
        for (number, cpus) in objects.into_iter().rev() {
            cpus.iter().for_each(|&cpu| table[cpu as usize][level] = number);
        }
    }
    table
}

/// The CPUs that this process may use, from the files under `root`. None where Linux does not say.
pub(crate) fn allowed(root: &Path) -> BTreeSet<u16> {
    let status = std::fs::read_to_string(root.join("proc/self/status")).unwrap_or_default();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    parse_list(allowed.unwrap_or_default())
}

/// Reads the kernel's lists, such as `0-15,32`.
pub(crate) fn parse_list(list: &str) -> BTreeSet<u16> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cpu_belongs_to_its_nearest_memory() {
        let numa = vec![vec![0, 1, 2, 3], vec![0, 2], vec![0, 2], vec![1, 3], vec![]];
        let table = tabulate([&vec![], &numa, &vec![vec![0, 1, 2, 3]]]);
        assert_eq!(table, [[0, 1, 0], [0, 3, 0], [0, 1, 0], [0, 3, 0]]);
    }
}
