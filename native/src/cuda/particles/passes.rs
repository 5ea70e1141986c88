//! The launches, copies and waits of a migration on a GPU.

use halocast_plan::choices::ValueType;
use halocast_plan::units::Rank;
use smallvec::SmallVec;

use super::depot::OnHost;
use super::kernels::{
    ASTRAY, COUNTERS, Change, Kernels, LEAVERS, Leaver, Locate, Pack, Pair, Positions, Table,
    Unpack,
};
use crate::Error;
use crate::cuda::driver::call;
use crate::cuda::{CudaError, DeviceArray, Gpu, MAX_ARRAYS};
use crate::mpi::WorkArray;
use crate::mpi::courier::{Depot, Region, with_spare};
use crate::particles::{Fork, Format, Locator, MigrationError, Moved, Passes, Sorter, Tally};

/// The starts of a caller's arrays.
pub(super) type Addresses = SmallVec<[u64; 8]>;

/// Particles or records on the GPU, as the last launch of `locate` listed them.
struct Listed<'a> {
    format: Format,
    addresses: Addresses,
    list: DeviceArray<'a, Leaver>,
    count: usize,
}

pub(super) struct DevicePasses<'a> {
    gpu: &'a Gpu,
    kernels: Kernels<'a>,
    pub(super) tree: DeviceArray<'a, Fork>,
    /// The kernels' `Counters`, and then a count for each destination, which later gives way to its
    /// first record.
    counters: DeviceArray<'a, u32>,
    /// The same on the host, pinned.
    mirror: WorkArray<'a>,
    /// The caller's leavers, and the records held for a later hop.
    listed: [Listed<'a>; 2],
    /// With staged buffers: records on their way to or from the host, which makes the later hops.
    staging: Option<(DeviceArray<'a, u8>, Sorter)>,
}

/// Replaces `array` if it is shorter than `length`, without keeping what it holds.
fn ensure<T: bytemuck::Pod>(
    array: &mut DeviceArray<'_, T>,
    length: usize,
    unit: usize,
) -> Result<(), CudaError> {
    if array.len() < length * unit {
        *array = DeviceArray::zeroed(array.gpu, with_spare(length) * unit)?;
    }
    Ok(())
}

impl<'a> DevicePasses<'a> {
    pub(super) fn new(
        gpu: &'a Gpu,
        format: &Format,
        locator: &Locator,
        staged: bool,
    ) -> Result<Self, Error> {
        if format.item_bytes().len() > MAX_ARRAYS {
            return Err(CudaError::TooManyArrays(format.item_bytes().len()).into());
        }
        let listed = |format| {
            DeviceArray::zeroed(gpu, 0).map(|list| Listed {
                format,
                addresses: Addresses::new(),
                list,
                count: 0,
            })
        };
        let staging = || {
            DeviceArray::zeroed(gpu, 0)
                .map(|records| (records, Sorter::new(format, locator.ranks as u32)))
        };
        Ok(Self {
            gpu,
            kernels: Kernels::new(gpu, format)?,
            tree: DeviceArray::from_host(gpu, &locator.tree)?,
            counters: DeviceArray::zeroed(gpu, COUNTERS + locator.ranks)?,
            mirror: OnHost(gpu).allocate(size_of::<u32>() * (COUNTERS + locator.ranks))?,
            listed: [listed(format.clone())?, listed(format.of_records())?],
            staging: staged.then(staging).transpose()?,
        })
    }

    /// # Safety
    /// No copy to or from it is queued.
    unsafe fn mirror(&mut self) -> &mut [u32] {
        // SAFETY: the array is ours, aligned, and as long as the counters.
        unsafe { std::slice::from_raw_parts_mut(self.mirror.start().cast(), self.counters.len()) }
    }

    fn by_destination(&self) -> u64 {
        self.counters.address() + (COUNTERS * size_of::<u32>()) as u64
    }

    /// Lists and tallies the leavers among the caller's particles or, if they are `held`, all records.
    ///
    /// # Safety
    /// The arrays have `count` items each, until the migration has been started.
    pub(super) unsafe fn locate(
        &mut self,
        locator: &Locator,
        (count, addresses): (usize, Addresses),
        held: bool,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        let (which, stream, bytes) = (usize::from(held), self.gpu.stream, self.mirror.bytes());
        let positions = Positions::new(&self.listed[which].format, &addresses, &locator.faces);
        self.listed[which].addresses = addresses;
        self.gpu.bind()?;
        // Wrapping twice changes nothing, so a list that proves too short is simply made again.
        let mut listed = if held { count } else { 0 };
        loop {
            ensure(&mut self.listed[which].list, listed, 1)?;
            let list = &self.listed[which].list;
            let job = Locate {
                positions,
                tree: self.tree.address(),
                counters: self.counters.address(),
                by_destination: self.by_destination(),
                leavers: list.address(),
                count: count as u32,
                room: list.len() as u32,
                rank: locator.rank.0,
                lists_all: held.into(),
            };
            // SAFETY: the caller vouches for the particles, and all else is ours. The mirror is read
            // after the wait.
            let counters = unsafe {
                call!(cuMemsetD8Async(job.counters, 0, bytes, stream))?;
                self.kernels.launch(count, &job)?;
                call!(cuMemcpyDtoHAsync_v2(
                    self.mirror.start().cast(),
                    job.counters,
                    bytes,
                    stream
                ))?;
                self.gpu.synchronize()?;
                self.mirror()
            };
            if counters[ASTRAY] != 0 {
                let particle = !counters[ASTRAY] as usize;
                // SAFETY: the kernel read this particle.
                return Err(unsafe { self.describe_astray(locator, &positions, particle) }?.into());
            }
            listed = counters[LEAVERS] as usize;
            if listed <= job.room as usize {
                let counts = (0..).map(Rank).zip(counters[COUNTERS..].iter().copied());
                tally.clear();
                tally.extend(counts.filter(|&(_, count)| count > 0));
                self.listed[which].count = listed;
                return Ok(());
            }
        }
    }

    /// # Safety
    /// The positions have the particle.
    #[cold]
    unsafe fn describe_astray(
        &self,
        locator: &Locator,
        positions: &Positions,
        particle: usize,
    ) -> Result<MigrationError, CudaError> {
        let (precision, mut position) = (self.listed[0].format.precision(), Vec::new());
        for axis in &positions.axes[..locator.faces.len()] {
            let (mut bytes, size) = ([0u8; 8], precision.size().0 as usize);
            // SAFETY: the caller vouches for the coordinate.
            let place = unsafe {
                DeviceArray::from_raw(self.gpu, axis.first + particle as u64 * axis.stride, size)
            };
            place.download(&mut bytes[..size])?;
            position.push(match precision {
                ValueType::F64 => f64::from_ne_bytes(bytes),
                ValueType::F32 => bytemuck::cast::<_, [f32; 2]>(bytes)[0].into(),
            });
        }
        // The kernel has wrapped the axes before the one at fault.
        let axis = locator
            .faces
            .iter()
            .zip(&position)
            .position(|(faces, &at)| !faces.hold(at))
            .unwrap_or(0);
        Ok(MigrationError::astray(particle, axis, position[axis]))
    }

    /// Puts the arrivals in place, and waits.
    ///
    /// # Safety
    /// The arrays hold the particles that were last located, and have room for the new count.
    pub(super) unsafe fn unpack(
        &mut self,
        locator: &Locator,
        moved: Moved,
        inbox: Region<'_>,
        addresses: &[u64],
    ) -> Result<(), CudaError> {
        self.gpu.bind()?;
        let (Listed { format, list, .. }, mut records) =
            (&self.listed[0], inbox.start().addr() as u64);
        let counts =
            [moved.before(), moved.count, moved.left, moved.arrived].map(|count| count as u32);
        let change = Change { counters: self.counters.address(), leavers: list.address(), counts };
        // SAFETY: the caller vouches for the arrays, and the inbox is borrowed until the wait.
        unsafe {
            if let Some((staged, _)) = self.staging.as_mut().filter(|_| moved.arrived > 0) {
                ensure(staged, moved.arrived, format.particle_bytes())?;
                records = staged.address();
                call!(cuMemcpyHtoDAsync_v2(
                    records,
                    inbox.start().cast(),
                    inbox.bytes(),
                    self.gpu.stream
                ))?;
            }
            if moved.arrived < moved.left {
                let positions = Positions::new(format, addresses, &locator.faces);
                self.kernels.launch(moved.left, &Pair { positions, change })?;
            }
            let table = Table::new(format, addresses, records);
            self.kernels.launch(
                table.threads(moved.left.max(moved.arrived)),
                &Unpack { table, change, records },
            )?;
        }
        self.gpu.synchronize()
    }
}

impl Passes for DevicePasses<'_> {
    fn locate_held(
        &mut self,
        locator: &Locator,
        held: Region<'_>,
        tally: &mut Tally,
    ) -> Result<(), Error> {
        if let Some((_, host)) = &mut self.staging {
            return host.locate_held(locator, held, tally);
        }
        let count = held.bytes() / self.listed[1].format.particle_bytes();
        // SAFETY: the inbox stays as it is until the hop has been packed.
        unsafe {
            self.locate(locator, (count, [held.start().addr() as u64][..].into()), true, tally)
        }
    }

    fn pack(&mut self, hop: usize, firsts: &Tally, boxes: [Region<'_>; 2]) -> Result<(), Error> {
        if let Some((_, host)) = self.staging.as_mut().filter(|_| hop > 0) {
            return host.pack(hop, firsts, boxes);
        }
        let ([outbox, _], stream) = (boxes, self.gpu.stream);
        if firsts.is_empty() {
            return Ok(());
        }
        // SAFETY: the stream was last waited for after the counters were copied.
        let mirror = unsafe { &mut self.mirror()[COUNTERS..] };
        firsts.iter().for_each(|&(to, first)| mirror[to.index()] = first);
        let (from, bytes) = (mirror.as_ptr().cast(), size_of_val(mirror));
        let Listed { ref format, ref addresses, ref list, count } =
            self.listed[usize::from(hop > 0)];
        let mut records = outbox.start().addr() as u64;
        if let Some((staged, _)) = &mut self.staging {
            ensure(staged, count, format.particle_bytes())?;
            records = staged.address();
        }
        let table = Table::new(format, addresses, records);
        let job = Pack {
            table,
            leavers: list.address(),
            firsts: self.by_destination(),
            records,
            count: count as u64,
        };
        // SAFETY: the outbox has room for what is listed, and a journey waits before it uses that.
        unsafe {
            call!(cuMemcpyHtoDAsync_v2(job.firsts, from, bytes, stream))?;
            self.kernels.launch(table.threads(count), &job)?;
            if self.staging.is_some() {
                call!(cuMemcpyDtoHAsync_v2(
                    outbox.start().cast(),
                    records,
                    outbox.bytes(),
                    stream
                ))?;
            }
        }
        Ok(())
    }

    fn wait(&mut self, hop: usize) -> Result<(), Error> {
        match self.staging.is_some() && hop > 0 {
            true => Ok(()),
            false => Ok(self.gpu.synchronize()?),
        }
    }

    fn keep(&mut self, boxes: [Region<'_>; 2]) -> Result<(), Error> {
        if let Some((_, host)) = &mut self.staging {
            return host.keep(boxes);
        }
        let [from, to] = boxes.each_ref().map(|region| region.start().addr() as u64);
        // SAFETY: both have the bytes, and only the stream's later work uses them before its next wait.
        Ok(unsafe { call!(cuMemcpyDtoDAsync_v2(to, from, boxes[0].bytes(), self.gpu.stream)) }?)
    }
}
