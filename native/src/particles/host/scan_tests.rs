use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::particles::Format;

fn agrees_with_a_plain_loop<T: Real, const D: usize>() {
    let mut random = ChaCha8Rng::seed_from_u64(D as u64);
    let faces: [[T; 2]; D] =
        std::array::from_fn(|axis| [1.0, 2.0].map(|face| T::nearest(face + axis as f64)));
    let formats = [
        Format::interleaved::<T>(D, &[]),
        Format::apart::<T>(D, &[]),
        Format::structs::<T>(D, 31, 3),
    ];
    for (format, share) in formats
        .map(Result::unwrap)
        .iter()
        .flat_map(|format| [0.02, 0.9].map(|share| (format, share)))
    {
        let count = 2 * CHUNK + BLOCK + 5;
        let mut arrays =
            Vec::from_iter(format.item_bytes().iter().map(|item| vec![0xFF; count * item]));
        let mut expected = Vec::new();
        for particle in 0..count {
            for (coordinate, [least, end]) in format.coordinates().iter().zip(faces) {
                let leaves = random.random_bool(share);
                let outside =
                    [least.below(), end, T::nearest(f64::NAN), T::nearest(f64::NEG_INFINITY)];
                let inside = [least, least.above(), end.below(), end.below().below()];
                let value = if leaves { outside } else { inside }[random.random_range(0..4)];
                let at = particle * format.item_bytes()[coordinate.array] + coordinate.offset;
                arrays[coordinate.array][at..][..size_of::<T>()]
                    .copy_from_slice(bytemuck::bytes_of(&value));
                expected.extend(leaves.then_some(particle as u32));
            }
        }
        expected.dedup();
        let mut arrays = Vec::from_iter(arrays.iter_mut().map(Vec::as_mut_slice));
        let table = Table::new(format, count, &mut arrays);
        for (number, kernel) in Scan::<T, D>::kernels().enumerate() {
            let (scan, mut found) =
                (Scan::with(Positions::of(&table), faces, kernel), Vec::<u32>::new());
            let mut suspects = [0; _];
            for first in (0..count).step_by(CHUNK) {
                // SAFETY: the table lives.
                found.extend(&*unsafe { scan.outside(first, &mut suspects) });
            }
            assert!(found.is_sorted_by_key(|&particle| particle as usize / BLOCK));
            found.sort_unstable();
            assert_eq!(found, expected, "{format:?} with kernel {number}");
        }
    }
}

#[test]
fn every_kernel_agrees_with_a_plain_loop() {
    agrees_with_a_plain_loop::<f32, 2>();
    agrees_with_a_plain_loop::<f32, 3>();
    agrees_with_a_plain_loop::<f64, 2>();
    agrees_with_a_plain_loop::<f64, 3>();
}
