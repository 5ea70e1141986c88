//! Gather-scatter, gather and scatter, whole or in two halves.

use std::ffi::c_int;

use halocast_native::{Error, Movement, Operation};

use crate::arguments::{MODES, REDUCTIONS, TYPES, within};
use crate::backend::{Part, Request};
use crate::failure::Failure;
use crate::fields::{Fields, MAX_FIELDS, Places};
use crate::handle::{Handle, agree_on, with_handle};

/// `HALOCAST_ADD`, which is what a scatter's one term undergoes.
const ADD: c_int = 0;

/// The arguments that must be the same on all ranks, as they were given.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Kind {
    movement: Movement,
    types: [c_int; 2],
    counts: [i64; 2],
    reduction: c_int,
    mode: c_int,
}

impl Handle {
    /// # Safety
    /// The fields are as they say, and nothing else uses them until the operation ends.
    #[inline]
    unsafe fn begin(
        &mut self,
        part: Part,
        kind: Kind,
        from: &Fields,
        to: &Fields,
    ) -> Result<(), Failure> {
        let decode = || {
            let (reduction, mode) = (REDUCTIONS.value(kind.reduction)?, MODES.value(kind.mode)?);
            let (number, count) =
                (TYPES.value(from.r#type)?, within("count", from.count, 1..=MAX_FIELDS)?);
            match (from.r#type, from.count) == (to.r#type, to.count) {
                true => Ok((number, count, Operation { reduction, mode })),
                false => Err(Failure::Conflict("values and owned differ in their type or count")),
            }
        };
        let (mut decoded, known) = (decode(), self.agreed.contains(&kind));
        if self.check_every_call || !known {
            decoded = Ok(agree_on(&self.communicator, kind, decoded)?);
            self.agreed.extend((!known).then_some(kind));
        }
        let (number, count, operation) = decoded?;
        let (movement, size) = (kind.movement, number.size());
        let places = || {
            // SAFETY: the caller vouches for the fields.
            let (from, to) =
                unsafe { (Places::of(from, count, size)?, Places::of(to, count, size)?) };
            to.check_apart((movement != Movement::GatherScatter).then_some(&from), size)?;
            Ok((from, to))
        };
        let ((from, to), fault) = match places() {
            Ok(places) => (places, None),
            Err(fault) => ((Places::empty(count), Places::empty(count)), Some(fault)),
        };
        let request = Request { movement, number, operation, from, to };
        // The library ends a forgotten operation on this rank alone, and counts that as a fault.
        self.started = None;
        // SAFETY: the arrays are the caller's, and are apart.
        let outcome = unsafe { self.backend.run(&request, part) };
        if part == Part::Start && outcome.is_ok() {
            self.started = Some((request, fault));
            return Ok(());
        }
        conclude(outcome, fault)
    }
}

/// The library sees unfit arrays as empty ones, so their real fault replaces its complaint.
#[inline]
fn conclude(outcome: Result<(), Error>, fault: Option<Failure>) -> Result<(), Failure> {
    match (outcome, fault) {
        (Ok(()) | Err(Error::FieldLength { .. }), Some(fault)) => Err(fault),
        (outcome, _) => Ok(outcome?),
    }
}

/// Exports an operation and its start, which take the same arguments.
macro_rules! operation {
    ($whole:ident, $start:ident, $parameters:tt => $call:tt) => {
        operation!(@ $whole, Whole, $parameters => $call);
        operation!(@ $start, Start, $parameters => $call);
    };
    (@ $name:ident, $part:ident, ($($parameter:ident: $type:ty),*) => ($movement:ident, $from:ident, $to:ident, $reduction:ident, $mode:ident)) => {
        /// See the header.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(handle: *mut Handle, $($parameter: $type),*) -> c_int {
            let kind = Kind {
                movement: Movement::$movement,
                types: [$from.r#type, $to.r#type],
                counts: [$from.count, $to.count],
                reduction: $reduction,
                mode: $mode,
            };
            // SAFETY: the header asks the caller to vouch for the handle and the fields.
            unsafe { with_handle(handle, |handle| handle.begin(Part::$part, kind, &$from, &$to)) }
        }
    };
}

operation!(halocast_apply, halocast_start_apply,
    (values: Fields, reduction: c_int, mode: c_int) => (GatherScatter, values, values, reduction, mode));
operation!(halocast_gather, halocast_start_gather,
    (values: Fields, owned: Fields, reduction: c_int, mode: c_int) => (Gather, values, owned, reduction, mode));
operation!(halocast_scatter, halocast_start_scatter,
    (owned: Fields, values: Fields, mode: c_int) => (Scatter, owned, values, ADD, mode));

/// Ends the operation that was started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_finish(handle: *mut Handle) -> c_int {
    // SAFETY: the header asks the caller to vouch for the handle, and to keep the arrays in place.
    unsafe {
        with_handle(handle, |handle| {
            let (request, fault) = handle.started.take().ok_or(Error::NotStarted)?;
            conclude(handle.backend.run(&request, Part::Finish), fault)
        })
    }
}
