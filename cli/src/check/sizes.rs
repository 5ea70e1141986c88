//! The sizes of the sweep, in passes that each fill the gaps of those before.

/// The largest size that can be asked for.
pub const MOST_BYTES: u32 = 1 << 28;

/// The number of passes.
pub const PASSES: usize = 8;

/// The largest size of each pass, since large sizes take most of the time.
const TOPS: [u32; PASSES] =
    [1 << 20, 1 << 22, 1 << 20, 1 << 20, 1 << 18, 1 << 16, 1 << 16, 1 << 24];

/// The sizes of `pass`, ascending, in whole values of `unit` bytes. Sizes that are no thresholds move
/// with `stagger`, from 0 to 1, so that different layouts try different ones.
pub fn of_pass(pass: usize, unit: u32, stagger: f64) -> Vec<u32> {
    let powers = || (0..=TOPS[pass].ilog2()).map(|power| 1u32 << power);
    // The odd ones of so many steps in each doubling.
    let between = |steps: u32| {
        let all = (1..steps * TOPS[pass].ilog2()).step_by(2);
        all.map(move |step| ((f64::from(step) + stagger) / f64::from(steps)).exp2() as u32)
    };
    let round = (1..=6).flat_map(|digits| (1..10).map(move |first| first * 10u32.pow(digits)));
    let sizes: Vec<u32> = match pass {
        0 => [0, unit]
            .into_iter()
            .chain(powers().step_by(2).skip(2).map(|size| size + unit))
            .collect(),
        1 => powers().chain(powers().skip(1).step_by(2).map(|size| size + unit)).collect(),
        2 => between(2).chain(round.filter(|&size| size <= 100_000 || size == 1_000_000)).collect(),
        3 => between(4).collect(),
        4 => between(8).collect(),
        5 => between(16).chain(powers().map(|size| size.saturating_sub(unit))).collect(),
        6 => between(32).collect(),
        _ => {
            let rest = between(8).filter(|&size| size > TOPS[4] && size < TOPS[0]);
            rest.chain([3 << 19, 3 << 20, (1 << 23) + unit, (1 << 24) + unit]).collect()
        }
    };
    let mut sizes: Vec<_> = sizes.into_iter().map(|size| size.next_multiple_of(unit)).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_passes_have_both_sides_of_each_power_of_two_and_leave_no_wide_gap() {
        let all: BTreeSet<_> = (0..PASSES).flat_map(|pass| of_pass(pass, 4, 0.0)).collect();
        for power in 4..=21 {
            assert!(all.contains(&(1 << power)) && all.contains(&((1 << power) + 4)), "{power}");
        }
        for (&size, &next) in all.range(256..1 << 20).zip(all.range(257..)) {
            let widest = if size < 1 << 16 { 1.04 } else { 1.1 };
            assert!(f64::from(next) < f64::from(size) * widest, "{size} to {next}");
        }
    }
}
