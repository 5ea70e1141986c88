//! The Poisson example, on a communicator that it is handed as a C program would hand it.

#[allow(dead_code, reason = "its `main` starts MPI, which runs already")]
#[path = "../../examples/poisson.rs"]
mod poisson;

use halocast_native::Error;
use halocast_native::mpi::Communicator;
use mpi::ffi;

use crate::on_ranks;

fn converges_spectrally(_: &mut Communicator<'_>) {
    // SAFETY: both are constants, and MPI runs until this function has returned.
    let [null, world] = unsafe {
        [ffi::RSMPI_COMM_NULL, ffi::RSMPI_COMM_WORLD]
            .map(|handle| Communicator::duplicate_raw(handle))
    };
    assert_eq!(null.err(), Some(Error::NotIntracommunicator));
    let world = world.unwrap();
    for order in [3, 5, 8] {
        // Interpolating sin 2πy on an element of width h errs by about 2 (πh/2)^(p+1) / (p+1)!.
        let terms = (1..=order + 1).map(|k| std::f64::consts::PI / 6.0 / k as f64);
        let bound = 2.0 * terms.product::<f64>();
        let (_, error) = poisson::solve(&world, 3, order).unwrap();
        assert!(0.0 < error && error < bound, "order {order}: {error} against {bound}");
    }
}

#[test]
fn poisson_on_one_rank() {
    on_ranks(1, converges_spectrally);
}

#[test]
fn poisson_on_three_ranks() {
    on_ranks(3, converges_spectrally);
}

#[test]
fn a_communicator_needs_mpi_to_be_running() {
    // SAFETY: the handle is null.
    let result = unsafe { Communicator::duplicate_raw(ffi::RSMPI_COMM_NULL) };
    assert_eq!(result.err(), Some(Error::NotRunning));
}
