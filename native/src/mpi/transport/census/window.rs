//! IPPL's default: a put of one word to each receiver, between two fences.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::rc::Rc;

use ::mpi::ffi;
use halocast_plan::choices::Calls;
use halocast_plan::layout::Layout;
use halocast_plan::units::Rank;

use super::{Answer, Census, Offer, word_for_each_rank};
use crate::Error;
use crate::mpi::datatype::datatype_of;
use crate::mpi::transport::window::Window;
use crate::mpi::{Communicator, Wiring, WorkArray, call};

pub(super) struct Fences<'a> {
    communicator: &'a Communicator<'a>,
    /// A word from each rank, which is zero between rounds, and then a word for each.
    parts: ManuallyDrop<(Rc<Window>, WorkArray<'a>)>,
    /// Where this rank's word lies in each rank's window.
    displacements: Vec<u64>,
    /// Whether an epoch has failed.
    open: bool,
}

impl<'a> Fences<'a> {
    pub(super) fn new(communicator: &'a Communicator<'a>, layout: &Layout) -> Result<Self, Error> {
        let (rank, ranks) = (communicator.rank(), communicator.size() as usize);
        let wiring = Wiring::without_hops(communicator, Calls::Rma, layout.node(rank), 16 * ranks);
        let (window, array) = Window::allocate(&wiring, None, 0)?;
        let mut displacements = communicator.gather_from_all(window.displacement(array.start))?;
        displacements.iter_mut().for_each(|first| *first += 8 * u64::from(rank.0));
        Ok(Self {
            communicator,
            parts: ManuallyDrop::new((window, array)),
            displacements,
            open: false,
        })
    }
}

impl Census for Fences<'_> {
    fn take(&mut self, offer: Offer<'_>, answer: &mut Answer) -> Result<(), Error> {
        if std::mem::replace(&mut self.open, true) {
            return Err(Error::Unfinished);
        }
        let (window, ranks) = (self.parts.0.handle, self.communicator.size() as usize);
        let (words, kind) = (self.parts.1.start.cast::<u64>(), datatype_of::<u64>());
        // SAFETY: the array has two words for each rank. Others put only into its first half, and
        // only between the fences.
        unsafe {
            let outgoing = std::slice::from_raw_parts_mut(words.add(ranks), ranks);
            word_for_each_rank(offer, outgoing);
            call!(MPI_Win_fence(ffi::MPI_MODE_NOPRECEDE as c_int, window))?;
            for (to, word) in outgoing.iter().enumerate().filter(|(_, word)| **word != 0) {
                let (word, place) = (std::ptr::from_ref(word).cast(), self.displacements[to] as _);
                call!(MPI_Put(word, 1, kind, to as c_int, place, 1, kind, window))?;
            }
            call!(MPI_Win_fence(ffi::MPI_MODE_NOSUCCEED as c_int, window))?;
            for (from, word) in (0..).zip(std::slice::from_raw_parts_mut(words, ranks)) {
                answer.hear(Rank(from), std::mem::take(word));
            }
        }
        self.open = false;
        Ok(())
    }
}

impl Drop for Fences<'_> {
    fn drop(&mut self) {
        // Freeing a window waits for all ranks, which a rank that has failed must not do.
        if !self.open && !std::thread::panicking() {
            // SAFETY: this is the last use.
            unsafe { ManuallyDrop::drop(&mut self.parts) };
        }
    }
}
