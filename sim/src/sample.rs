//! The time of a long phase, from some of its rounds.

use std::ops::Range;

use halocast_plan::choices::Engine;
use halocast_plan::phase::Rhythm;
use rayon::prelude::*;

use crate::critical_path::Exit;
use crate::items::Rounds;
use crate::schedule::Schedule;
use crate::span::Span;
use crate::wires::{earlier, later};

/// The rounds that are simulated have about this many messages, within the limits below.
const SAMPLED_MESSAGES: u64 = 30_000;
const FEWEST_ROUNDS: u64 = 24;
const MOST_ROUNDS: u64 = 256;

/// Shifting rounds of this many messages are simulated in two halves at once. With fewer that gains
/// nothing, and with more it takes too much memory.
const IN_HALVES: Range<u64> = 30_000..300_000;

/// Its multiples are spread evenly modulo 1, and so fall in step with no count of nodes or switches.
pub(crate) const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;

/// One of `count` things from each of `picks` equal stretches of them.
pub(crate) fn stratified(count: u32, picks: u32) -> impl DoubleEndedIterator<Item = (u32, u32)> {
    let edge = move |pick: u32| (u64::from(pick) * u64::from(count) / u64::from(picks)) as u32;
    (0..picks).map(move |pick| {
        let (first, width) = (edge(pick), edge(pick + 1) - edge(pick));
        let within = (0.5 + f64::from(pick) * GOLDEN_RATIO).fract();
        (first + (within * f64::from(width)) as u32, width)
    })
}

/// The span of `rounds`, or `None` if it has so few that all should be simulated.
pub(crate) fn estimate<'a>(empty: Schedule<'a>, rounds: &Rounds<'a>) -> Option<Span> {
    let all = rounds.phase.rounds();
    // A rank without messages still has to pass through the round.
    let each = rounds.exchange(0).messages.max(u64::from(empty.wires.ranks()) / 4).max(1);
    let picks = (SAMPLED_MESSAGES / each).clamp(FEWEST_ROUNDS, MOST_ROUNDS) as u32;
    if all <= picks + picks / 2 {
        return None;
    }
    let listed = |sample: &[u32]| {
        let mut schedule = Schedule::empty(empty.wires, empty.work);
        sample.iter().for_each(|&round| schedule.push_round(rounds, round));
        Span::listed(&schedule, Engine::Fast)
    };
    let (times, mut whole) = (f64::from(all) / f64::from(picks), Span::default());
    if matches!(rounds.phase.rhythm(), Rhythm::Steady) {
        // Steady rounds may alternate between two partners, so they stay in their order.
        let first = (all - picks) / 2;
        let (span, outcome) = listed(&Vec::from_iter(first..first + picks));
        let seconds = span.seconds + steady_pace(&outcome.exits) * f64::from(all - picks);
        whole.append(span, seconds, times);
        return Some(whole);
    }
    let sample: Vec<u32> = stratified(all, picks).map(|(round, _)| round).collect();
    let parts = if IN_HALVES.contains(&each) { 2 } else { 1 };
    let parts = sample.par_chunks(sample.len().div_ceil(parts));
    for span in parts.map(|part| listed(part).0).collect::<Vec<_>>() {
        let seconds = span.seconds * times;
        whole.append(span, seconds, times);
    }
    Some(whole)
}

fn times(exits: &[Exit]) -> impl Iterator<Item = f64> {
    exits.iter().map(|exit| f64::from(exit.time))
}

fn last(exits: &[Exit]) -> f64 {
    times(exits).fold(0.0, later)
}

/// The time of a round, long after the start.
///
/// Where a delay only travels round a ring, the mean rank has that pace from the first round. Where some
/// link holds its ranks back in every round, the last rank has it, and the others follow only later.
fn steady_pace(exits: &[Vec<Exit>]) -> f64 {
    let settled = &exits[exits.len() / 3..];
    let gains =
        times(&settled[settled.len() - 1]).zip(times(&settled[0])).map(|(end, start)| end - start);
    let (ranks, sum) = gains
        .filter(|&gain| gain > 0.0)
        .fold((0.0, 0.0), |(ranks, sum), gain| (ranks + 1.0, sum + gain));
    let of_mean = sum / later(ranks, 1.0) / (settled.len() - 1) as f64;
    let lasts: Vec<f64> = settled.iter().map(|exits| last(exits)).collect();
    // An even number of rounds, for phases that alternate.
    let lag = lasts.len() / 4 * 2;
    let of_last = lasts.iter().zip(&lasts[lag..]).map(|(start, end)| (end - start) / lag as f64);
    later(of_mean, of_last.fold(f64::INFINITY, earlier))
}
