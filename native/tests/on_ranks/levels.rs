//! Communicators for the levels of made-up and of real nodes.

use halocast_native::mpi::Communicator;
use halocast_native::topology::{Level, Topology};

use crate::{on_ranks, on_ranks_with};

const INSIDE_A_NODE: [Level; 4] = [Level::Cache, Level::Numa, Level::Socket, Level::Node];

/// The world's ranks in this one's communicator at each level.
fn members(world: &Communicator<'_>, cpus: &[u32]) -> [Vec<u32>; 4] {
    let topology = Topology::for_cpus(world, cpus).unwrap();
    assert_eq!(topology.unknown(), None);
    INSIDE_A_NODE.map(|level| {
        let members =
            topology.communicator(level).unwrap().gather_from_all(world.rank().0).unwrap();
        assert_eq!(topology.leader(level).0, members[0]);
        members
    })
}

#[test]
fn ranks_share_what_their_cpus_share() {
    let node = || vec!["HWLOC_SYNTHETIC=pack:2 numa:2 l3:2 l2:2 core:1 pu:1".into()];
    on_ranks_with(7, node, |world| {
        let rank = world.rank().index();
        // Two CPUs to a cache, four to a NUMA domain, and eight to a socket.
        let cpus = [9, 0, 15, 1, 2, 5, 8];
        let sharing = |size: u32| -> Vec<u32> {
            (0..7).filter(|&other| cpus[other as usize] / size == cpus[rank] / size).collect()
        };
        assert_eq!(members(world, &[cpus[rank]]), [2, 4, 8, 16].map(sharing));

        let everyone: Vec<u32> = (0..7).collect();
        let unbound: Vec<u32> = if rank < 3 { vec![] } else { (0..16).collect() };
        assert!(members(world, &unbound).iter().all(|members| *members == everyone));

        let socket = rank as u32 % 2;
        let alike: Vec<u32> = (socket..7).step_by(2).collect();
        let by_socket = members(world, &Vec::from_iter(8 * socket..8 * socket + 8));
        assert_eq!(by_socket, [alike.clone(), alike.clone(), alike, everyone]);
    });
}

#[test]
fn this_host_is_one_node_under_one_switch() {
    on_ranks(3, |world| {
        let topology = Topology::discover(world).unwrap();
        assert_eq!((topology.unknown(), topology.layout().nodes()), (None, 1));
        for level in [Level::Cache, Level::Node, Level::Switch, Level::Group] {
            assert_eq!(topology.communicator(level).unwrap().size(), 3, "unbound ranks share all");
        }
    });
}

/// Tioga has one socket of 4 NUMA domains and 8 caches. Its CPUs 64 to 127 are the second threads.
#[test]
fn a_real_node_is_read_from_its_xml() {
    let Some(shared) = std::env::var_os("HALOCAST_SHARED") else {
        return eprintln!("skipped: HALOCAST_SHARED is not set");
    };
    let file = std::path::Path::new(&shared).join("samples/hwloc/tioga.xml");
    on_ranks_with(
        4,
        || vec![format!("HWLOC_XMLFILE={}", file.display())],
        |world| {
            let rank = world.rank().index();
            let sizes = members(world, &[[0, 71, 8, 16][rank]]).map(|members| members.len());
            assert_eq!(sizes, [[2, 3, 4, 4], [2, 3, 4, 4], [1, 3, 4, 4], [1, 1, 4, 4]][rank]);
        },
    );
}
