//! The kernels of `kernels.cu`, and their arguments.

use bytemuck::{Pod, Zeroable};
use halocast_plan::choices::ValueType;

use crate::cuda::{BLOCK_THREADS, CudaError, Gpu, Kernel, MAX_ARRAYS, Module};
use crate::particles::{Faces, Format};

/// The CUDA C of a migration's kernels, for positions of this type and number of coordinates.
pub fn migration_source(precision: ValueType, dimensions: usize) -> String {
    let real = if precision == ValueType::F32 { "float" } else { "double" };
    format!(
        "typedef {real} Real;\n#define DIMENSIONS {dimensions}\n\
         #define BLOCK_THREADS {BLOCK_THREADS}\n#define MAX_ARRAYS {MAX_ARRAYS}\n#line 1\n{}",
        include_str!("kernels.cu")
    )
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Axis {
    pub(super) first: u64,
    pub(super) stride: u64,
    faces: Faces,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Positions {
    pub(super) axes: [Axis; 3],
    aligned: u64,
}

impl Positions {
    pub(super) fn new(format: &Format, addresses: &[u64], faces: &[Faces]) -> Self {
        let mut axes = [Axis::zeroed(); 3];
        for ((axis, coordinate), &faces) in axes.iter_mut().zip(format.coordinates()).zip(faces) {
            let first = addresses[coordinate.array] + coordinate.offset as u64;
            *axis = Axis { first, stride: format.item_bytes()[coordinate.array] as u64, faces };
        }
        let is_aligned =
            |axis: &Axis| (axis.first | axis.stride).is_multiple_of(format.precision().size().0);
        Self { axes, aligned: axes.iter().all(is_aligned).into() }
    }
}

/// What `Counters` has before the counts by destination, and where.
pub(super) const COUNTERS: usize = 4;
pub(super) const LEAVERS: usize = 0;
pub(super) const ASTRAY: usize = 3;

pub(super) type Leaver = [u32; 3];

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Table {
    grain: u32,
    grains_per_record: u32,
    arrays: [u64; MAX_ARRAYS],
    item_bytes: [u32; MAX_ARRAYS],
}

impl Table {
    /// For copies to or from the records at `records`.
    pub(super) fn new(format: &Format, addresses: &[u64], records: u64) -> Self {
        let (mut table, mut bits) = (Self::zeroed(), records);
        for (array, (&address, &item)) in addresses.iter().zip(format.item_bytes()).enumerate() {
            (table.arrays[array], table.item_bytes[array]) = (address, item as u32);
            bits |= address | item as u64;
        }
        table.grain =
            [8, 4].into_iter().find(|&grain| bits.is_multiple_of(grain)).unwrap_or(1) as u32;
        table.grains_per_record = format.particle_bytes() as u32 / table.grain;
        table
    }

    pub(super) fn threads(&self, records: usize) -> usize {
        records * self.grains_per_record as usize
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Locate {
    pub(super) positions: Positions,
    pub(super) tree: u64,
    pub(super) counters: u64,
    pub(super) by_destination: u64,
    pub(super) leavers: u64,
    pub(super) count: u32,
    pub(super) room: u32,
    pub(super) rank: u32,
    pub(super) lists_all: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pack {
    pub(super) table: Table,
    pub(super) leavers: u64,
    pub(super) firsts: u64,
    pub(super) records: u64,
    pub(super) count: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Change {
    pub(super) counters: u64,
    pub(super) leavers: u64,
    /// Before, after, left and arrived.
    pub(super) counts: [u32; 4],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pair {
    pub(super) positions: Positions,
    pub(super) change: Change,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Unpack {
    pub(super) table: Table,
    pub(super) change: Change,
    pub(super) records: u64,
}

/// The argument of one of the kernels.
pub(super) trait Job: Pod {
    /// Its place in [`NAMES`].
    const KERNEL: usize;
}

const NAMES: [&str; 4] = ["locate", "pack", "pair", "unpack"];

macro_rules! jobs {
    ($($job:ident $kernel:literal),*) => {$(impl Job for $job { const KERNEL: usize = $kernel; })*};
}
jobs!(Locate 0, Pack 1, Pair 2, Unpack 3);

pub(super) struct Kernels<'a> {
    functions: Vec<Kernel>,
    module: Module<'a>,
}

impl<'a> Kernels<'a> {
    pub(super) fn new(gpu: &'a Gpu, format: &Format) -> Result<Self, CudaError> {
        let module =
            Module::new(gpu, &migration_source(format.precision(), format.coordinates().len()))?;
        let functions = NAMES.into_iter().map(|name| module.kernel(name));
        Ok(Self { functions: functions.collect::<Result<_, _>>()?, module })
    }

    /// Queues the job, unless it has no threads.
    ///
    /// # Safety
    /// Its addresses have what its counts say, until the stream is waited for. The context is current.
    pub(super) unsafe fn launch<J: Job>(&self, threads: usize, job: &J) -> Result<(), CudaError> {
        match threads {
            0 => Ok(()),
            // SAFETY: the job is laid out like the kernel's parameter, and the caller vouches for the rest.
            _ => unsafe {
                self.module.launch(self.functions[J::KERNEL], threads.div_ceil(BLOCK_THREADS), job)
            },
        }
    }
}
