//! The hardware that ranks share, and a communicator for each level of it.
//!
//! ```no_run
//! use halocast_native::mpi::Session;
//! use halocast_native::topology::{Level, Topology};
//!
//! let session = Session::start()?;
//! let world = session.world()?;
//! let topology = Topology::discover(&world)?;
//! let socket = topology.communicator(Level::Socket)?;
//! println!("{} ranks share this socket", socket.size());
//! # Ok::<(), halocast_native::Error>(())
//! ```

pub(crate) mod cpus;
#[allow(unsafe_code, reason = "the one wrapper around hwloc")]
mod hwloc;

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::Path;

use halocast_plan::layout::Layout;
use halocast_plan::levels::Hardware;
pub use halocast_plan::levels::Level;
use halocast_plan::units::Rank;
use rustc_hash::FxHashMap;

use crate::Error;
use crate::mpi::Communicator;

/// Why the inside of a node is unknown.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum TopologyError {
    #[error("libhwloc.so.15 cannot be loaded; install hwloc 2, or add it to LD_LIBRARY_PATH")]
    NoHwloc,
    #[error("the process uses hwloc {0}, and halocast reads only hwloc 2")]
    Version(u32),
    #[error("{0} failed; check HWLOC_XMLFILE and HWLOC_SYNTHETIC, if they are set")]
    Call(&'static str),
}

/// Which ranks of a communicator share each cache, NUMA domain, socket, node and switch.
///
/// Ranks share a part of a node if they may run on the same set of such parts. So unbound ranks all
/// share one cache, and ranks that are bound to a socket share one with the others of that socket.
pub struct Topology<'c, 'session> {
    communicator: &'c Communicator<'session>,
    /// Of each rank, the lowest rank in its cache, NUMA domain, socket, switch and group.
    firsts: Vec<[u32; 5]>,
    layout: Layout,
    unknown: Option<(Rank, String)>,
}

impl<'c, 'session> Topology<'c, 'session> {
    /// Finds where the ranks are bound now. One rank of each node asks hwloc, and tells the others.
    pub fn discover(communicator: &'c Communicator<'session>) -> Result<Self, Error> {
        let allowed = cpus::allowed(Path::new("/")).into_iter().map(u32::from);
        Self::for_cpus(communicator, &allowed.collect::<Vec<_>>())
    }

    /// The same for a rank that will run on `cpus`, as the operating system numbers them. None
    /// stands for all.
    pub fn for_cpus(communicator: &'c Communicator<'session>, cpus: &[u32]) -> Result<Self, Error> {
        let host = communicator.on_this_host()?;
        let found = if host.rank().0 == 0 { cpus::table() } else { Ok(Vec::new()) };
        let unknown = communicator.first_failure(found.as_ref().err())?;
        let table = host.share_from_first(found.unwrap_or_default())?;
        let mut own: Vec<_> = cpus.iter().filter_map(|&cpu| table.get(cpu as usize)).collect();
        if own.is_empty() {
            own.extend(&table);
        }
        let layout = communicator.layout_of_hosts()?;
        let node = layout.node(communicator.rank());
        let [cache, numa, socket] = [0, 1, 2].map(|level| {
            fingerprint((node.0, own.iter().map(|cpu| cpu[level]).collect::<BTreeSet<_>>()))
        });
        let address = std::env::var("SLURM_TOPOLOGY_ADDR").unwrap_or_default();
        let pattern = std::env::var("SLURM_TOPOLOGY_ADDR_PATTERN").ok();
        let [switch, group] = switches(&address, pattern.as_deref()).map(fingerprint);
        let all = communicator.gather_from_all([cache, numa, socket, switch, group])?;
        let mut seen: [FxHashMap<u64, u32>; 5] = Default::default();
        let firsts = (0..).zip(all).map(|(rank, parts)| {
            std::array::from_fn(|level| *seen[level].entry(parts[level]).or_insert(rank))
        });
        let mut topology = Self { communicator, firsts: firsts.collect(), layout, unknown };
        topology.layout = topology.with_hardware(topology.layout.clone());
        Ok(topology)
    }

    /// The ranks on their real nodes, with the hardware that they share.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Another layout of the same ranks, such as one that cuts a host into several nodes, with the
    /// hardware that was found.
    ///
    /// # Panics
    ///
    /// If `layout` has more ranks than the communicator.
    pub fn with_hardware(&self, layout: Layout) -> Layout {
        let slots = layout.nodes() as usize * layout.ranks_per_node() as usize;
        let mut of_slot = vec![[0; 3]; slots];
        let mut of_node = vec![[0; 2]; layout.nodes() as usize];
        for rank in (0..layout.ranks()).rev().map(Rank) {
            let [cache, numa, socket, switch, group] = self.firsts[rank.index()];
            of_slot[layout.slots()[rank.index()] as usize] = [cache, numa, socket];
            of_node[layout.node(rank).index()] = [switch, group];
        }
        layout.with_hardware(Hardware { of_slot, of_node })
    }

    /// The ranks that share this one's part at `level`, in their old order. Collective.
    pub fn communicator(&self, level: Level) -> Result<Communicator<'session>, Error> {
        self.communicator.split(self.leader(level).0, self.communicator.rank())
    }

    /// The lowest rank that shares this one's part at `level`.
    pub fn leader(&self, level: Level) -> Rank {
        let (layout, rank) = (&self.layout, self.communicator.rank());
        let shares = |other: &Rank| layout.part(*other, level) == layout.part(rank, level);
        (0..rank.0).map(Rank).find(shares).unwrap_or(rank)
    }

    /// The lowest rank whose node could not be explored, and why. Such a node counts as one cache.
    pub fn unknown(&self) -> Option<(Rank, &str)> {
        self.unknown.as_ref().map(|(rank, cause)| (*rank, cause.as_str()))
    }
}

/// The same on every rank.
fn fingerprint(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// The paths to a node's switch and to the one above. Slurm gives them as in `core.leaf3.node17`, with
/// the pattern `switch.switch.node`, which tells dots between names from those in a node's name.
fn switches<'a>(address: &'a str, pattern: Option<&str>) -> [Vec<&'a str>; 2] {
    let depth = pattern.unwrap_or(address).matches('.').count();
    [depth, depth.saturating_sub(1)].map(|depth| address.split('.').take(depth).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_names_a_switch_and_the_one_above() {
        let paths = |address, pattern| switches(address, pattern).map(|path| path.join("/"));
        assert_eq!(paths("s0.s5.c3005", Some("switch.switch.node")), ["s0/s5", "s0"]);
        assert_eq!(paths("s0.s5.c3005", None), ["s0/s5", "s0"]);
        assert_eq!(paths("rack1.n7.example.org", Some("block.node")), ["rack1", ""]);
        assert_eq!(paths("n7.example.org", Some("node")), ["", ""]);
        assert_eq!(paths("", None), ["", ""]);
    }
}
