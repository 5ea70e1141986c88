//! Calls without data: barriers, and the making of communicators.

use std::ffi::c_int;
use std::ptr::null_mut;

use ::mpi::ffi;
use halocast_traces::probes::Grouping;

use super::queues::LAG;
use super::{Case, TAG, Team, Verdict, byte, either};
use crate::mpi::call;

impl Case {
    /// The first rank says when it has left the barrier. The last, which is late, must not hear that
    /// before it has entered.
    pub(super) fn barrier(self, blocking: bool) -> Verdict {
        let Team { handle: ranks, rank, size } = self.team;
        let (last, mut early) = (size - 1, 0);
        // SAFETY: the handle is live, and the message is empty.
        unsafe {
            let ignored = ffi::RSMPI_STATUS_IGNORE;
            // A library may need a few polls to find a message that has arrived.
            for _ in (0..5).filter(|_| rank == last) {
                std::thread::sleep(LAG);
                call!(PMPI_Iprobe(0, TAG, ranks, &mut early, ignored))?;
            }
            either!(blocking, MPI_Barrier, MPI_Ibarrier(ranks))?;
            if rank == 0 {
                call!(PMPI_Send(null_mut(), 0, byte(), last as c_int, TAG, ranks))?;
            } else if rank == last {
                call!(PMPI_Recv(null_mut(), 0, byte(), 0, TAG, ranks, ignored))?;
            }
        }
        Ok((early != 0).then(|| "rank 0 left the barrier before this one entered it".into()))
    }

    pub(super) fn communicator(self, grouping: Grouping) -> Verdict {
        let Team { handle: ranks, rank, size } = self.team;
        // SAFETY: the handle is live, and the new one is freed after its last use.
        unsafe {
            let (mut handle, backwards) = (ffi::RSMPI_COMM_NULL, (size - rank) as c_int);
            let expected = match grouping {
                Grouping::Dup => call!(MPI_Comm_dup(ranks, &mut handle)).map(|()| (rank, size))?,
                Grouping::Split => {
                    call!(MPI_Comm_split(ranks, rank as c_int % 2, backwards, &mut handle))?;
                    ((size - 1 - rank) / 2, (size + 1 - rank % 2) / 2)
                }
                Grouping::SplitType => {
                    let (kind, info) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
                    call!(MPI_Comm_split_type(ranks, kind, 0, info, &mut handle))?;
                    let node = self.team.on_this_node()?;
                    node.free().map(|()| (node.rank, node.size))?
                }
            };
            let made = Team::of(handle)?;
            made.barrier()?;
            call!(MPI_Comm_free(&mut handle))?;
            Ok(((made.rank, made.size) != expected).then(|| {
                format!(
                    "it became rank {} of {}, not {} of {}",
                    made.rank, made.size, expected.0, expected.1
                )
            }))
        }
    }
}
