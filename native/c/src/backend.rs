//! Hands a checked operation to the gather-scatter of the host or of a GPU.

use halocast_native::cuda::{DeviceArray, DeviceGatherScatter, Gpu};
use halocast_native::mpi::NumberType;
use halocast_native::{Error, GatherScatter, Movement, Operation, Value};
use smallvec::SmallVec;

use crate::fields::Places;

pub(crate) enum Backend {
    Host(Box<GatherScatter<'static>>),
    Device(Box<DeviceGatherScatter<'static>>, &'static Gpu),
}

/// How much of an operation a call makes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Whole,
    Start,
    Finish,
}

/// An operation with its arrays. In a gather-scatter, `from` and `to` are the same.
pub(crate) struct Request {
    pub(crate) movement: Movement,
    pub(crate) number: NumberType,
    pub(crate) operation: Operation,
    pub(crate) from: Places,
    pub(crate) to: Places,
}

impl Backend {
    pub(crate) fn on_host(&self) -> &GatherScatter<'static> {
        match self {
            Self::Host(host) => host,
            Self::Device(device, _) => device.on_host(),
        }
    }

    /// # Safety
    /// The request's arrays are in this back end's memory, and nothing else uses them during the call.
    /// Those of `to` are apart from each other and, except in a gather-scatter, from those of `from`.
    #[inline]
    pub(crate) unsafe fn run(&mut self, request: &Request, part: Part) -> Result<(), Error> {
        let typed = match request.number {
            NumberType::F64 => Self::typed::<f64>,
            NumberType::F32 => Self::typed::<f32>,
            NumberType::I32 => Self::typed::<i32>,
            NumberType::I64 => Self::typed::<i64>,
            NumberType::U8 | NumberType::U64 => unreachable!("the header has no such type"),
        };
        // SAFETY: the caller vouches for the arrays.
        unsafe { typed(self, request, part) }
    }

    /// # Safety
    /// As for [`Self::run`].
    unsafe fn typed<T: Value>(&mut self, request: &Request, part: Part) -> Result<(), Error> {
        use Movement::{Gather, GatherScatter, Scatter};
        let Request { movement, operation, ref from, ref to, .. } = *request;
        match self {
            Self::Host(host) => {
                // SAFETY: the caller vouches for the arrays. A gather-scatter makes only one of the two.
                let (from, to) = unsafe {
                    let read =
                        |(start, length): (*mut T, _)| std::slice::from_raw_parts(start, length);
                    let write = |(start, length): (*mut T, _)| {
                        std::slice::from_raw_parts_mut(start, length)
                    };
                    (
                        move || from.arrange(from.each().map(read)),
                        move || to.arrange(to.each().map(write)),
                    )
                };
                match (part, movement) {
                    (Part::Whole, GatherScatter) => host.apply(to(), operation)?,
                    (Part::Whole, Gather) => host.gather(from(), to(), operation)?,
                    (Part::Whole, Scatter) => host.scatter(from(), to(), operation.mode)?,
                    (Part::Start, GatherScatter) => host.start(from(), operation)?.detach(),
                    (Part::Start, Gather) => host.start_gather(from(), operation)?.detach(),
                    (Part::Start, Scatter) => host.start_scatter(from(), operation.mode)?.detach(),
                    (Part::Finish, GatherScatter) => host.finish(to())?,
                    (Part::Finish, Gather | Scatter) => host.finish_into(from(), to())?,
                }
                Ok(())
            }
            Self::Device(device, gpu) => {
                let arrays = |places: &Places| -> SmallVec<[DeviceArray<'_, T>; 4]> {
                    // SAFETY: the caller vouches for the arrays.
                    let array = |(start, length): (*mut T, _)| unsafe {
                        DeviceArray::from_raw(gpu, start.addr() as u64, length)
                    };
                    places.each().map(array).collect()
                };
                let (read, mut written) = (arrays(from), arrays(to));
                let (from, to) = (from.arrange(read.iter()), to.arrange(written.iter_mut()));
                match (part, movement) {
                    (Part::Whole, GatherScatter) => device.apply(to, operation),
                    (Part::Whole, Gather) => device.gather(from, to, operation),
                    (Part::Whole, Scatter) => device.scatter(from, to, operation.mode),
                    (Part::Start, _) => device.start(movement, from, operation),
                    (Part::Finish, GatherScatter) => device.finish(to),
                    (Part::Finish, Gather | Scatter) => device.finish_into(from, to),
                }
            }
        }
    }
}
