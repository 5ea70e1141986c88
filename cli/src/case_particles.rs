//! The workloads whose receivers must discover their senders.

use anyhow::{Result, bail};
use halocast_plan::layout::Layout;
use halocast_plan::particles::migration::{Migration, Migrations};
use halocast_plan::particles::swarm::Rebalancing;
use halocast_plan::workload::Workload;
use halocast_traces::job::JobOptions;
use halocast_traces::particles::ParticleOptions;

use crate::case::Shape;
use crate::report::counted;

/// The run of particles, its title, and the job in block order.
pub fn load(
    particles: &ParticleOptions,
    options: &JobOptions,
    shape: Shape<'_>,
) -> Result<(Workload, String, Layout)> {
    let swarm = particles.swarm(options)?;
    let block = shape(options.ranks, swarm.domain.whole().cells())?;
    let migrations = swarm.migrations(block.ranks(), options.discovery.unwrap_or_default())?;
    let source = match &particles.sample {
        Some(path) => path.display().to_string(),
        None => particles.scenario.unwrap_or_default().to_string(),
    };
    let rebalancing = match swarm.rebalancing {
        Rebalancing::Never => String::new(),
        Rebalancing::Every(steps) => {
            format!(", rebalanced every {}", counted(steps.into(), "step"))
        }
        Rebalancing::Threshold(share) => format!(", rebalanced at a threshold of {share}"),
    };
    let [x, y, z] = swarm.domain.cells;
    let title = format!(
        "{} of {} B from {source}, {x}x{y}x{z} cells as {}, {}{rebalancing}",
        counted(swarm.count, "particle"),
        swarm.particle_bytes.0,
        swarm.kind,
        counted(swarm.steps.into(), "step"),
    );
    Ok((Workload::Migrations(migrations), title, block))
}

/// `workload` with the discovery that the job names, if it names one.
pub fn with_discovery(workload: Workload, options: &JobOptions) -> Result<Workload> {
    Ok(match (workload, options.discovery) {
        (workload, None) | (workload @ Workload::Migrations(_), _) => workload,
        (Workload::Traffic(table), Some(discovery)) => {
            Workload::Migrations(Migrations::once(Migration::of_messages(table), discovery))
        }
        _ => bail!(
            "the ranks of this workload know their senders; --discovery serves particles and traffic"
        ),
    })
}
