//! Checks of the boxes, formats, options and arrays of particles.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;

use halocast_native::mpi::Communicator;
use halocast_native::particles::{
    self, Bounds, Boxes, Coordinate, Discovery, Format, MAX_ATTRIBUTES, MAX_PARTICLE_BYTES,
};
use halocast_plan::choices::{Buffers, ValueType};
use smallvec::SmallVec;

use crate::arguments::{ALGORITHMS, BUFFERS, CALLS, Enum, layout, pointer, within};
use crate::failure::{Failure, together};
use crate::handle::agree_on;

const PRECISIONS: Enum<ValueType> = Enum("type", &[ValueType::F64, ValueType::F32]);
const DISCOVERIES: Enum<Discovery> = {
    use Discovery::*;
    Enum("discovery", &[Neighbor, Dense, Alltoall, ReduceScatter, Rma, Nbx, NodeAwareNbx])
};

/// `halocast_box`.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct OwnBox {
    pub dimensions: c_int,
    pub periodic: [c_int; 3],
    pub lower: [f64; 3],
    pub upper: [f64; 3],
    pub reach: [f64; 3],
}

impl OwnBox {
    /// The boxes of all ranks, and their dimensions. Fails on all ranks or on none.
    ///
    /// # Safety
    /// `own` is null, or points to a box.
    pub(crate) unsafe fn gather(
        own: *const Self,
        ranks: &Communicator<'_>,
    ) -> Result<(Boxes, usize), Failure> {
        // SAFETY: the caller vouches for it.
        let own = together(ranks, pointer("box", own, 1).map(|own| unsafe { own.read() }))?;
        let dimensions =
            agree_on(ranks, own.dimensions, within("dimensions", own.dimensions, 2..=3))?;
        let boxes =
            if dimensions == 2 { own.with_all::<2>(ranks) } else { own.with_all::<3>(ranks) }?;
        Ok((together(ranks, boxes.with_reach(&own.reach[..dimensions]))?, dimensions))
    }

    fn with_all<const D: usize>(&self, ranks: &Communicator<'_>) -> Result<Boxes, Failure> {
        let [lower, upper] =
            [self.lower, self.upper].map(|at| std::array::from_fn(|axis| at[axis]));
        let periodic = std::array::from_fn(|axis| self.periodic[axis] != 0);
        Ok(Boxes::from_own::<D>(ranks, Bounds { lower, upper }, periodic)?)
    }
}

/// `halocast_format`.
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct ParticleFormat {
    pub r#type: c_int,
    pub arrays: c_int,
    pub item_bytes: *const i64,
    pub coordinate_array: [c_int; 3],
    pub coordinate_offset: [i64; 3],
}

impl ParticleFormat {
    /// # Safety
    /// `item_bytes` is null, or has a size for each array.
    pub(crate) unsafe fn read(&self, dimensions: usize) -> Result<Format, Failure> {
        let (arrays, most) =
            (within("arrays", self.arrays, 1..=MAX_ATTRIBUTES as i64)?, MAX_PARTICLE_BYTES as i64);
        let sizes =
            NonNull::slice_from_raw_parts(pointer("item_bytes", self.item_bytes, arrays)?, arrays);
        // SAFETY: the caller vouches for it.
        let sizes =
            unsafe { sizes.as_ref() }.iter().map(|&size| within("an item's size", size, 1..=most));
        let coordinate = |axis: usize| {
            Ok(Coordinate {
                array: within(
                    "a coordinate's array",
                    self.coordinate_array[axis],
                    0..=arrays as i64 - 1,
                )?,
                offset: within("a coordinate's offset", self.coordinate_offset[axis], 0..=most)?,
            })
        };
        let coordinates = (0..dimensions).map(coordinate).collect::<Result<Vec<_>, Failure>>()?;
        Ok(Format::new(
            &sizes.collect::<Result<Vec<_>, _>>()?,
            PRECISIONS.value(self.r#type)?,
            &coordinates,
        )?)
    }
}

/// `halocast_migration_options`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct MigrationOptions {
    pub discovery: c_int,
    pub algorithm: c_int,
    pub calls: c_int,
    pub buffers: c_int,
    pub ranks_per_node: c_int,
    pub stream: *mut c_void,
}

impl MigrationOptions {
    pub(crate) fn read(
        &self,
        ranks: u32,
    ) -> Result<(particles::MigrationOptions, Buffers), Failure> {
        let buffers = BUFFERS.value(self.buffers)?;
        if !buffers.on_gpu() && !self.stream.is_null() {
            return Err(Failure::Conflict("stream is for GPUs; set buffers to staged or device"));
        }
        let options = particles::MigrationOptions {
            discovery: DISCOVERIES.value(self.discovery)?,
            algorithm: ALGORITHMS.value(self.algorithm)?,
            calls: CALLS.value(self.calls)?,
            layout: layout(ranks, self.ranks_per_node)?,
        };
        Ok((options, buffers))
    }
}

/// Arrays that are not null, and apart from each other.
pub(crate) type Arrays = SmallVec<[NonNull<[u8]>; 8]>;

/// # Safety
/// `list` is null, or has a pointer for each array of `format`.
pub(crate) unsafe fn arrays(
    format: &Format,
    list: *const *mut c_void,
    capacity: i64,
) -> Result<Arrays, Failure> {
    let items = format.item_bytes();
    let capacity = within("capacity", capacity, 0..=i64::MAX / format.particle_bytes() as i64)?;
    let list = NonNull::slice_from_raw_parts(pointer("arrays", list, items.len())?, items.len());
    let array = |(start, item): (&*mut c_void, &usize)| {
        let start = pointer("an array", start.cast::<u8>(), capacity);
        start.map(|start| NonNull::slice_from_raw_parts(start, capacity * item))
    };
    // SAFETY: the caller vouches for it.
    let arrays =
        unsafe { list.as_ref() }.iter().zip(items).map(array).collect::<Result<Arrays, _>>()?;
    let mut sorted = arrays.clone();
    sorted.sort_unstable_by_key(|array| array.addr());
    match sorted.windows(2).all(|pair| pair[0].len() <= pair[1].addr().get() - pair[0].addr().get())
    {
        true => Ok(arrays),
        false => Err(Failure::Conflict(
            "two arrays overlap within their capacity; give structs as one array",
        )),
    }
}
