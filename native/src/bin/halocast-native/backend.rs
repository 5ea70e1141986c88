//! A gather-scatter and its fields, on the host or on a GPU.

use halocast_native::cuda::{DeviceArray, DeviceGatherScatter, Gpu};
use halocast_native::mpi::{Communicator, Reduction, Transfer};
use halocast_native::{Arrays, Error, GatherScatter, Mode, Movement, Options, Value};
use halocast_plan::choices::{Buffers, Choices};
use halocast_traces::handoff::Operation;

use crate::timing::Timed;
use crate::verification::Real;

pub enum Backend<'a> {
    Host(Box<GatherScatter<'a>>),
    Device(Box<DeviceGatherScatter<'a>>, &'a Gpu),
}

impl<'a> Backend<'a> {
    pub fn new(
        ranks: &'a Communicator<'a>,
        gpu: Option<&'a Gpu>,
        ids: &[i64],
        buffers: Buffers,
        options: Options,
    ) -> Result<Self, Error> {
        Ok(match gpu {
            None => Self::Host(GatherScatter::new(ranks, ids, options)?.into()),
            Some(gpu) => Self::Device(
                DeviceGatherScatter::new(ranks, gpu, ids, buffers, options)?.into(),
                gpu,
            ),
        })
    }

    pub fn prepare<T: Value>(&mut self, operation: Operation, fields: usize) -> Result<(), Error> {
        let movement = match operation {
            Operation::GatherScatter => Movement::GatherScatter,
            Operation::Gather => Movement::Gather,
            Operation::Scatter => Movement::Scatter,
        };
        match self {
            Self::Host(handle) => handle.prepare::<T>(movement, Mode::Plain, fields),
            Self::Device(handle, _) => handle.prepare::<T>(movement, Mode::Plain, fields),
        }
    }

    pub fn on_host(&self) -> &GatherScatter<'a> {
        match self {
            Self::Host(handle) => handle,
            Self::Device(handle, _) => handle.on_host(),
        }
    }

    pub fn choices(&self) -> Choices {
        match self {
            Self::Host(handle) => Choices {
                algorithm: handle.method().0,
                calls: handle.method().1,
                buffers: Buffers::Host,
            },
            Self::Device(handle, _) => handle.choices(),
        }
    }

    pub fn promises_identical_copies(&self) -> bool {
        match self {
            Self::Host(handle) => handle.promises_identical_copies(),
            Self::Device(handle, _) => handle.promises_identical_copies(),
        }
    }
}

/// One operation with its interleaved fields.
pub struct Fields<'b, 'a, T> {
    pub backend: &'b mut Backend<'a>,
    pub operation: Operation,
    pub count: usize,
    pub values: Vec<T>,
    /// The compact vector of a gather or a scatter.
    pub owned: Vec<T>,
    /// The same two on the GPU.
    on_gpu: Option<[DeviceArray<'a, T>; 2]>,
}

impl<'b, 'a, T: Real> Fields<'b, 'a, T> {
    pub fn new(
        backend: &'b mut Backend<'a>,
        operation: Operation,
        count: usize,
    ) -> Result<Self, Error> {
        let mut fields = Self {
            values: vec![T::nearest(1); backend.on_host().entries() * count],
            owned: Vec::new(),
            backend,
            operation,
            count,
            on_gpu: None,
        };
        fields.owned = vec![T::nearest(1); fields.owned_entries().len() * count];
        if let Backend::Device(_, gpu) = *fields.backend {
            let values = DeviceArray::from_host(gpu, &fields.values)?;
            fields.on_gpu = Some([values, DeviceArray::from_host(gpu, &fields.owned)?]);
        }
        Ok(fields)
    }

    /// The entry behind each point of the compact vector, if the operation has one.
    pub fn owned_entries(&self) -> &[u32] {
        match self.operation {
            Operation::GatherScatter => &[],
            _ => self.backend.on_host().owned_entries(),
        }
    }

    /// Runs once on the host's arrays, wherever the operation takes place.
    pub fn run_and_read(&mut self) -> Result<(), Error> {
        self.upload()?;
        self.run()?;
        if let Some([values, owned]) = &self.on_gpu {
            values.download(&mut self.values)?;
            owned.download(&mut self.owned)?;
        }
        Ok(())
    }

    fn upload(&mut self) -> Result<(), Error> {
        if let Some([values, owned]) = &mut self.on_gpu {
            values.upload(&self.values)?;
            owned.upload(&self.owned)?;
        }
        Ok(())
    }
}

impl<T: Real> Timed for Fields<'_, '_, T> {
    /// Repeated sums would overflow. A solver, too, has just written the field that it sums.
    fn prepare(&mut self) -> Result<(), Error> {
        match self.operation {
            Operation::Scatter => self.owned.fill(T::nearest(1)),
            _ => self.values.fill(T::nearest(1)),
        }
        self.upload()
    }

    fn run(&mut self) -> Result<(), Error> {
        // Both handles have the same methods, for their own kinds of array.
        macro_rules! run {
            ($handle:expr, $values:expr, $owned:expr) => {{
                let read = |array| Arrays::interleaved(array, self.count);
                let written = |array| Arrays::interleaved(array, self.count);
                match self.operation {
                    Operation::GatherScatter => {
                        $handle.apply(written(&mut $values), Reduction::Sum)
                    }
                    Operation::Gather => {
                        $handle.gather(read(&$values), written(&mut $owned), Reduction::Sum)
                    }
                    Operation::Scatter => {
                        $handle.scatter(read(&$owned), written(&mut $values), Mode::Plain)
                    }
                }
            }};
        }
        match (&mut *self.backend, &mut self.on_gpu) {
            (Backend::Host(handle), _) => run!(handle, self.values[..], self.owned[..]),
            (Backend::Device(handle, _), Some([values, owned])) => run!(handle, *values, *owned),
            (Backend::Device(..), None) => unreachable!("fields are made for their back end"),
        }
    }

    fn transfers(&self) -> &[Transfer] {
        match &*self.backend {
            Backend::Host(handle) => handle.transfers(),
            Backend::Device(handle, _) => handle.transfers(),
        }
    }
}
