//! The collectives of the MPI library, and the algorithms that it is taken to use.

use super::{Among, Collective, Kind};
use crate::choices::Algorithm;
use crate::table::Volume;
use crate::units::{Bytes, Rank};

/// A collective of the MPI library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryCall {
    /// `MPI_Alltoall` of blocks of this size.
    Alltoall(Bytes),
    /// `MPI_Allreduce` of a vector of this size.
    Allreduce(Bytes),
    /// `MPI_Allgather` of blocks of this size.
    Allgather(Bytes),
    /// `MPI_Reduce` of a vector of this size, to this root.
    Reduce(Bytes, Rank),
    /// `MPI_Bcast` of this size, from this root.
    Broadcast(Bytes, Rank),
    /// `MPI_Reduce_scatter_block`, from which each rank gets this size.
    ReduceScatter(Bytes),
    /// `MPI_Barrier`.
    Barrier,
}

impl LibraryCall {
    /// The logical payload among `ranks` ranks: a message for each block that one rank has for
    /// another, and in an allreduce one for each rank's vector.
    pub fn volume(self, ranks: u32) -> Volume {
        let (ranks, others) = (u64::from(ranks), u64::from(ranks.saturating_sub(1)));
        let (messages, each) = match self {
            Self::Alltoall(block) | Self::Allgather(block) | Self::ReduceScatter(block) => {
                (ranks * others, block)
            }
            Self::Allreduce(vector) if others > 0 => (ranks, vector),
            Self::Reduce(vector, _) | Self::Broadcast(vector, _) => (others, vector),
            Self::Allreduce(_) | Self::Barrier => (0, Bytes(0)),
        };
        Volume { messages, bytes: each * messages }
    }

    /// What the call does. An allreduce is in place.
    pub fn collective(self) -> Collective {
        let rooted = |kind, bytes, root| Collective { root, ..Collective::new(kind, bytes) };
        match self {
            Self::Alltoall(block) => Collective::new(Collective::ALLTOALL, block),
            Self::Allreduce(vector) => {
                Collective { in_place: true, ..Collective::new(Kind::Allreduce, vector) }
            }
            Self::Allgather(block) => Collective::new(Kind::Allgather, block),
            Self::Reduce(vector, root) => rooted(Kind::Reduce, vector, root),
            Self::Broadcast(vector, root) => rooted(Kind::Broadcast, vector, root),
            Self::ReduceScatter(block) => Collective::new(Kind::ReduceScatter, block),
            Self::Barrier => Collective::new(Kind::Barrier, Bytes(0)),
        }
    }
}

impl Collective {
    /// The call of the library that does this, if there is one.
    pub(super) fn library_call(&self) -> Option<LibraryCall> {
        Some(match self.kind {
            Kind::Alltoall(Among::Everyone) => LibraryCall::Alltoall(self.bytes),
            Kind::Allreduce => LibraryCall::Allreduce(self.bytes),
            Kind::Allgather => LibraryCall::Allgather(self.bytes),
            Kind::Reduce => LibraryCall::Reduce(self.bytes, self.root),
            Kind::Broadcast => LibraryCall::Broadcast(self.bytes, self.root),
            Kind::ReduceScatter => LibraryCall::ReduceScatter(self.bytes),
            Kind::Barrier => LibraryCall::Barrier,
            _ => return None,
        })
    }

    /// The algorithm that a library is taken to use among `ranks` ranks.
    ///
    /// The limits are the defaults of MPICH 4.0's `MPIR_CVAR_*_MSG_SIZE`, which go back to Thakur,
    /// Rabenseifner and Gropp (2005).
    pub fn library_algorithm(&self, ranks: u32) -> Algorithm {
        let (bytes, power_of_two) = (self.bytes.0, ranks.is_power_of_two());
        let total = bytes * u64::from(ranks);
        // Halving needs a value for every rank.
        let halves = bytes > 2048 && bytes / self.item.0 >= 1 << ranks.ilog2();
        match self.kind {
            Kind::Alltoall(_) if bytes <= 256 && ranks >= 8 => Algorithm::Bruck,
            Kind::Alltoall(_) if bytes <= 32_768 => Algorithm::Linear,
            Kind::Allreduce | Kind::Reduce if halves => Algorithm::Rabenseifner,
            Kind::Allreduce => Algorithm::RecursiveDoubling,
            Kind::Reduce => Algorithm::Binomial,
            Kind::Allgather if power_of_two && total < 524_288 => Algorithm::RecursiveDoubling,
            Kind::Allgather if total < 81_920 => Algorithm::Bruck,
            Kind::Broadcast if bytes < 12_288 || ranks < 8 => Algorithm::Binomial,
            Kind::Broadcast if power_of_two && bytes < 524_288 => Algorithm::RecursiveDoubling,
            Kind::Allgather | Kind::Broadcast => Algorithm::Ring,
            Kind::ReduceScatter if total < 524_288 => Algorithm::RecursiveDoubling,
            Kind::Barrier => Algorithm::Bruck,
            _ => Algorithm::Pairwise,
        }
    }
}
