//! How much of its cache a core really has. A fit moves no sizes, and a virtual machine reports the whole
//! of a cache that it shares with others.

use anyhow::Result;
use halocast_models::{Basis, Machine};
use halocast_plan::choices::Buffers;
use halocast_plan::units::Bytes;
use halocast_sim::experiment::Observation;
use halocast_sim::fit;

use crate::measured::Measured;

const MOST_HALVINGS: usize = 3;

/// A smaller cache must leave at most this share of the error.
const CLEAR_GAIN: f64 = 0.9;

/// `measured` with the machine's cache halved for as long as its gather-scatters then fit clearly better.
pub fn with_usable_size(mut measured: Measured) -> Result<Measured> {
    let is_local = |row: &Observation| {
        let setting = &measured.settings[row.experiment];
        (setting.workload_name, setting.choices.buffers, setting.nodes) == ("gs", Buffers::Host, 1)
    };
    let rows: Vec<_> = measured.observations.iter().copied().filter(is_local).collect();
    // Rows that give no fit say nothing for that size.
    let error = |machine: &Machine| {
        fit::fit(machine, &measured.experiments, &rows, &[]).map_or(f64::INFINITY, |fit| {
            let pairs = fit.predicted.iter().zip(&rows);
            pairs.map(|(predicted, row)| (predicted.0 / row.seconds.0).ln().abs()).sum()
        })
    };
    if measured.machine.node.cache_per_core.spread <= 1.0 {
        return Ok(measured);
    }
    let mut least = error(&measured.machine);
    for _ in 0..MOST_HALVINGS {
        let mut smaller = measured.machine.clone();
        let cache = &mut smaller.node.cache_per_core;
        (cache.value, cache.basis, cache.spread) = (Bytes(cache.value.0 / 2), Basis::Fitted, 1.5);
        cache.source = Some("gather-scatters of growing size".into());
        let error = error(&smaller);
        if error >= CLEAR_GAIN * least {
            break;
        }
        (measured.machine, least) = (smaller, error);
    }
    Ok(measured)
}
