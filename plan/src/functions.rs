//! The MPI functions with which the native library carries out a plan.

use crate::choices::{Calls, Discovery};
use crate::collective::LibraryCall;
use crate::plan::{Carrier, Memory};

const SEND_RECV: &str = "MPI_Isend MPI_Irecv MPI_Waitall";

fn words(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.split_whitespace()
}

/// The functions that `carrier` uses. Particles, whose sizes change, take the blocking collectives and `MPI_Get`.
pub fn of_carrier(carrier: Carrier, for_particles: bool) -> Vec<&'static str> {
    let window = match carrier.memory {
        Memory::Host => "MPI_Win_allocate",
        Memory::Device => "MPI_Win_create",
    };
    let epoch = "MPI_Win_post MPI_Win_start MPI_Win_complete MPI_Win_wait MPI_Win_free";
    let parts: &[&str] = match (carrier.calls, for_particles) {
        (Calls::SendRecv, _) if carrier.synchronous => {
            &["MPI_Issend MPI_Improbe MPI_Mrecv MPI_Get_elements_x MPI_Testall"]
        }
        (Calls::SendRecv, _) => &[SEND_RECV],
        (Calls::Persistent, _) => {
            &["MPI_Send_init MPI_Recv_init MPI_Startall MPI_Waitall MPI_Request_free"]
        }
        (Calls::Neighbor, false) => {
            &["MPI_Ineighbor_alltoallv MPI_Dist_graph_create_adjacent MPI_Waitall"]
        }
        (Calls::Neighbor, true) => &["MPI_Neighbor_alltoallv MPI_Dist_graph_create_adjacent"],
        (Calls::Alltoallv, false) => &["MPI_Ialltoallv MPI_Waitall"],
        (Calls::Alltoallv, true) => &["MPI_Alltoallv"],
        (Calls::Rma, false) => &["MPI_Put", window, epoch],
        (Calls::Rma, true) => &["MPI_Get", window, epoch],
        (Calls::SharedMemory, _) => &[
            "MPI_Win_allocate_shared MPI_Win_shared_query MPI_Win_lock_all MPI_Win_sync MPI_Win_unlock_all",
            "MPI_Win_free",
            SEND_RECV,
        ],
        (Calls::Nccl, _) => &[],
    };
    parts.iter().flat_map(|part| words(part)).collect()
}

/// The functions with which `discovery` exchanges its counts.
pub fn of_discovery(discovery: Discovery) -> Vec<&'static str> {
    let functions = match discovery {
        Discovery::Neighbor => "MPI_Isend MPI_Irecv MPI_Waitall MPI_Allreduce",
        Discovery::Dense => SEND_RECV,
        Discovery::Alltoall => "MPI_Alltoall",
        Discovery::ReduceScatter => "MPI_Reduce_scatter_block MPI_Isend MPI_Recv MPI_Waitall",
        Discovery::Rma => "MPI_Put MPI_Win_allocate MPI_Win_fence MPI_Win_free",
        Discovery::Nbx | Discovery::NodeAwareNbx => {
            "MPI_Issend MPI_Improbe MPI_Mrecv MPI_Get_elements_x MPI_Testall MPI_Iallreduce"
        }
    };
    words(functions).collect()
}

/// The functions with which threads inject small items.
pub fn of_streams() -> Vec<&'static str> {
    words("MPI_Isend MPI_Issend MPI_Irecv MPI_Test MPI_Cancel MPI_Wait MPI_Ireduce_scatter_block")
        .collect()
}

/// The function of `call`.
pub fn of_library(call: LibraryCall) -> &'static str {
    match call {
        LibraryCall::Alltoall(_) => "MPI_Alltoall",
        LibraryCall::Allreduce(_) => "MPI_Allreduce",
        LibraryCall::Allgather(_) => "MPI_Allgather",
        LibraryCall::Reduce(..) => "MPI_Reduce",
        LibraryCall::Broadcast(..) => "MPI_Bcast",
        LibraryCall::ReduceScatter(_) => "MPI_Reduce_scatter_block",
        LibraryCall::Barrier => "MPI_Barrier",
    }
}
