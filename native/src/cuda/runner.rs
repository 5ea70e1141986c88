//! One kind of operation on a GPU, for one type and number of fields.
//!
//! It makes one launch, copy or wait for each local step of the plan that the simulator costs.

use std::rc::Rc;

use halocast_plan::choices::{Buffers, Choices};
use halocast_plan::plan::Memory;
use halocast_plan::relay::Sum;
use halocast_plan::work::{Local, Pass};
use smallvec::SmallVec;

use super::driver::call;
use super::error::agree;
use super::gpu::SideStream;
use super::kernels::{Call, HaloLaunch, Indices, Kernels};
use super::nccl::{Clique, Nccl};
use super::staging::Staging;
use super::strands::Passes;
use super::{CudaError, DeviceArray, Gpu};
use crate::executor::{Executor, Routing};
use crate::mpi::{Combination, WorkArray};
use crate::{Error, Pattern, Value};

/// A float that has this in every byte is NaN.
const POISON: u8 = 0xFF;

/// What a runner shares with others of its handle.
pub(super) struct Parts<'a> {
    pub(super) gpu: &'a Gpu,
    pub(super) pattern: Rc<Pattern>,
    pub(super) indices: Rc<Indices<'a>>,
    pub(super) kernels: Rc<Kernels<'a>>,
    pub(super) side: Rc<SideStream<'a>>,
    pub(super) routing: Routing<'a>,
    pub(super) fields: usize,
    /// The points of all ranks that an allreduce carries.
    pub(super) shared_points: usize,
}

pub(super) struct Runner<'a> {
    /// Before the executor, so that its work array is unpinned before it is freed.
    pub(super) device: DeviceWork<'a>,
    pub(super) executor: Executor<'a>,
    /// Whether an operation has succeeded on all ranks.
    pub(super) proven: bool,
}

pub(super) struct DeviceWork<'a> {
    pub(super) parts: Parts<'a>,
    staging: Option<Staging<'a>>,
    /// The address and the size of what the halo's kernels work on.
    work: (u64, usize),
    launches: Vec<(Vec<Pass>, HaloLaunch<'a>)>,
    /// The word of the host's work array at which the staged results start.
    results: usize,
    /// Whether the plan has nothing but the interior, and so no second stream.
    alone: bool,
}

impl<'a> Runner<'a> {
    /// Fails on all ranks or on none. `clique` is needed for NCCL's calls.
    pub(super) fn new(
        parts: Parts<'a>,
        Choices { calls, buffers, .. }: Choices,
        clique: Option<Rc<Clique<'a>>>,
    ) -> Result<Self, Error> {
        let (gpu, routing) = (parts.gpu, &parts.routing);
        let (communicator, mut work) = (routing.communicator, (0, 0));
        let word = parts.kernels.number.size().saturating_mul(parts.fields);
        let allocate = |bytes| {
            let array = agree(communicator, DeviceArray::<u8>::zeroed(gpu, bytes))?;
            agree(communicator, gpu.synchronize())?;
            work = (array.address(), bytes);
            // SAFETY: the memory is the array's, which the driver aligns for every type.
            Ok(unsafe { WorkArray::new(work.0 as *mut u8, bytes, Memory::Device, array) })
        };
        let mut executor = match buffers {
            Buffers::Device => {
                Executor::on_device(routing, calls, word, allocate, |wires, array| {
                    let clique = clique.ok_or(CudaError::NoNccl)?;
                    Ok(Box::new(Nccl::new(clique, wires, array)))
                })?
            }
            _ => Executor::on_host(routing, calls, buffers, word)?,
        };
        let mut device = DeviceWork {
            results: Pattern::results(routing),
            parts,
            staging: None,
            work,
            launches: Vec::new(),
            alone: communicator.size() == 1,
        };
        let prepared = device.prepare(&mut executor, buffers, word);
        let runner = Self { device, executor, proven: false };
        agree(communicator, prepared).map(|()| runner)
    }

    /// Gathers the halo and posts the first hop. Without fields it contributes NaN to floats.
    ///
    /// # Safety
    /// The call is of this runner's kernels and number of fields, and its fields have the pattern's
    /// lengths and are not freed before the GPU's stream has been waited for. Without `interior`, only
    /// its input is used.
    pub(super) unsafe fn start<T: Value>(
        &mut self,
        call: &Call,
        interior: bool,
    ) -> Result<(), Error> {
        let device = &mut self.device;
        let mut ready = device.parts.gpu.bind().and_then(|()| match call.has_fields {
            false => device.poison(),
            // Forking before the gather lets the interior run beside it.
            true if interior && !device.alone => device.parts.side.fork(),
            true => Ok(()),
        });
        let combination = Combination::of::<T>(call.reduction);
        let started = self.executor.start(combination, |local, work| {
            // SAFETY: the caller vouches for the call.
            let step = unsafe {
                match local {
                    // The one wait of a rank that is alone is the last.
                    Local::Synchronize if device.alone => Ok(()),
                    _ if !device.is_interior(local) => device.step::<T>(call, local, work),
                    _ if interior => device.launch_interior(call),
                    _ => Ok(()),
                }
            };
            Ok(std::mem::replace(&mut ready, Ok(())).and(step)?)
        });
        // No finish follows a failure, and fields are freed after a wait for the main stream alone.
        started.inspect_err(|_| drop(device.parts.side.join()))
    }

    /// Ends the exchange and queues the scatter, but leaves the plan's last wait to the caller.
    /// Without fields it writes no field.
    ///
    /// # Safety
    /// As for [`Self::start`].
    pub(super) unsafe fn finish<T: Value>(
        &mut self,
        call: &Call,
        interior: bool,
    ) -> Result<(), Error> {
        let device = &mut self.device;
        let mut queued = device.parts.gpu.bind();
        if interior && !device.alone {
            queued = queued.and_then(|()| device.parts.side.fork());
        }
        if interior {
            // SAFETY: the caller vouches for the call.
            queued = queued.and_then(|()| unsafe { device.launch_interior(call) });
        }
        let mut scattered = false;
        let finished = self.executor.finish(|local, work| {
            if scattered {
                return Ok(());
            }
            scattered = matches!(local, Local::Kernel(passes) if passes.contains(&Pass::Scatter));
            // SAFETY: the caller vouches for the call.
            Ok(unsafe { device.step::<T>(call, local, work) }?)
        });
        if !device.alone {
            queued = queued.and(device.parts.side.join());
        }
        finished.and(Ok(queued?))
    }
}

impl DeviceWork<'_> {
    fn prepare(
        &mut self,
        executor: &mut Executor<'_>,
        buffers: Buffers,
        word: usize,
    ) -> Result<(), Error> {
        let Parts { gpu, pattern, .. } = &self.parts;
        if buffers == Buffers::Staged {
            let bytes = word * pattern.sources.halo.len().max(pattern.targets.halo.len());
            // SAFETY: the executor's array stays in place, and a runner drops it after this.
            let staging = unsafe { Staging::new(gpu, bytes, executor.work()?)? };
            self.work = (staging.halo.address(), bytes);
            self.staging = Some(staging);
        }
        for local in executor.local_steps() {
            if let Local::Kernel(passes) = local
                && !self.is_interior(local)
            {
                let launch = HaloLaunch::upload(self.parts.gpu, &self.describe(passes))?;
                self.launches.push((passes.clone(), launch));
            }
        }
        Ok(())
    }

    fn is_interior(&self, local: &Local) -> bool {
        self.alone || matches!(local, Local::Background(_))
    }

    fn describe(&self, passes: &[Pass]) -> Passes {
        let Pattern { sources, targets, .. } = &*self.parts.pattern;
        let (program, shared) = (&*self.parts.routing.program, self.parts.shared_points);
        let mut all = Passes::default();
        for pass in passes {
            match *pass {
                Pass::Gather => all.gathered = 0..sources.halo.len(),
                Pass::Pack(hop) => all.sums.extend_from_slice(&program.hops[hop].pack),
                Pass::Combine(hop) => all.sums.extend_from_slice(&program.hops[hop].combine),
                Pass::Spread => {
                    let mut stretches = sources.stretches.clone();
                    stretches.sort_unstable_by_key(|stretch| stretch.among_all);
                    let mut done = 0;
                    let mut extend_to = |end: usize, source: Option<usize>| {
                        all.sums.push(Sum {
                            target: program.words + done,
                            words: end - done,
                            sources: SmallVec::from_iter(source),
                        });
                        done = end;
                    };
                    for stretch in stretches {
                        extend_to(stretch.among_all, None);
                        extend_to(stretch.among_all + stretch.points, Some(stretch.in_halo));
                    }
                    extend_to(shared, None);
                }
                Pass::Scatter if passes.contains(&Pass::Collect) => {
                    all.scattered.extend(targets.stretches.iter().map(|stretch| {
                        let start = program.words + shared + stretch.among_all;
                        (stretch.in_halo, start..start + stretch.points)
                    }));
                }
                Pass::Scatter => {
                    let start = self.staging.as_ref().map_or(self.results, |_| 0);
                    all.scattered.push((0, start..start + targets.halo.len()));
                }
                // The other kernel, the MPI library and the scatter make these.
                _ => {}
            }
        }
        all
    }

    fn poison(&self) -> Result<(), CudaError> {
        let ((address, bytes), stream) = (self.work, self.parts.gpu.stream);
        // SAFETY: the memory is ours, no message is open, and the plan waits before it sends.
        unsafe { call!(cuMemsetD8Async(address, POISON, bytes.max(1), stream)) }
    }

    /// # Safety
    /// As for [`Runner::start`].
    unsafe fn launch_interior(&self, call: &Call) -> Result<(), CudaError> {
        let stream = match self.alone {
            _ if !call.has_fields => return Ok(()),
            true => self.parts.gpu.stream,
            false => self.parts.side.stream,
        };
        // SAFETY: the caller vouches for the call, and the end of the operation joins the streams.
        unsafe { self.parts.indices.launch_interior(call, stream) }
    }

    /// # Safety
    /// As for [`Runner::start`].
    unsafe fn step<T: Value>(
        &mut self,
        call: &Call,
        local: &Local,
        work: &mut [u8],
    ) -> Result<(), CudaError> {
        let (parts, fields) = (&self.parts, self.parts.fields);
        let (pattern, word) = (&*parts.pattern, size_of::<T>() * fields);
        let vector = [parts.routing.program.words, parts.shared_points];
        let on_fields = |pass: &Pass| matches!(pass, Pass::Gather | Pass::Scatter);
        match (local, &self.staging) {
            (Local::Kernel(passes), _) if call.has_fields || !passes.iter().any(on_fields) => {
                let mut launches = self.launches.iter().filter(|(own, _)| own == passes);
                // SAFETY: the launch was made for this work array, and the caller vouches for the call.
                launches.try_for_each(|(_, launch)| unsafe {
                    parts.indices.launch_halo(call, launch, self.work.0)
                })?
            }
            // SAFETY: the plan's next step on the host follows a wait.
            (Local::Download, Some(staging)) => unsafe {
                staging.download(0, 0..pattern.sources.halo.len() * word)?
            },
            // SAFETY: the next operation waits for its download before it writes on the host.
            (Local::Upload, Some(staging)) => unsafe {
                let start = self.results * word;
                staging.upload(0, start..start + pattern.targets.halo.len() * word)?
            },
            (Local::Synchronize, ..) => parts.gpu.synchronize()?,
            (Local::Host(Pass::Spread), ..) => {
                pattern.spread::<T>(bytemuck::cast_slice_mut(work), vector, fields, call.reduction)
            }
            (Local::Host(Pass::Collect), ..) => {
                self.results = pattern.collect::<T>(bytemuck::cast_slice_mut(work), vector, fields)
            }
            _ => {}
        }
        Ok(())
    }
}
