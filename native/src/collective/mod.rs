//! Collectives, halos and ping-pongs: the [schedules](Schedule) that the simulator costs, on MPI.
//!
//! ```no_run
//! use halocast_native::collective::{HostCollective, Kind, of_values};
//! use halocast_native::mpi::Session;
//! use halocast_native::topology::Topology;
//! use halocast_native::{Algorithm, Method};
//!
//! let session = Session::start()?;
//! let world = session.world()?;
//! let topology = Topology::discover(&world)?;
//! let mut method = Method::pairwise(topology.layout());
//! method.choices.algorithm = Algorithm::Hierarchical;
//! let mut sum = HostCollective::new(&world, of_values::<f64>(Kind::Allreduce, 3), method)?;
//! let mut totals = [0.0; 3];
//! sum.apply(&[1.0, 2.0, 3.0], &mut totals)?;
//! # Ok::<(), halocast_native::Error>(())
//! ```
//!
//! [`DeviceCollective`](crate::cuda::DeviceCollective) is the same for data on a GPU.

pub(crate) mod engine;
mod host;
pub(crate) mod program;

pub use halocast_plan::collective::{Among, Collective, Kind, Pairing, Schedule};
use halocast_plan::units::Bytes;
pub use host::HostCollective;

/// `kind` with `count` values of type `T` where MPI's call takes its count, from rank 0 and not in place.
pub fn of_values<T>(kind: Kind, count: u64) -> Collective {
    let item = Bytes(size_of::<T>() as u64);
    Collective { item, ..Collective::new(kind, Bytes(item.0.saturating_mul(count))) }
}
