//! `MPI_Alltoallv` and `MPI_Neighbor_alltoallv`, with counts of records.
//!
//! No rank has 2^31 records, so ranks need not agree on another form for messages over 2 GiB.

use std::ffi::c_int;

use halocast_plan::units::Rank;

use crate::Error;
use crate::mpi::datatype::{Extent, datatype_of};
use crate::mpi::transport::census::{Parcel, Standing};
use crate::mpi::transport::neighbor::graph;
use crate::mpi::{Communicator, Wiring, WorkArray, call};

/// The peers that one hop has had.
pub(super) struct Graph<'a> {
    peers: Standing,
    communicator: Communicator<'a>,
}

impl<'a> Graph<'a> {
    pub(super) fn new(wiring: &Wiring<'a>, peers: Standing) -> Result<Self, Error> {
        let [senders, receivers] = [&peers.senders, &peers.receivers]
            .map(|ranks| Vec::from_iter(ranks.iter().map(|rank| rank.0 as c_int)));
        Ok(Self { peers, communicator: graph(wiring, &senders, &receivers)? })
    }

    pub(super) fn reaches(&self, sends: &[Parcel]) -> bool {
        sends.iter().all(|parcel| self.peers.receivers.binary_search(&parcel.peer).is_ok())
    }

    pub(super) fn extended(
        &self,
        wiring: &Wiring<'a>,
        [sends, receives]: [&[Parcel]; 2],
    ) -> Result<Self, Error> {
        let union = |known: &[Rank], parcels: &[Parcel]| {
            let mut all = Vec::from_iter(
                parcels.iter().map(|parcel| parcel.peer).chain(known.iter().copied()),
            );
            all.sort_unstable();
            all.dedup();
            all
        };
        let Standing { senders, receivers } = &self.peers;
        Self::new(
            wiring,
            Standing { senders: union(senders, receives), receivers: union(receivers, sends) },
        )
    }
}

/// One record, as MPI knows it.
pub(super) struct RecordType(Extent);

/// Calls a function that takes each side as its address, counts, offsets and datatype.
macro_rules! with_sides {
    ($function:ident($kind:expr, $sides:expr, $boxes:expr, $ranks:expr)) => {{
        let (kind, [from, to]) = ($kind.0.datatype, $boxes.map(|array| array.start.cast()));
        let [[sent, from_offsets], [received, to_offsets]] =
            $sides.each_ref().map(|side| side.each_ref().map(|numbers| numbers.as_ptr()));
        call!($function(from, sent, from_offsets, kind, to, received, to_offsets, kind, $ranks))
    }};
}

impl RecordType {
    pub(super) fn new(bytes: usize) -> Result<Self, Error> {
        let mut extent = Extent { count: 1, datatype: datatype_of::<u8>() };
        // SAFETY: the result is a new type, which the extent frees.
        unsafe {
            call!(MPI_Type_contiguous(bytes as c_int, extent.datatype, &mut extent.datatype))?;
            call!(MPI_Type_commit(&mut extent.datatype))?;
        }
        Ok(Self(extent))
    }

    /// # Safety
    /// The parcels that leave lie in the first array, and the second has room for those that come.
    pub(super) unsafe fn among_all(
        &self,
        communicator: &Communicator<'_>,
        parcels: [&[Parcel]; 2],
        boxes: [&WorkArray<'_>; 2],
    ) -> Result<(), Error> {
        let sides = sides(parcels, [communicator.size() as usize; 2], |_, peer| peer.index());
        // SAFETY: the sides have an entry for each rank, and the caller vouches for the arrays.
        unsafe { with_sides!(MPI_Alltoallv(self, sides, boxes, communicator.handle)) }
    }

    /// # Safety
    /// As for [`Self::among_all`].
    pub(super) unsafe fn on_graph(
        &self,
        graph: &Graph<'_>,
        parcels: [&[Parcel]; 2],
        boxes: [&WorkArray<'_>; 2],
    ) -> Result<(), Error> {
        let peers = [&graph.peers.receivers, &graph.peers.senders];
        let entry =
            |side: usize, peer| peers[side].binary_search(&peer).expect("the graph has every peer");
        let sides = sides(parcels, peers.map(Vec::len), entry);
        // SAFETY: the sides have an entry for each peer, and the caller vouches for the arrays.
        unsafe {
            with_sides!(MPI_Neighbor_alltoallv(self, sides, boxes, graph.communicator.handle))
        }
    }
}

/// The counts and the offsets of what leaves, and of what comes.
fn sides(
    parcels: [&[Parcel]; 2],
    entries: [usize; 2],
    entry: impl Fn(usize, Rank) -> usize,
) -> [[Vec<c_int>; 2]; 2] {
    [0, 1].map(|side| {
        // One entry to spare gives even a rank without peers real arrays.
        let [mut counts, mut offsets] = [(); 2].map(|()| vec![0; entries[side] + 1]);
        let mut received = 0;
        for parcel in parcels[side] {
            let (entry, offset) = (entry(side, parcel.peer), [parcel.first, received][side]);
            (counts[entry], offsets[entry]) = (parcel.count as c_int, offset as c_int);
            received += parcel.count;
        }
        [counts, offsets]
    })
}
