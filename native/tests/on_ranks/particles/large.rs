//! One message of more than 2^31 bytes, with each of the calls.

use clap::ValueEnum;
use halocast_native::Calls;
use halocast_native::mpi::Communicator;
use halocast_native::particles::{Bounds, Boxes, Format, Migration, MigrationOptions};

const WORDS: usize = 1 << 10;
const PARTICLES: usize = (1 << 18) + 5;

pub fn send_over_2_gib(world: &Communicator<'_>) {
    let boxes = [0.0, 1.0].map(|x| Bounds { lower: [x, 0.0], upper: [x + 1.0, 1.0] });
    let format = Format::structs::<f64>(2, 8 * WORDS, 0).unwrap();
    let word = |index: usize| [1.5, 0.5].get(index % WORDS).copied().unwrap_or(index as f64);
    for &calls in Calls::value_variants().iter().filter(|&&calls| calls != Calls::Nccl) {
        let (boxes, options) = (
            Boxes::new(&boxes, [false; 2]).unwrap(),
            MigrationOptions { calls, ..Default::default() },
        );
        let mut migration = Migration::new(world, boxes, format.clone(), options).unwrap();
        let sends = world.rank().0 == 0;
        let mut structs = Vec::from_iter((0..usize::from(sends) * PARTICLES * WORDS).map(word));
        migration.migrate(&mut [&mut structs]).unwrap();
        let expected = (0..usize::from(!sends) * PARTICLES * WORDS).map(word);
        assert!(structs.into_iter().eq(expected), "{calls}");
    }
}
