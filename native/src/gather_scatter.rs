//! Every copy of a point receives the sum of all its copies.

use std::ops::Add;

use halocast_plan::choices::Algorithm;
use halocast_plan::sharing::PointTotals;
use halocast_plan::units::Bytes;
use halocast_plan::work::{Local, Pass};
use halocast_plan::workload::Outline;

use crate::Error;
use crate::executor::{Executor, Method, Routing};
use crate::mpi::{Combination, Communicator, Number, Reduction, Transfer};
use crate::setup::Topology;

/// The most ids on one rank. Indices into a field have 32 bits, which halves their memory traffic.
pub const MAX_ENTRIES: u64 = u32::MAX as u64 - 1;

/// A type of a field's values.
pub trait Value: Number + Add<Output = Self> {
    /// What a rank contributes when it has no valid field.
    const INVALID: Self;
}

impl Value for f32 {
    const INVALID: Self = Self::NAN;
}

impl Value for f64 {
    const INVALID: Self = Self::NAN;
}

/// A gather-scatter, set up once and applied many times.
pub struct GatherScatter<'a, T> {
    topology: Topology,
    executor: Executor<'a>,
    entries: usize,
    fields: usize,
    identical_copies: bool,
    value: std::marker::PhantomData<T>,
}

impl<'a, T: Value> GatherScatter<'a, T> {
    /// Sets up from the id of each of this rank's entries, of which there may be none.
    ///
    /// Entries with the same positive id, on any ranks, are copies of one point. Id 0 leaves an entry
    /// alone. Each entry has `fields` adjacent values.
    pub fn new(
        communicator: &'a Communicator<'a>,
        ids: &[i64],
        fields: u32,
        method: Method<'_>,
    ) -> Result<Self, Error> {
        let mut topology = Topology::discover(communicator, ids)?;
        let outline = Outline::GatherScatter {
            shared: Bytes(topology.totals.shared_points),
            grid: method.grid,
        };
        let (bundles, fields) = (std::mem::take(&mut topology.bundles), fields as usize);
        let routing = Routing::new(communicator, method, outline, bundles)?;
        let (calls, buffers) = (method.choices.calls, method.choices.buffers);
        let executor = Executor::on_host(&routing, calls, buffers, size_of::<T>() * fields)?;
        if buffers.on_gpu() {
            return Err(Error::Buffers(buffers));
        }
        if fields == 0 {
            return Err(Error::NoFields);
        }
        let identical_copies = match method.choices.algorithm {
            Algorithm::Pairwise | Algorithm::ByAxis | Algorithm::NodeAware => true,
            Algorithm::CrystalRouter => communicator.size().is_power_of_two(),
            Algorithm::Allreduce => false,
        };
        Ok(Self {
            topology,
            executor,
            entries: ids.len(),
            fields,
            identical_copies,
            value: std::marker::PhantomData,
        })
    }

    /// Replaces each value by the sum over its point's copies.
    ///
    /// A rank whose array has the wrong length gets an error. So that no other waits for ever, it still
    /// takes part, and the points that it shares become NaN.
    pub fn apply(&mut self, values: &mut [T]) -> Result<(), Error> {
        let Topology {
            interior,
            halo,
            stretches,
            totals,
            ..
        } = &self.topology;
        let (fields, program) = (self.fields, self.executor.program());
        let (given, expected) = (values.len(), self.entries * fields);
        // A route leaves the sums in the halo's order. An allreduce puts them back in the halo itself.
        let sums = program
            .delivered
            .first()
            .map_or(0, |(_, place)| place.start * fields);
        let (vector, vector_length) = (
            program.words * fields,
            totals.shared_points as usize * fields,
        );
        let stretches = || {
            stretches.iter().map(move |stretch| {
                let [in_halo, among_all, length] =
                    [stretch.in_halo, stretch.among_all, stretch.points]
                        .map(|words| words * fields);
                (in_halo, vector + among_all, length)
            })
        };
        let on_data = |pass, values: &mut [T], work: &mut [T]| match pass {
            Pass::Gather if given != expected => work.fill(T::INVALID),
            Pass::Interior | Pass::Scatter if given != expected => {}
            Pass::Interior => interior.sum_in_place(values, fields),
            Pass::Gather => halo.gather(values, fields, work),
            Pass::Scatter => halo.scatter(values, fields, &work[sums..]),
            Pass::Spread => {
                work[vector..][..vector_length].fill(T::zeroed());
                for (in_halo, in_vector, length) in stretches() {
                    work.copy_within(in_halo..in_halo + length, in_vector);
                }
            }
            Pass::Collect => {
                for (in_halo, in_vector, length) in stretches() {
                    let in_sum = in_vector + vector_length;
                    work.copy_within(in_sum..in_sum + length, in_halo);
                }
            }
            // The executor and the MPI library make these.
            Pass::Pack(_) | Pass::Combine(_) | Pass::Reduce(_) => {}
        };
        let sum = Combination::of::<T>(Reduction::Sum);
        self.executor.run(sum, |local, work| {
            if let Local::Host(pass) = *local {
                on_data(pass, values, bytemuck::cast_slice_mut(work));
            }
            Ok(())
        })?;
        match given == expected {
            true => Ok(()),
            false => Err(Error::FieldLength { given, expected }),
        }
    }

    /// The points of all ranks, as the set-up counted them.
    pub fn totals(&self) -> PointTotals {
        self.topology.totals
    }

    /// Whether all copies of a point are sure to end with the same bits. If not, they agree to rounding.
    pub fn promises_identical_copies(&self) -> bool {
        self.identical_copies
    }

    /// The memory that this rank's messages will take.
    pub fn buffer_space(&self) -> Bytes {
        self.executor.buffer_space()
    }

    /// What this rank handed to MPI in the last operation, in order.
    pub fn transfers(&self) -> &[Transfer] {
        self.executor.transfers()
    }
}
