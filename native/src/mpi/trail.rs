//! Where each thread is among its MPI calls, for a watchdog on another thread to read.
//!
//! Until [`follow`] is called, a call costs two tests of one flag. After that it costs a few plain
//! stores to its own thread's cache line.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use halocast_plan::units::Rank;

static FOLLOWED: AtomicBool = AtomicBool::new(false);
static TRAILS: Mutex<Vec<Arc<Trail>>> = Mutex::new(Vec::new());
static ITINERARIES: Mutex<BTreeMap<u32, Vec<Vec<Rank>>>> = Mutex::new(BTreeMap::new());
static LISTENER: OnceLock<fn(&'static str)> = OnceLock::new();

thread_local! {
    static OWN: Arc<Trail> = {
        let trail = Arc::<Trail>::default();
        let mut all = locked(&TRAILS);
        all.retain(|other| Arc::strong_count(other) > 1);
        all.push(trail.clone());
        trail
    };
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One MPI function.
pub(crate) struct Call {
    name: &'static str,
    /// Whether it is made in a loop until something happens, so that its return is no progress.
    polls: bool,
}

impl Call {
    pub(crate) const fn named(name: &'static str) -> Self {
        let polls = matches!(
            name.as_bytes(),
            [b'M', b'P', b'I', b'_', b'T', b'e', b's', b't', ..]
                | b"PMPI_Test"
                | b"MPI_Iprobe"
                | b"MPI_Improbe"
                | b"MPI_Win_sync"
                | b"MPI_Win_test"
        );
        Self { name, polls }
    }

    #[inline(always)]
    pub(crate) fn enter(&'static self) {
        on_own(|trail| {
            let this = (&raw const *self).cast_mut();
            if let Some(listener) = LISTENER.get()
                && trail.call.load(Relaxed) != this
            {
                listener(self.name);
            }
            trail.call.store(this, Relaxed);
            trail.inside.store(true, Relaxed);
        });
    }

    #[inline(always)]
    pub(crate) fn leave(&'static self) {
        on_own(|trail| {
            trail.inside.store(false, Relaxed);
            count(if self.polls { &trail.polls } else { &trail.moves });
        });
    }
}

/// Only its own thread writes to it.
#[derive(Default)]
#[repr(align(128))]
struct Trail {
    /// Null, or a `&'static Call`.
    call: AtomicPtr<Call>,
    inside: AtomicBool,
    moves: AtomicU64,
    polls: AtomicU64,
    /// The key of the itinerary of the open hop, or 0.
    itinerary: AtomicU32,
    hop: AtomicU32,
    /// Hops whose messages have all been started.
    posted: AtomicU64,
}

#[inline(always)]
fn on_own(note: impl FnOnce(&Trail)) {
    #[inline(never)]
    fn followed(note: impl FnOnce(&Trail)) {
        // A call from a thread's last destructors leaves no trace.
        OWN.try_with(|trail| note(trail)).ok();
    }
    if FOLLOWED.load(Relaxed) {
        followed(note);
    }
}

/// One writer needs no locked instruction.
fn count(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

/// Makes every later call leave its trace.
pub fn follow() {
    FOLLOWED.store(true, Relaxed);
}

/// Has `listener` told of each call before it is made, unless it repeats the last. The first one stays.
pub fn listen(listener: fn(&'static str)) {
    LISTENER.get_or_init(|| listener);
}

/// Counts this thread's hops from zero again, so that those of different ranks can be compared.
pub fn restart_hops() {
    on_own(|trail| trail.posted.store(0, Relaxed));
}

/// The peers of each hop of one channel.
pub(crate) struct Itinerary(u32);

impl Itinerary {
    pub(crate) fn new(peers: impl FnOnce() -> Vec<Vec<Rank>>) -> Self {
        if !FOLLOWED.load(Relaxed) {
            return Self(0);
        }
        let mut all = locked(&ITINERARIES);
        let key = all.last_key_value().map_or(1, |(last, _)| last + 1);
        all.insert(key, peers());
        Self(key)
    }

    #[inline]
    pub(crate) fn starting(&self, hop: usize) {
        on_own(|trail| {
            trail.hop.store(hop as u32, Relaxed);
            trail.itinerary.store(self.0, Relaxed);
        });
    }

    #[inline]
    pub(crate) fn started(&self) {
        on_own(|trail| count(&trail.posted));
    }

    #[inline]
    pub(crate) fn ended(&self) {
        on_own(|trail| {
            trail.itinerary.store(0, Relaxed);
            count(&trail.moves);
        });
    }
}

impl Drop for Itinerary {
    fn drop(&mut self) {
        if self.0 != 0 {
            locked(&ITINERARIES).remove(&self.0);
        }
    }
}

/// A process at one moment.
#[derive(Clone, Debug, Default)]
pub struct Position {
    /// Changes whenever a call other than a poll returns.
    pub moves: u64,
    /// Changes whenever a poll returns.
    pub polls: u64,
    /// The call that a thread is in, or else the last one made.
    pub call: Option<&'static str>,
    /// Whether that call has yet to return.
    pub inside: bool,
    /// The hop whose messages are open, and the ranks at their other ends.
    pub hop: Option<(u32, Vec<Rank>)>,
    /// The hops whose messages have all been started.
    pub posted: u64,
}

/// Where this process is. The fields agree with each other only while it stands still.
pub fn position() -> Position {
    let trails = locked(&TRAILS);
    let Some(trail) = trails.iter().max_by_key(|trail| trail.inside.load(Relaxed)) else {
        return Position::default();
    };
    // SAFETY: the pointer is null, or was made from a `&'static Call`.
    let call = unsafe { trail.call.load(Relaxed).as_ref() };
    let (itinerary, hop) = (trail.itinerary.load(Relaxed), trail.hop.load(Relaxed));
    let itineraries = locked(&ITINERARIES);
    let peers = itineraries.get(&itinerary).and_then(|hops| hops.get(hop as usize));
    Position {
        moves: trails.iter().map(|trail| trail.moves.load(Relaxed)).sum(),
        polls: trails.iter().map(|trail| trail.polls.load(Relaxed)).sum(),
        call: call.map(|call| call.name),
        inside: trail.inside.load(Relaxed),
        hop: peers.map(|peers| (hop, peers.clone())),
        posted: trail.posted.load(Relaxed),
    }
}
