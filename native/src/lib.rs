//! Plans on MPI.
//!
//! [`GatherScatter`] and [`Traffic`] set themselves up from what each rank knows, build that rank's
//! part of the [`Plan`](halocast_plan::plan::Plan) that the simulator costs, and execute its steps.
//!
//! ```no_run
//! use halocast_native::mpi::Session;
//! use halocast_native::{GatherScatter, Method};
//! use halocast_plan::layout::Layout;
//!
//! let session = Session::start()?;
//! let world = session.world()?;
//! let layout = Layout::block(world.size(), 4)?;
//! // A chain of linear elements, one on each rank.
//! let first = i64::from(world.rank().0) + 1;
//! let mut sum = GatherScatter::new(&world, &[first, first + 1], 1, Method::pairwise(&layout))?;
//! let mut field = [1.0, 1.0];
//! sum.apply(&mut field)?;
//! # Ok::<(), halocast_native::Error>(())
//! ```
//!
//! Every call that takes or holds a communicator is collective. A set-up that one rank refuses fails
//! on all. Only after [`Error::Mpi`] may other ranks be left waiting: call
//! [`Session::abort`](mpi::Session::abort) then.

#![deny(unsafe_code)]

mod error;
pub mod executor;
mod gather_scatter;
mod groups;
#[allow(unsafe_code, reason = "the one wrapper around the C library")]
pub mod mpi;
mod setup;
mod traffic;

pub use error::Error;
pub use executor::Method;
pub use gather_scatter::{GatherScatter, MAX_ENTRIES, Value};
pub use traffic::Traffic;
