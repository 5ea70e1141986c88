//! The arrays that describe one hop to a collective call.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use ::mpi::ffi;
use halocast_plan::units::Rank;

use super::{HopMessages, Wiring};
use crate::Error;
use crate::mpi::WorkArray;
use crate::mpi::datatype::{Extent, datatype_of};

/// What a rank sends, or what it receives, with an entry for each peer of the call.
pub(super) struct Side {
    pub(super) start: *mut c_void,
    pub(super) counts: Vec<c_int>,
    pub(super) offsets: Vec<c_int>,
    /// Only for a wide hop. Its offsets are zero, and each datatype holds the real one.
    pub(super) datatypes: Vec<ffi::MPI_Datatype>,
    _extents: Vec<Extent>,
}

/// Both directions of a hop.
pub(super) struct Sides {
    pub(super) sends: Side,
    pub(super) receives: Side,
    /// See [`is_wide`].
    pub(super) wide: bool,
}

/// Which entries a call has.
#[derive(Clone, Copy)]
pub(super) enum Peers {
    /// One for each message.
    Neighbors,
    /// One for each rank.
    All,
}

type Messages = [(Rank, Range<usize>)];

fn span(messages: &Messages) -> Range<usize> {
    let places = messages.iter().map(|(_, place)| place);
    let places = || places.clone().filter(|place| !place.is_empty());
    let start = places().map(|place| place.start).min().unwrap_or(0);
    start..places().map(|place| place.end).max().unwrap_or(0)
}

/// Whether a count or an offset of any rank is too large for an `int`, so that all ranks need the
/// call's `w` form.
pub(super) fn is_wide(wiring: &Wiring<'_>, hop: &HopMessages) -> Result<bool, Error> {
    let longest = span(&hop.sends).len().max(span(&hop.receives).len());
    let too_long = longest > wiring.communicator.limits().largest_count;
    Ok(wiring.communicator.first_where(too_long)?.is_some())
}

impl Sides {
    /// Fails on all ranks or on none.
    pub(super) fn new(
        wiring: &Wiring<'_>,
        hop: &HopMessages,
        peers: Peers,
        wide: bool,
        array: &WorkArray<'_>,
    ) -> Result<Self, Error> {
        let communicator = wiring.communicator;
        let largest_count = communicator.limits().largest_count;
        let side = |messages: &Messages| {
            let entries = match peers {
                Peers::Neighbors => messages.len(),
                Peers::All => communicator.size() as usize,
            };
            // One entry to spare gives even a rank without peers real arrays.
            let (mut counts, mut offsets) = (vec![0; entries + 1], vec![0; entries + 1]);
            let mut datatypes = vec![datatype_of::<u8>(); if wide { entries + 1 } else { 0 }];
            let (span, mut extents) = (span(messages), Vec::new());
            let numbered = messages.iter().enumerate();
            for (index, (peer, place)) in numbered.filter(|(_, (_, place))| !place.is_empty()) {
                let entry = match peers {
                    Peers::Neighbors => index,
                    Peers::All => peer.index(),
                };
                let offset = place.start - span.start;
                if !wide {
                    (counts[entry], offsets[entry]) = (place.len() as c_int, offset as c_int);
                } else {
                    let extent = Extent::at(offset, place.len(), largest_count)?;
                    (counts[entry], datatypes[entry]) = (extent.count, extent.datatype);
                    extents.push(extent);
                }
            }
            // Open MPI takes equal addresses for MPI_IN_PLACE, so a side without bytes points elsewhere.
            let start = match span.is_empty() {
                true => counts.as_mut_ptr().cast(),
                false => array.start.wrapping_add(span.start).cast(),
            };
            Ok(Side { start, counts, offsets, datatypes, _extents: extents })
        };
        Ok(Self {
            sends: wiring.agree(side(&hop.sends))?,
            receives: wiring.agree(side(&hop.receives))?,
            wide,
        })
    }
}

/// Calls a non-blocking collective of the all-to-all family. Each side is given as its address, its
/// counts, and the offsets and datatypes that the function takes.
macro_rules! all_to_all {
    ($function:ident($sides:expr, |$side:ident| ($offsets:expr, $types:expr), $ranks:expr, $request:expr)) => {{
        let [(from, sent, from_offsets, from_types), (to, received, to_offsets, to_types)] =
            [&$sides.sends, &$sides.receives]
                .map(|$side| ($side.start, $side.counts.as_ptr(), $offsets.as_ptr(), $types));
        call!($function(
            from,
            sent,
            from_offsets,
            from_types,
            to,
            received,
            to_offsets,
            to_types,
            $ranks,
            $request
        ))
    }};
}
pub(super) use all_to_all;
