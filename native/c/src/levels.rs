//! A communicator for each level of the hardware.

use std::ffi::c_int;

use halocast_native::topology::{Level, Topology};
use mpi::ffi::{self, RSMPI_Fint};

use crate::arguments::{Enum, pointer};
use crate::failure::status_of;
use crate::handle::agree_on;
use crate::setup::duplicate;

const LEVELS: Enum<Level> = {
    use Level::*;
    Enum("level", &[Cache, Numa, Socket, Node, Switch, Group])
};

/// Makes a communicator of the ranks that share this one's part of the hardware.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn halocast_split_by_level_f(
    communicator: RSMPI_Fint,
    level: c_int,
    part: *mut RSMPI_Fint,
) -> c_int {
    // SAFETY: the header asks the caller to vouch for the place. The duplicate ends with this call,
    // and the new communicator is the caller's to free.
    status_of(|| unsafe {
        let ranks = duplicate(communicator)?;
        let checked = || Ok((LEVELS.value(level)?, pointer("part", part, 1)?));
        let (level, part) = agree_on(&ranks, level, checked())?;
        let shared = Topology::discover(&ranks)?.communicator(level)?;
        let handle = shared.hand_over(ffi::RSMPI_Comm_f2c(communicator))?;
        part.write(ffi::RSMPI_Comm_c2f(handle));
        Ok(())
    })
}
