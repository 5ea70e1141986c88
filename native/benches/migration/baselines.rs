//! What a migration is measured against on the host. Both use the processor's widest instructions.

use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use crate::cloud::Cloud;

/// Runs `work`, which must be inlined, with AVX-512 or AVX2 where the processor has them.
fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        macro_rules! with {
            ($($feature:tt),*) => {
                if $(is_x86_feature_detected!($feature))&&* {
                    $(#[target_feature(enable = $feature)])*
                    fn run<R>(work: impl FnOnce() -> R) -> R {
                        work()
                    }
                    // SAFETY: the processor has these instructions.
                    return unsafe { run(work) };
                }
            };
        }
        with!("avx512f", "avx512dq", "avx512vl");
        with!("avx2");
    }
    work()
}

/// Reads every position once, and writes nothing.
pub fn streaming_pass(positions: &[[f64; 3]]) -> u64 {
    let values = positions.as_flattened();
    vectorised(
        #[inline(always)]
        || values.iter().fold(0, |sum, value| sum ^ value.to_bits()),
    )
}

/// A migration in IPPL's order of steps: a wrap for each axis, two passes to locate, an alltoall of the
/// counts, a pack for each peer and attribute, holes filled from the tail, and arrivals appended.
///
/// Unlike IPPL's, it keeps all its buffers, its wraps write only what changes, its second pass reads
/// four bytes a particle, and it knows that the boxes lie in a row.
#[derive(Default)]
pub struct MultiPass {
    owners: Vec<u32>,
    holes: Vec<u32>,
    fillers: Vec<u32>,
    leavers: Vec<Vec<u32>>,
    outgoing: Vec<Vec<f64>>,
    incoming: Vec<Vec<f64>>,
}

const VALUES_PER_PARTICLE: usize = 10;

macro_rules! for_each_attribute {
    ($cloud:expr, |$array:ident| $body:expr) => {
        for_each_attribute!($cloud, $array, $body, positions charges velocities fields)
    };
    ($cloud:expr, $array:ident, $body:expr, $($name:ident)*) => {{
        $({ let $array = &mut $cloud.$name; $body; })*
    }};
}

impl MultiPass {
    pub fn migrate(&mut self, cloud: &mut Cloud) {
        let world = SimpleCommunicator::world();
        let (rank, ranks) = (world.rank() as u32, world.size() as usize);
        for (axis, period) in [ranks as f64, 1.0, 1.0].into_iter().enumerate() {
            for position in &mut cloud.positions {
                if !(0.0..period).contains(&position[axis]) {
                    position[axis] -= period.copysign(position[axis]);
                }
            }
        }
        // IPPL stops here too.
        if ranks == 1 {
            return;
        }
        self.locate(cloud, rank, ranks);
        let counts = Vec::from_iter(self.leavers.iter().map(Vec::len));
        let mut arrivals = vec![0usize; ranks];
        world.all_to_all_into(&counts[..], &mut arrivals[..]);

        let Self { owners, holes, fillers, leavers, outgoing, incoming } = self;
        mpi::request::scope(|scope| {
            let (mut sends, mut receives) = (Vec::new(), Vec::new());
            for (peer, (leavers, buffer)) in (0..)
                .zip(leavers.iter().zip(outgoing))
                .filter(|(_, (leavers, _))| !leavers.is_empty())
            {
                buffer.resize(buffer.len().max(leavers.len() * VALUES_PER_PARTICLE), 0.0);
                let mut end = 0;
                for_each_attribute!(cloud, |array| end += pack(array, leavers, &mut buffer[end..]));
                sends.push(world.process_at_rank(peer).immediate_send(scope, &buffer[..end]));
            }
            for (peer, (&count, buffer)) in
                (0..).zip(arrivals.iter().zip(&mut *incoming)).filter(|(_, (count, _))| **count > 0)
            {
                buffer.resize(buffer.len().max(count * VALUES_PER_PARTICLE), 0.0);
                let place = &mut buffer[..count * VALUES_PER_PARTICLE];
                receives.push(world.process_at_rank(peer).immediate_receive_into(scope, place));
            }
            let staying = owners.len() - holes.len();
            fillers.clear();
            for (last, &owner) in owners.iter().enumerate().skip(staying) {
                if owner == rank {
                    fillers.push(last as u32);
                }
            }
            for_each_attribute!(cloud, |array| {
                holes
                    .iter()
                    .zip(&*fillers)
                    .for_each(|(&hole, &last)| array[hole as usize] = array[last as usize]);
                array.truncate(staying)
            });
            sends.into_iter().for_each(|request| request.wait_without_status());
            receives.into_iter().for_each(|request| request.wait_without_status());
        });
        for (&count, buffer) in arrivals.iter().zip(incoming) {
            let mut end = 0;
            for_each_attribute!(cloud, |array| end += append(array, count, &buffer[end..]));
            debug_assert_eq!(end, count * VALUES_PER_PARTICLE);
        }
    }

    fn locate(&mut self, cloud: &Cloud, rank: u32, ranks: usize) {
        self.owners.resize(cloud.positions.len(), 0);
        let owners = &mut self.owners;
        vectorised(
            #[inline(always)]
            || {
                for (owner, &[x, y, z]) in owners.iter_mut().zip(&cloud.positions) {
                    let within = |at: f64, end: f64| (0.0 <= at) & (at < end);
                    let inside = within(x, ranks as f64) & within(y, 1.0) & within(z, 1.0);
                    // SAFETY: the number is in range. Only this conversion is vectorised.
                    *owner = unsafe {
                        if inside { x } else { f64::from(rank) }.to_int_unchecked::<i32>()
                    } as u32;
                }
            },
        );
        self.leavers.resize(ranks, Vec::new());
        self.outgoing.resize(ranks, Vec::new());
        self.incoming.resize(ranks, Vec::new());
        self.leavers.iter_mut().for_each(Vec::clear);
        self.holes.clear();
        for (index, &owner) in self.owners.iter().enumerate() {
            if owner != rank {
                self.leavers[owner as usize].push(index as u32);
                self.holes.push(index as u32);
            }
        }
    }
}

/// Returns the values written.
fn pack<const N: usize>(array: &[[f64; N]], leavers: &[u32], buffer: &mut [f64]) -> usize {
    let items = buffer.as_chunks_mut().0.iter_mut();
    items.zip(leavers).for_each(|(item, &leaver)| *item = array[leaver as usize]);
    N * leavers.len()
}

/// Returns the values read.
fn append<const N: usize>(array: &mut Vec<[f64; N]>, count: usize, buffer: &[f64]) -> usize {
    array.extend_from_slice(&buffer.as_chunks().0[..count]);
    N * count
}
