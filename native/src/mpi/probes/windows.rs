//! One-sided calls into the next rank's window.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ptr::null_mut;

use ::mpi::ffi;
use halocast_traces::probes::{Access, Arithmetic, Epoch, Placing};

use super::answers::poison;
use super::buffers::{Buffer, MARGIN, Pool, Pools};
use super::{Case, Team, Verdict, byte};
use crate::Error;
use crate::cuda::Gpu;
use crate::mpi::call;
use crate::mpi::datatype::datatype_of;

/// Windows grow in these steps, since making one takes long.
const GROWTH: usize = 1 << 19;

pub(super) struct Window<'a> {
    handle: ffi::MPI_Win,
    start: *mut u8,
    bytes: usize,
    /// The memory that MPI was given, which must outlast a window that could not be freed.
    pool: ManuallyDrop<Option<Pool<'a>>>,
}

impl<'a> Window<'a> {
    fn new(case: Case, allocated: bool, bytes: usize, gpu: Option<&'a Gpu>) -> Result<Self, Error> {
        // A window over part of an array of doubles is aligned to no more than one.
        let (team, shift) =
            (case.team, usize::from(case.series.placing == Placing::Offset) * size_of::<f64>());
        let pool =
            ManuallyDrop::new((!allocated).then(|| Pool::new(shift + bytes, gpu)).transpose()?);
        let mut start = pool.as_ref().map_or(null_mut(), |pool| pool.start.wrapping_add(shift));
        // SAFETY: the pool has `bytes` bytes, or MPI sets `start` to as many.
        unsafe {
            let (size, info, mut handle) =
                (bytes as ffi::MPI_Aint, ffi::RSMPI_INFO_NULL, ffi::RSMPI_WIN_NULL);
            match allocated {
                true => call!(MPI_Win_allocate(
                    size,
                    1,
                    info,
                    team.handle,
                    (&raw mut start).cast(),
                    &mut handle
                )),
                false => {
                    call!(MPI_Win_create(start.cast(), size, 1, info, team.handle, &mut handle))
                }
            }?;
            call!(PMPI_Win_set_errhandler(handle, ffi::RSMPI_ERRORS_RETURN))?;
            Ok(Self { handle, start, bytes, pool })
        }
    }

    fn free(mut self) -> Result<(), Error> {
        // SAFETY: the handle is ours, and no epoch is open.
        unsafe { call!(MPI_Win_free(&mut self.handle))? };
        drop(ManuallyDrop::into_inner(self.pool));
        Ok(())
    }

    /// Calls `prepare` on this rank's part, `access` within an epoch, and `inspect` once all is done.
    ///
    /// # Safety
    /// The buffers of `access` outlast this call.
    unsafe fn epoch(
        &self,
        team: Team,
        epoch: Epoch,
        prepare: impl FnOnce() -> Result<(), Error>,
        access: impl FnOnce() -> Result<(), Error>,
        inspect: impl FnOnce() -> Verdict,
    ) -> Verdict {
        let window = self.handle;
        let [own, next, previous] =
            [team.rank, team.next(), team.previous()].map(|rank| rank as c_int);
        // SAFETY: the window is live, and each epoch that is opened is closed.
        unsafe {
            match epoch {
                Epoch::Fence => {
                    prepare()?;
                    call!(MPI_Win_fence(0, window))?;
                    access()?;
                    call!(MPI_Win_fence(0, window))?;
                    inspect()
                }
                Epoch::Peers => {
                    let [mut all, mut origin, mut target] = [ffi::RSMPI_GROUP_NULL; 3];
                    call!(MPI_Comm_group(team.handle, &mut all))?;
                    call!(MPI_Group_incl(all, 1, &previous, &mut origin))?;
                    call!(MPI_Group_incl(all, 1, &next, &mut target))?;
                    prepare()?;
                    call!(MPI_Win_post(origin, 0, window))?;
                    call!(MPI_Win_start(target, 0, window))?;
                    access()?;
                    call!(MPI_Win_complete(window))?;
                    call!(MPI_Win_wait(window))?;
                    for group in [&mut all, &mut origin, &mut target] {
                        call!(MPI_Group_free(group))?;
                    }
                    inspect()
                }
                Epoch::Lock => {
                    let lock = |rank| {
                        call!(MPI_Win_lock(ffi::MPI_LOCK_EXCLUSIVE as c_int, rank, 0, window))
                    };
                    let unlock = |rank| call!(MPI_Win_unlock(rank, window));
                    lock(own).and_then(|()| prepare()).and_then(|()| unlock(own))?;
                    team.barrier()?;
                    lock(next).and_then(|()| access()).and_then(|()| unlock(next))?;
                    team.barrier()?;
                    let verdict = lock(own).and_then(|()| inspect())?;
                    unlock(own).map(|()| verdict)
                }
                Epoch::LockAll => {
                    call!(MPI_Win_lock_all(0, window))?;
                    prepare()?;
                    call!(MPI_Win_sync(window))?;
                    team.barrier()?;
                    access()?;
                    call!(MPI_Win_flush(next, window))?;
                    team.barrier()?;
                    call!(MPI_Win_sync(window))?;
                    let verdict = inspect()?;
                    call!(MPI_Win_unlock_all(window)).map(|()| verdict)
                }
            }
        }
    }
}

impl Case {
    pub(super) fn window<'a>(
        self,
        pools: &mut Pools<'a>,
        kept: &mut Option<Window<'a>>,
        allocated: bool,
        epoch: Epoch,
        access: Access,
        goes_on: bool,
    ) -> Verdict {
        let Self { team, answers, bytes, series } = self;
        let (rank, next, previous) = (team.rank, team.next(), team.previous());
        let needed = bytes + MARGIN;
        kept.take_if(|window| window.bytes < needed).map(Window::free).transpose()?;
        let window = match (kept.take(), access) {
            (Some(window), _) => window,
            (None, Access::None) => Window::new(self, allocated, needed, pools.gpu)?,
            (None, _) => Window::new(self, allocated, needed.next_multiple_of(GROWTH), pools.gpu)?,
        };
        let block = |from, to| answers.block(from, to, bytes);
        let sum = |ranks| answers.reduced(Arithmetic::IntegerSum, ranks, 0, bytes);
        // What this rank sends, has in its window before and after, and fetches.
        let [sent, before, after, fetched] = match access {
            Access::None => [vec![], block(rank, rank), block(rank, rank), vec![]],
            Access::Put => [block(rank, next), poison(bytes), block(previous, rank), vec![]],
            Access::Get => {
                [vec![], block(rank, previous), block(rank, previous), block(next, rank)]
            }
            Access::Accumulate | Access::FetchAndOp => {
                let fetched =
                    if access == Access::FetchAndOp { sum(next..next + 1) } else { vec![] };
                [sum(next + 1..next + 2), sum(rank..rank + 1), sum(rank..rank + 2), fetched]
            }
        };
        let (count, target, handle, gpu) =
            (bytes as c_int, next as c_int, window.handle, pools.gpu);
        // SAFETY: every rank's window has the buffer and its margin, and is touched locally only where
        // the epoch allows. The other two buffers last until the epoch is over.
        let verdict =
            pools.exchange([&sent, &poison(fetched.len()), &fetched], |from, to| unsafe {
                let own = Buffer::at(window.start, bytes, series, gpu);
                let at = Buffer::displacement(series) as ffi::MPI_Aint;
                let (of, values, by) = (datatype_of::<i32>(), count / 4, ffi::RSMPI_SUM);
                let access = || match access {
                    Access::None => Ok(()),
                    Access::Put => {
                        call!(MPI_Put(from, count, byte(), target, at, count, byte(), handle))
                    }
                    Access::Get => {
                        call!(MPI_Get(to, count, byte(), target, at, count, byte(), handle))
                    }
                    Access::Accumulate => {
                        call!(MPI_Accumulate(from, values, of, target, at, values, of, by, handle))
                    }
                    Access::FetchAndOp => {
                        call!(MPI_Fetch_and_op(from, to, of, target, at, by, handle))
                    }
                };
                window.epoch(
                    team,
                    epoch,
                    || own.fill(&before),
                    access,
                    || own.compare("window", &after),
                )
            })?;
        match goes_on && access != Access::None {
            true => *kept = Some(window),
            false => window.free()?,
        }
        Ok(verdict)
    }

    /// Each rank reads what the next one on its node has stored.
    pub(super) fn shared_window(self) -> Verdict {
        let (Self { answers, bytes, series, .. }, node) = (self, self.team.on_this_node()?);
        let (mut own, mut theirs) = (null_mut::<u8>(), null_mut::<u8>());
        // SAFETY: each rank's part has the buffer and its margin, and is read only after the barrier.
        unsafe {
            let (size, info) = ((bytes + MARGIN) as ffi::MPI_Aint, ffi::RSMPI_INFO_NULL);
            let (mut window, next) = (ffi::RSMPI_WIN_NULL, node.next() as c_int);
            call!(MPI_Win_allocate_shared(
                size,
                1,
                info,
                node.handle,
                (&raw mut own).cast(),
                &mut window
            ))?;
            call!(PMPI_Win_set_errhandler(window, ffi::RSMPI_ERRORS_RETURN))?;
            call!(MPI_Win_shared_query(window, next, &mut 0, &mut 0, (&raw mut theirs).cast()))?;
            call!(MPI_Win_lock_all(0, window))?;
            Buffer::at(own, bytes, series, None).fill(&answers.block(node.rank, 0, bytes))?;
            call!(MPI_Win_sync(window))?;
            node.barrier()?;
            call!(MPI_Win_sync(window))?;
            let expected = answers.block(node.next(), 0, bytes);
            let verdict =
                Buffer::at(theirs, bytes, series, None).compare("neighbour's window", &expected)?;
            call!(MPI_Win_unlock_all(window))?;
            call!(MPI_Win_free(&mut window))?;
            node.free().map(|()| verdict)
        }
    }
}
