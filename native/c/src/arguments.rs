//! Checks of C's numbers and pointers.

use std::ffi::{c_int, c_void};
use std::ops::RangeInclusive;
use std::ptr::{NonNull, null_mut};

use halocast_native::mpi::NumberType;
use halocast_native::{Algorithm, Calls, Choice, Mode, Reduction};
use halocast_plan::choices::Buffers;
use halocast_plan::layout::{Layout, MAX_RANKS};

use crate::failure::Failure;

/// The values of one of the header's enums, in order.
pub(crate) struct Enum<T: 'static>(pub(crate) &'static str, pub(crate) &'static [T]);

pub(crate) const TYPES: Enum<NumberType> = {
    use NumberType::*;
    Enum("type", &[F64, F32, I32, I64])
};
pub(crate) const REDUCTIONS: Enum<Reduction> = {
    use Reduction::*;
    Enum("reduction", &[Sum, Product, Minimum, Maximum])
};
pub(crate) const MODES: Enum<Mode> =
    Enum("mode", &[Mode::Plain, Mode::Transposed, Mode::Symmetric]);
pub(crate) const ALGORITHMS: Enum<Algorithm> = {
    use Algorithm::*;
    Enum("algorithm", &[Pairwise, CrystalRouter, ByAxis, NodeAware, Allreduce])
};
pub(crate) const CALLS: Enum<Calls> = {
    use Calls::*;
    Enum("calls", &[SendRecv, Persistent, Neighbor, Alltoallv, Rma, SharedMemory, Nccl])
};
pub(crate) const BUFFERS: Enum<Buffers> =
    Enum("buffers", &[Buffers::Host, Buffers::Staged, Buffers::Device]);

impl<T: Copy + PartialEq> Enum<T> {
    #[inline]
    pub(crate) fn value(&self, number: c_int) -> Result<T, Failure> {
        Ok(self.1[within(self.0, number, 0..=self.1.len() as i64 - 1)?])
    }

    pub(crate) fn number(&self, value: T) -> c_int {
        let position = self.1.iter().position(|&other| other == value);
        position.expect("the header has every value") as c_int
    }
}

/// `range` holds no negative number.
#[inline]
pub(crate) fn within(
    name: &'static str,
    value: impl Into<i64>,
    range: RangeInclusive<i64>,
) -> Result<usize, Failure> {
    let (value, (least, most)) = (value.into(), range.into_inner());
    match least <= value && value <= most {
        true => Ok(value as usize),
        false => Err(Failure::Range { name, value, least, most }),
    }
}

/// A pointer that a slice of `length` values can have. For none, C may pass any.
#[inline]
pub(crate) fn pointer<T>(
    name: &'static str,
    start: *const T,
    length: usize,
) -> Result<NonNull<T>, Failure> {
    match NonNull::new(start.cast_mut()) {
        _ if length == 0 => Ok(NonNull::dangling()),
        Some(start) if start.is_aligned() => Ok(start),
        _ => Err(Failure::Pointer(name)),
    }
}

/// Nodes of consecutive ranks, unless `ranks_per_node` is 0.
pub(crate) fn layout(ranks: u32, ranks_per_node: c_int) -> Result<Option<Layout>, Failure> {
    let per_node = within("ranks_per_node", ranks_per_node, 0..=MAX_RANKS.into())? as u32;
    let layout = (per_node > 0).then(|| Layout::block(ranks, per_node)).transpose();
    Ok(layout.map_err(halocast_native::Error::from)?)
}

/// `halocast_options`.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs, reason = "the header has them")]
pub struct Options {
    pub choice: c_int,
    pub algorithm: c_int,
    pub calls: c_int,
    pub buffers: c_int,
    pub unique: c_int,
    pub check_every_call: c_int,
    pub ranks_per_node: c_int,
    pub grid: [c_int; 3],
    pub asynchronous: c_int,
    pub stream: *mut c_void,
}

impl Options {
    pub(crate) const DEFAULT: Self = Self {
        choice: 0,
        algorithm: 0,
        calls: 0,
        buffers: 0,
        unique: 0,
        check_every_call: 0,
        ranks_per_node: 0,
        grid: [0; 3],
        asynchronous: 0,
        stream: null_mut(),
    };

    pub(crate) fn read(&self, ranks: u32) -> Result<(halocast_native::Options, Buffers), Failure> {
        let named = Choice::Named(ALGORITHMS.value(self.algorithm)?, CALLS.value(self.calls)?);
        let choice = match within("choice", self.choice, 0..=2)? {
            0 => named,
            _ if named != Choice::default() => {
                let both =
                    "a trial chooses the algorithm and the calls; leave both at 0, or name them";
                return Err(Failure::Conflict(both));
            }
            trial => Choice::Trial { allow_differing_copies: trial == 2 },
        };
        let buffers = BUFFERS.value(self.buffers)?;
        if !buffers.on_gpu() && (self.asynchronous != 0 || !self.stream.is_null()) {
            let host = "stream and asynchronous are for GPUs; set buffers to staged or device";
            return Err(Failure::Conflict(host));
        }
        let side = |axis: usize| {
            within("a side of grid", self.grid[axis], 1..=MAX_RANKS.into()).map(|side| side as u32)
        };
        let layout = layout(ranks, self.ranks_per_node)?;
        let options = halocast_native::Options {
            choice,
            unique: self.unique != 0,
            check_every_call: self.check_every_call != 0,
            layout,
            grid: match self.grid {
                [0, 0, 0] => None,
                _ => Some([side(0)?, side(1)?, side(2)?]),
            },
        };
        Ok((options, buffers))
    }
}
