//! gslib, as its default build exports it: the prefix `gslib_`, 32-bit counts and 64-bit ids.

use std::ffi::{c_int, c_uint, c_void};

use halocast_native::mpi::Communicator;
use mpi::ffi;

/// Members of gslib's enums `gs_dom`, `gs_op` and `gs_method`.
const DOUBLE: c_int = 0;
const ADD: c_int = 0;
const PAIRWISE: c_int = 1;

#[repr(C)]
struct Ranks {
    rank: c_uint,
    size: c_uint,
    handle: ffi::MPI_Comm,
}

unsafe extern "C" {
    fn gslib_gs_setup(
        ids: *const i64,
        count: c_uint,
        ranks: *const Ranks,
        unique: c_int,
        method: c_int,
        verbose: c_int,
    ) -> *mut c_void;
    fn gslib_gs(
        values: *mut f64,
        domain: c_int,
        operation: c_int,
        transpose: c_uint,
        handle: *mut c_void,
        buffer: *mut c_void,
    );
    fn gslib_gs_free(handle: *mut c_void);
}

pub struct Gslib {
    handle: *mut c_void,
    entries: usize,
}

impl Gslib {
    /// `world` has the ranks of `MPI_COMM_WORLD`, in its order.
    pub fn new(world: &Communicator<'_>, ids: &[i64]) -> Self {
        // SAFETY: MPI is running, and gslib reads `ids.len()` ids.
        let handle = unsafe {
            let ranks =
                Ranks { rank: world.rank().0, size: world.size(), handle: ffi::RSMPI_COMM_WORLD };
            gslib_gs_setup(ids.as_ptr(), ids.len() as c_uint, &ranks, 0, PAIRWISE, 0)
        };
        Self { handle, entries: ids.len() }
    }

    pub fn add(&mut self, values: &mut [f64]) {
        assert_eq!(values.len(), self.entries);
        let (values, own_buffer) = (values.as_mut_ptr(), std::ptr::null_mut());
        // SAFETY: there is a value for each id.
        unsafe { gslib_gs(values, DOUBLE, ADD, 0, self.handle, own_buffer) }
    }
}

impl Drop for Gslib {
    fn drop(&mut self) {
        // SAFETY: the handle is ours.
        unsafe { gslib_gs_free(self.handle) }
    }
}
