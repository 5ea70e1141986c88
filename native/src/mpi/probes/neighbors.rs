//! Neighbourhood collectives on a distributed graph.

use std::ffi::c_int;

use ::mpi::ffi;
use halocast_traces::probes::Spans;

use super::answers::{poison, spaced};
use super::buffers::Pools;
use super::collectives::{GAP, integers};
use super::{Case, Team, Verdict, byte, either};
use crate::Error;
use crate::mpi::call;

impl Case {
    /// This rank's senders and receivers. Off the ring, a rank sends to the two after it, as far as there are any.
    fn edges(self, ring: bool) -> [Vec<usize>; 2] {
        let Team { rank, size, .. } = self.team;
        match ring {
            true => [vec![self.team.previous()], vec![self.team.next()]],
            false => {
                [(rank.saturating_sub(2)..rank).collect(), (rank + 1..size.min(rank + 3)).collect()]
            }
        }
    }

    pub(super) fn graph(self, ring: bool) -> Result<ffi::MPI_Comm, Error> {
        let [from, to] = self.edges(ring).map(integers);
        // SAFETY: both lists have the lengths given, and the result is a new handle.
        unsafe {
            let (mut graph, weights) = (ffi::RSMPI_COMM_NULL, ffi::RSMPI_UNWEIGHTED());
            call!(MPI_Dist_graph_create_adjacent(
                self.team.handle,
                from.len() as c_int,
                from.as_ptr(),
                weights,
                to.len() as c_int,
                to.as_ptr(),
                weights,
                ffi::RSMPI_INFO_NULL,
                0,
                &mut graph
            ))?;
            Ok(graph)
        }
    }

    pub(super) fn neighbors(
        self,
        pools: &mut Pools<'_>,
        graph: ffi::MPI_Comm,
        spans: Spans,
        blocks: bool,
        ring: bool,
    ) -> Verdict {
        let (Self { answers, bytes, .. }, rank) = (self, self.team.rank);
        let ([senders, receivers], count) = (self.edges(ring), bytes as c_int);
        let stride = bytes + usize::from(spans != Spans::Alltoall) * GAP;
        let sent = spaced(stride, receivers.iter().map(|&to| answers.block(rank, to, bytes)));
        let expected = spaced(stride, senders.iter().map(|&from| answers.block(from, rank, bytes)));
        let (counts, places, types) = ([count; 2], [0, stride as c_int], [byte(); 2]);
        let addresses = places.map(|place| place as ffi::MPI_Aint);
        // SAFETY: no rank has more than two peers a side, and the buffers have a block for each.
        pools.exchange([&sent, &poison(expected.len()), &expected], |from, to| unsafe {
            let (all, at, far) = (counts.as_ptr(), places.as_ptr(), addresses.as_ptr());
            let (of, types) = (byte(), types.as_ptr());
            match spans {
                Spans::Alltoall => either!(
                    blocks,
                    MPI_Neighbor_alltoall,
                    MPI_Ineighbor_alltoall(from, count, of, to, count, of, graph)
                ),
                Spans::Alltoallv => either!(
                    blocks,
                    MPI_Neighbor_alltoallv,
                    MPI_Ineighbor_alltoallv(from, all, at, of, to, all, at, of, graph)
                ),
                Spans::Alltoallw => either!(
                    blocks,
                    MPI_Neighbor_alltoallw,
                    MPI_Ineighbor_alltoallw(from, all, far, types, to, all, far, types, graph)
                ),
            }
            .map(|()| None)
        })
    }
}
