//! Measures the partitioner's speed, its quality against METIS, and the error of scaling.

use std::borrow::Cow;
use std::error::Error;
use std::path::PathBuf;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use halocast_plan::mesh::{Mesh, MeshSharing, Partition, partition, refine};
use halocast_plan::sharing::Sharing;
use halocast_plan::units::Rank;
use rand::SeedableRng;
use rand::seq::SliceRandom;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RANKS_PER_NODE: u32 = 32;

#[derive(Clone, Copy, ValueEnum)]
enum Measure {
    /// Seconds to partition the refined mesh and count its shared points.
    Speed,
    /// Shared points over those of METIS k-way on the graph of faces.
    Metis,
    /// Words and messages of the scaled mesh over those of the refined one.
    Scaling,
    /// Seconds to scale the mesh to the size of the refined one, which is not built.
    ScalingSpeed,
}

#[derive(Parser)]
struct Arguments {
    measure: Measure,
    /// Its partition keys are ignored.
    mesh: PathBuf,
    #[arg(long, value_delimiter = ',', required = true)]
    ranks: Vec<u32>,
    /// Split each element this many times along each axis.
    #[arg(long, default_value_t = 1)]
    refine: u32,
    /// Shuffle the refined mesh's elements and vertex numbers.
    #[arg(long)]
    shuffle: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let small = Mesh { partition_keys: None, ..halocast_traces::mesh::read(&arguments.mesh)? };
    let elements =
        small.elements() as u64 * u64::from(arguments.refine).pow(small.dimension() as u32);
    let mut large = Cow::Borrowed(&small);
    if arguments.refine != 1 && !matches!(arguments.measure, Measure::ScalingSpeed) {
        large = Cow::Owned(refine(&small, arguments.refine)?);
    }
    if arguments.shuffle {
        large = Cow::Owned(shuffled(&large));
    }
    let name = arguments.mesh.file_name().unwrap_or_default().display();
    for &ranks in &arguments.ranks {
        let report = match arguments.measure {
            Measure::Speed => speed(&large, ranks)?,
            Measure::Metis => against_metis(&large, ranks)?,
            Measure::Scaling => scaling_error(&small, &large, ranks)?,
            Measure::ScalingSpeed => {
                let (sharing, seconds) = timed(|| MeshSharing::scaled(&small, ranks, 7, elements));
                format!("{seconds:.3} s, {:?} words and messages", traffic(&sharing?))
            }
        };
        println!("{name}, {elements} elements, {ranks} ranks: {report}");
    }
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}

fn shuffled(mesh: &Mesh) -> Mesh {
    let mut random = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(0);
    let mut numbers: Vec<_> = (0..mesh.vertex_count).collect();
    numbers.shuffle(&mut random);
    let mut elements: Vec<_> = mesh.vertices.chunks(mesh.corners).collect();
    elements[..mesh.fluid_elements].shuffle(&mut random);
    elements[mesh.fluid_elements..].shuffle(&mut random);
    let mut vertices = elements.concat();
    vertices.iter_mut().for_each(|vertex| *vertex = numbers[*vertex as usize]);
    Mesh { vertices, partition_keys: None, ..*mesh }
}

/// Words and messages of one pairwise exchange.
fn traffic(sharing: &MeshSharing) -> [u64; 2] {
    let (mut words, mut messages, mut partners) = (0, 0, Vec::new());
    for rank in (0..sharing.ranks()).map(Rank) {
        partners.clear();
        sharing.for_each_group(rank, &mut |ranks, points| {
            words += (ranks.len() as u64 - 1) * points;
            partners.extend(ranks.iter().copied().filter(|&other| other != rank));
        });
        partners.sort_unstable();
        partners.dedup();
        messages += partners.len() as u64;
    }
    [words, messages]
}

fn speed(mesh: &Mesh, ranks: u32) -> Result<String> {
    let (parts, partitioning) = timed(|| partition(mesh, ranks));
    let (sharing, counting) = timed(|| MeshSharing::new(mesh, &parts?, 7));
    let shared = sharing?.totals().shared_points;
    Ok(format!(
        "partition {partitioning:.3} s, sharing {counting:.3} s, {shared} shared points at order 7"
    ))
}

fn by_metis(mesh: &Mesh, ranks: u32) -> Result<Partition> {
    let starts: Vec<_> = (0..=mesh.vertices.len() as i32).step_by(mesh.corners).collect();
    let mut owners = vec![0; mesh.elements()];
    let faces = metis::mesh_to_dual(
        &starts,
        bytemuck::cast_slice(&mesh.vertices),
        mesh.corners as i32 / 2,
    )?;
    metis::Graph::new(1, ranks as i32, faces.xadj(), faces.adjncy())?.part_kway(&mut owners)?;
    Ok(Partition::from_owners(owners.iter().map(|&owner| Rank(owner as u32)).collect(), ranks)?)
}

fn shared_points(mesh: &Mesh, parts: &Partition, order: u32) -> Result<f64> {
    Ok(MeshSharing::new(mesh, parts, order)?.totals().shared_points as f64)
}

fn against_metis(mesh: &Mesh, ranks: u32) -> Result<String> {
    let (ours, theirs) = (partition(mesh, ranks)?, by_metis(mesh, ranks)?);
    let sizes = theirs.sizes();
    let (least, most) = (sizes.iter().min().unwrap_or(&0), sizes.iter().max().unwrap_or(&0));
    let mut report = format!("METIS has {least} to {most} elements a rank");
    for order in [1, 7] {
        let shared = |parts| shared_points(mesh, parts, order);
        report += &format!(", order {order} {:.3}", shared(&ours)? / shared(&theirs)?);
    }
    // Block placement puts consecutive ranks on a node.
    let nodes = ours.owners().iter().map(|owner| Rank(owner.0 / RANKS_PER_NODE)).collect();
    let nodes = Partition::from_owners(nodes, ranks.div_ceil(RANKS_PER_NODE))?;
    if nodes.ranks() > 1 {
        report += &format!(
            ", nodes of {RANKS_PER_NODE} ranks {:.3}",
            shared_points(mesh, &nodes, 7)?
                / shared_points(mesh, &by_metis(mesh, nodes.ranks())?, 7)?
        );
    }
    Ok(report)
}

fn scaling_error(small: &Mesh, large: &Mesh, ranks: u32) -> Result<String> {
    let parts = partition(large, ranks)?;
    let mut ratios = Vec::new();
    for order in [1, 3, 7] {
        let real = traffic(&MeshSharing::new(large, &parts, order)?);
        let scaled = traffic(&MeshSharing::scaled(small, ranks, order, large.elements() as u64)?);
        ratios.push([0, 1].map(|index| scaled[index] as f64 / real[index] as f64));
    }
    Ok(format!(
        "words at orders 1, 3, 7: {:.3} {:.3} {:.3}, messages {:.3}",
        ratios[0][0], ratios[1][0], ratios[2][0], ratios[2][1]
    ))
}
