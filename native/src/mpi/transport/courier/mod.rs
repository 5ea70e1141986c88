//! The calls that carry records, in parcels whose sizes change each time.
//!
//! A [`Transport`] is wired for fixed messages, by collective calls. Here nothing is collective until a
//! window is too small or a graph lacks a peer. The sender sees both before the discovery, whose alarm
//! then brings all ranks to [`Courier::rewire`].

mod collective;
mod windows;

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Range;

use halocast_plan::choices::{Buffers, Calls};
use halocast_plan::error::PlanError;
use halocast_plan::plan::Memory;
use halocast_plan::units::{Node, Rank};

use super::census::{MAX_RECORDS, Parcel, Standing};
use super::persistent::Persistent;
use super::send_recv::SendRecv;
use super::{HopMessages, Transport, Wiring};
use crate::Error;
use crate::mpi::{Communicator, WorkArray};
use collective::{Graph, RecordType};
use windows::{Exposed, Shared};

/// The memory that records travel in. By default, the host's.
pub(crate) trait Depot<'a> {
    fn memory(&self) -> Memory {
        Memory::Host
    }

    fn allocate(&self, bytes: usize) -> Result<WorkArray<'a>, Error> {
        self.adopt(WorkArray::on_heap(bytes)?)
    }

    /// Prepares an array on the host for use.
    fn adopt(&self, array: WorkArray<'a>) -> Result<WorkArray<'a>, Error> {
        Ok(array)
    }

    /// Queues `messages`, from the first array to the second, as [`Calls::Nccl`].
    ///
    /// # Safety
    /// The messages lie in the arrays, which only work on the same queue uses.
    unsafe fn queue(&self, _: &HopMessages, _: [&WorkArray<'a>; 2]) -> Result<(), Error> {
        Err(PlanError::NcclNeedsDevice(Buffers::Host).into())
    }
}

/// Bytes of an outbox or an inbox.
pub(crate) struct Region<'b> {
    start: *mut u8,
    bytes: usize,
    memory: Memory,
    borrow: PhantomData<&'b mut [u8]>,
}

impl<'b> Region<'b> {
    fn of(array: &'b mut WorkArray<'_>, place: Range<usize>) -> Self {
        assert!(place.end <= array.bytes, "records lie in their array");
        let start = array.start.wrapping_add(place.start);
        Self { start, bytes: place.len(), memory: array.memory, borrow: PhantomData }
    }

    pub(crate) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn on_host(self) -> &'b mut [u8] {
        assert!(self.memory == Memory::Host, "the host's passes get the host's memory");
        // SAFETY: the array is borrowed, no message is open, and no other rank reads these bytes now.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.bytes) }
    }
}

enum Link<'a> {
    /// Calls that keep nothing from one hop to the next.
    Plain,
    Alltoallv(RecordType),
    Neighbor(RecordType, Vec<Graph<'a>>),
    Rma(Exposed),
    SharedMemory(Shared<'a>),
}

/// In the order in which they are dropped.
struct Parts<'a> {
    link: Link<'a>,
    outbox: WorkArray<'a>,
    inbox: WorkArray<'a>,
}

/// An outbox, an inbox, and the calls between one rank's and the others'. Both only ever grow.
pub(crate) struct Courier<'a> {
    wiring: Wiring<'a>,
    depot: Box<dyn Depot<'a> + 'a>,
    record: usize,
    parts: ManuallyDrop<Parts<'a>>,
    /// The records that fit in the outbox.
    capacity: u32,
    /// Whether messages may be open, after a failure of MPI.
    open: bool,
}

/// What to allocate for `records`, so that a slowly growing number seldom needs more.
pub(crate) fn with_spare(records: usize) -> usize {
    (records + records / 2).max(1).min(records.max(MAX_RECORDS as usize))
}

impl<'a> Courier<'a> {
    /// For records of `record` bytes, and a route with these hops. Fails on all ranks or on none.
    pub(crate) fn new(
        communicator: &'a Communicator<'a>,
        (calls, node): (Calls, Node),
        depot: Box<dyn Depot<'a> + 'a>,
        record: usize,
        hops: &[Standing],
    ) -> Result<Self, Error> {
        let wiring = Wiring::without_hops(communicator, calls, node, 0);
        let link = match calls {
            _ if hops.is_empty() => Link::Plain,
            Calls::SendRecv | Calls::Persistent | Calls::Nccl => Link::Plain,
            Calls::Alltoallv => Link::Alltoallv(wiring.agree(RecordType::new(record))?),
            Calls::Neighbor => Link::Neighbor(wiring.agree(RecordType::new(record))?, Vec::new()),
            Calls::Rma => Link::Rma(Exposed::default()),
            Calls::SharedMemory => Link::SharedMemory(Shared::new(&wiring)?),
        };
        let [outbox, inbox] = [(); 2].map(|()| wiring.agree(depot.allocate(0)));
        let parts = ManuallyDrop::new(Parts { link, outbox: outbox?, inbox: inbox? });
        let mut courier = Self { wiring, depot, record, parts, capacity: 0, open: false };
        courier.expect(hops)?;
        courier.open_window(1)?;
        Ok(courier)
    }

    /// Forgets the peers of earlier hops, and prepares for these. Fails on all ranks or on none.
    pub(crate) fn expect(&mut self, hops: &[Standing]) -> Result<(), Error> {
        if let Link::Neighbor(_, graphs) = &mut self.parts.link {
            let graph = |peers: &Standing| Graph::new(&self.wiring, peers.clone());
            *graphs = hops.iter().map(graph).collect::<Result<_, _>>()?;
        }
        Ok(())
    }

    /// Whether the discovery of every hop must reach all ranks.
    pub(crate) fn needs_all_ranks(&self) -> bool {
        matches!(self.parts.link, Link::Rma(_) | Link::SharedMemory(_))
    }

    /// Whether receivers read the outbox as soon as the discovery is over.
    pub(crate) fn is_read_at_once(&self) -> bool {
        matches!(self.parts.link, Link::SharedMemory(_))
    }

    /// Makes room for `records` in the outbox. Returns false if that, or a new peer, needs all ranks.
    pub(crate) fn make_room(
        &mut self,
        hop: usize,
        sends: &[Parcel],
        records: u32,
    ) -> Result<bool, Error> {
        if self.open {
            return Err(Error::Unfinished);
        }
        if records > self.capacity && !self.needs_all_ranks() {
            let capacity = with_spare(records as usize);
            self.parts.outbox = self.depot.allocate(capacity * self.record)?;
            self.capacity = capacity as u32;
        }
        Ok(match &self.parts.link {
            Link::Neighbor(_, graphs) => graphs[hop].reaches(sends),
            _ => records <= self.capacity,
        })
    }

    /// Does with all ranks what [`Self::make_room`] could not. It may lose what the outbox holds.
    pub(crate) fn rewire(
        &mut self,
        hop: usize,
        parcels: [&[Parcel]; 2],
        records: u32,
    ) -> Result<(), Error> {
        if let Link::Neighbor(_, graphs) = &mut self.parts.link {
            graphs[hop] = graphs[hop].extended(&self.wiring, parcels)?;
        }
        self.open_window(with_spare(records as usize).max(self.capacity as usize))
    }

    fn open_window(&mut self, capacity: usize) -> Result<(), Error> {
        let Parts { link, outbox, .. } = &mut *self.parts;
        self.wiring.bytes = capacity * self.record;
        *outbox = match link {
            Link::Rma(exposed) => exposed.open(&self.wiring, &*self.depot)?,
            Link::SharedMemory(shared) => shared.open(&mut self.wiring, &*self.depot)?,
            _ => return Ok(()),
        };
        self.capacity = capacity as u32;
        Ok(())
    }

    /// The number of the record at which the outbox starts, in the next hop.
    pub(crate) fn first_record(&self) -> u32 {
        match &self.parts.link {
            Link::SharedMemory(shared) if shared.in_second_half => self.capacity,
            _ => 0,
        }
    }

    /// Records of the outbox, and of the inbox.
    pub(crate) fn boxes(
        &mut self,
        outgoing: Range<usize>,
        incoming: Range<usize>,
    ) -> [Region<'_>; 2] {
        let Parts { outbox, inbox, .. } = &mut *self.parts;
        let bytes = |records: Range<usize>| records.start * self.record..records.end * self.record;
        [Region::of(outbox, bytes(outgoing)), Region::of(inbox, bytes(incoming))]
    }

    /// Makes room for `records` in the inbox. It may lose what that holds.
    pub(crate) fn await_records(&mut self, records: usize) -> Result<(), Error> {
        if records * self.record > self.parts.inbox.bytes {
            self.parts.inbox = self.depot.allocate(with_spare(records) * self.record)?;
        }
        Ok(())
    }

    /// Moves the parcels of all ranks. Those received fill the start of the inbox, in their order.
    pub(crate) fn deliver(&mut self, hop: usize, parcels: [&[Parcel]; 2]) -> Result<(), Error> {
        let ([sends, receives], record) = (parcels, self.record);
        let mut end = 0;
        let arriving = |parcel: &Parcel| {
            let start = end;
            end += parcel.count as usize * record;
            (parcel.peer, start..end)
        };
        let mut messages = HopMessages {
            sends: sends.iter().map(|parcel| (parcel.peer, in_outbox(parcel, record))).collect(),
            receives: receives.iter().map(arriving).collect(),
        };
        let Parts { link, outbox, inbox } = &mut *self.parts;
        let fits = |(_, place): &(Rank, Range<usize>)| place.end <= outbox.bytes;
        assert!(
            end <= inbox.bytes && messages.sends.iter().all(fits),
            "parcels lie in their arrays"
        );
        if std::mem::replace(&mut self.open, true) {
            return Err(Error::Unfinished);
        }
        let (ranks, boxes) = (self.wiring.communicator, [&*outbox, &*inbox]);
        let sources = receives.iter().map(|parcel| in_outbox(parcel, record).start);
        // SAFETY: the messages lie in the boxes, which are out of reach until all have ended. What
        // the discovery says of a sender's outbox was checked there.
        unsafe {
            let run =
                |transport: &mut dyn Transport| transport.start(0).and_then(|()| transport.wait(0));
            match (link, self.wiring.calls) {
                (Link::Plain, Calls::Nccl) => self.depot.queue(&messages, boxes)?,
                (Link::Plain, Calls::Persistent) => {
                    run(&mut Persistent::between(ranks, &[messages], boxes)?)?
                }
                (Link::Plain, _) => run(&mut SendRecv::between(ranks, &[messages], boxes)?)?,
                (Link::Alltoallv(kind), _) => kind.among_all(ranks, parcels, boxes)?,
                (Link::Neighbor(kind, graphs), _) => kind.on_graph(&graphs[hop], parcels, boxes)?,
                (Link::Rma(exposed), _) => exposed.get(ranks, &messages, sources, inbox)?,
                (Link::SharedMemory(shared), _) => {
                    let near = shared.take_near(&mut messages, sources, inbox);
                    let mut far = SendRecv::between(ranks, &[messages], boxes)?;
                    far.start(0)?;
                    shared.copy(&near);
                    far.wait(0)?;
                }
            }
        }
        self.open = false;
        Ok(())
    }
}

fn in_outbox(parcel: &Parcel, record: usize) -> Range<usize> {
    parcel.first as usize * record..(parcel.first as usize + parcel.count as usize) * record
}

impl Drop for Courier<'_> {
    fn drop(&mut self) {
        // After a failure MPI may still use the memory. Freeing a window waits for all ranks, which
        // a rank that panics must not do.
        if !self.open && !std::thread::panicking() {
            // SAFETY: this is the last use.
            unsafe { ManuallyDrop::drop(&mut self.parts) };
        }
    }
}
