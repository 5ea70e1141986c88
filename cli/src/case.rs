//! Turns a job into what plans are made from: it reads the files, and partitions the mesh.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use halocast_models::Machine;
use halocast_plan::boxes::BoxMesh;
use halocast_plan::choices::{Algorithm, Buffers, Calls, Choices, Placement};
use halocast_plan::error::PlanError;
use halocast_plan::irregular::Irregular;
use halocast_plan::layout::{Layout, check_rank_count};
use halocast_plan::mesh::{Mesh, MeshSharing, Partition, partition};
use halocast_plan::units::Bytes;
use halocast_plan::workload::Workload;
use halocast_sim::placement::Placer;
use halocast_sim::site::Site;
use halocast_traces::allocation::AllocationOption;
use halocast_traces::job::{
    GatherScatterOptions, Job, JobOptions, PlacementOption, Sides, TrafficOptions, WorkloadOptions,
};
use halocast_traces::{mesh, slots, traffic};

use crate::case_collective;
use crate::case_particles;
use crate::irregular;
use crate::shape::block_layout;

const DEFAULT_MACHINE: &str = "generic";
const DEFAULT_BOX: [u64; 3] = [8; 3];

/// A global box goes to the graph partitioner if its best grid wastes more than this, as a prime number
/// of slabs does, and it has few enough elements to be partitioned in some seconds.
const MOST_WASTE: f64 = 1.5;
const QUICK_TO_PARTITION: u64 = 4_000_000;

/// A job with its files read and its defaults filled in.
#[derive(Clone)]
pub struct Case {
    pub machine: Machine,
    pub workload: Workload,
    /// The mesh and its partition, unless the workload is a box on a grid, a scaled mesh or traffic.
    pub partitioned: Option<(Mesh, Partition)>,
    /// The box, where the workload is one on a grid of ranks.
    pub boxed: Option<BoxMesh>,
    /// The workload in a few words.
    pub title: String,
    pub choices: Choices,
    /// The job in block order.
    pub block: Layout,
    /// The job as `--placement` has it.
    pub layout: Layout,
    /// The name of that placement.
    pub placement: String,
}

/// Gives the job in block order, from the ranks that the workload fixes and the most that it allows.
pub type Shape<'a> = &'a dyn Fn(Option<u32>, u64) -> Result<Layout>;

struct Loaded {
    workload: Workload,
    partitioned: Option<(Mesh, Partition)>,
    boxed: Option<BoxMesh>,
    title: String,
    block: Layout,
}

impl Case {
    /// Loads `job`, and checks that it fits its machine before any mesh is partitioned.
    pub fn load(job: &Job) -> Result<Self> {
        Self::load_on(job, machine(&job.options)?)
    }

    /// The same on a machine that is loaded already.
    pub fn load_on(job: &Job, machine: Machine) -> Result<Self> {
        let options = &job.options;
        let usual_buffers = match (&machine.gpu, options.calls) {
            _ if matches!(job.workload, WorkloadOptions::Irregular(_)) => Buffers::Host,
            (None, _) => Buffers::Host,
            (Some(_), Some(Calls::SharedMemory)) => Buffers::Staged,
            (Some(_), _) => Buffers::Device,
        };
        let mut choices = Choices {
            algorithm: options.algorithm.unwrap_or_default(),
            calls: options.calls.unwrap_or_default(),
            buffers: options.buffers.unwrap_or(usual_buffers),
        };
        let on_gpus = choices.buffers.on_gpu() && machine.gpu.is_some();
        let full_node = if on_gpus {
            machine.node.gpus
        } else {
            (machine.node.cores / job.workload.threads()).max(1)
        };
        let shape = |ranks, most_ranks| {
            let block = block_layout(options, ranks, full_node, most_ranks)?;
            Site::check_fit(&machine, &block)?;
            Ok(block)
        };
        let Loaded { workload, partitioned, boxed, title, block } = match &job.workload {
            WorkloadOptions::Traffic(traffic) => load_traffic(traffic, options.ranks, &shape)?,
            WorkloadOptions::Sparse(sparse) => {
                let (workload, title, block) =
                    case_particles::load_sparse(sparse, options, &shape)?;
                Loaded { workload, partitioned: None, boxed: None, title, block }
            }
            WorkloadOptions::Particles(particles) => {
                let (workload, title, block) = case_particles::load(particles, options, &shape)?;
                Loaded { workload, partitioned: None, boxed: None, title, block }
            }
            WorkloadOptions::Collective(collective) => {
                let per_node = options.ranks_per_node.unwrap_or(full_node);
                let (workload, title, block) =
                    case_collective::load(collective, options, &machine, per_node, &shape)?;
                let block = site(options, &machine, &block)?.locate(block);
                choices.algorithm = options.algorithm.unwrap_or(workload.outline().algorithms()[0]);
                Loaded { workload, partitioned: None, boxed: None, title, block }
            }
            WorkloadOptions::Irregular(own) => {
                Irregular::check(choices)?;
                let (workload, block) = irregular::load(own, |most| shape(options.ranks, most))?;
                let title = irregular::title(own, &workload);
                let workload = Workload::Irregular(workload);
                Loaded { workload, partitioned: None, boxed: None, title, block }
            }
            WorkloadOptions::Gs(gs) => match &gs.mesh {
                Some(path) => load_mesh(gs, path, options.ranks, &shape)?,
                None => load_box(gs, options.ranks, choices.algorithm, &shape)?,
            },
        };
        let workload = case_particles::with_discovery(workload, options)?;
        workload.outline().allows(choices.algorithm)?;
        let placement =
            options.placement.clone().unwrap_or(PlacementOption::Rule(Placement::Block));
        let layout = match &placement {
            PlacementOption::Rule(rule) => {
                let site = site(options, &machine, &block)?;
                let (workload, seed) = (&workload, options.seed);
                Placer { workload, choices, engine: None, seed }.place(*rule, &site, &block)?
            }
            PlacementOption::File(path) => read_placement(path, &block)?,
        };
        Ok(Self {
            machine,
            workload,
            partitioned,
            boxed,
            title,
            choices,
            block,
            layout,
            placement: placement.to_string(),
        })
    }
}

/// The machine that `options` name.
pub fn machine(options: &JobOptions) -> Result<Machine> {
    Ok(Machine::load(options.machine.as_deref().unwrap_or(DEFAULT_MACHINE))?)
}

/// The nodes of `machine` that a job gets.
pub fn site<'a>(options: &JobOptions, machine: &'a Machine, block: &Layout) -> Result<Site<'a>> {
    Ok(match &options.allocation {
        None => Site::new(machine, block, Default::default(), options.seed)?,
        Some(AllocationOption::Rule(rule)) => Site::new(machine, block, *rule, options.seed)?,
        Some(AllocationOption::Listed(hosts)) => {
            Site::on_nodes(machine, block, machine.nodes_of(&hosts.names)?)?
        }
    })
}

fn read_placement(path: &Path, block: &Layout) -> Result<Layout> {
    let slots = slots::read(path)?;
    let (name, listed, ranks) = (path.display(), slots.len(), block.ranks());
    ensure!(
        listed == ranks as usize,
        "{name} has {listed} slots, but the job has {ranks} ranks; give one slot for each rank"
    );
    block.rearranged(slots).with_context(|| name.to_string())
}

fn load_traffic(options: &TrafficOptions, ranks: Option<u32>, shape: Shape<'_>) -> Result<Loaded> {
    let file = traffic::read(options)?;
    let (name, listed) = (options.files[0].display(), file.ranks);
    let mut title =
        format!("traffic of {name}{}", if options.files.len() > 1 { " and others" } else { "" });
    if file.left_out > Bytes(0) {
        title += &format!(
            ", without the {} inside collectives (--with-collectives adds them)",
            file.left_out
        );
    }
    if let Some(ranks) = ranks {
        ensure!(ranks == listed, "{name} has {listed} ranks, not {ranks}; leave --ranks out");
    }
    Ok(Loaded {
        block: shape(Some(listed), listed.into())
            .with_context(|| format!("{name} has {listed} ranks"))?,
        workload: Workload::recorded(listed, file.totals, file.counts.as_deref())?,
        partitioned: None,
        boxed: None,
        title,
    })
}

fn load_mesh(
    options: &GatherScatterOptions,
    path: &Path,
    ranks: Option<u32>,
    shape: Shape<'_>,
) -> Result<Loaded> {
    let mesh = mesh::read(path)?;
    let name = path.display().to_string();
    let block = shape(ranks, options.elements.unwrap_or(mesh.elements() as u64))?;
    let Some(elements) = options.elements else {
        let title = gs_title(options, &format!("{name} ({} elements)", mesh.elements()));
        return on_partition(options, mesh, title, block).context(name);
    };
    let title = gs_title(options, &format!("{name} scaled to {elements} elements"));
    let sharing =
        MeshSharing::scaled(&mesh, block.ranks(), options.order, elements).context(name)?;
    Ok(Loaded {
        workload: Workload::on_mesh(Arc::new(sharing), options.word())?,
        partitioned: None,
        boxed: None,
        title,
        block,
    })
}

fn on_partition(
    options: &GatherScatterOptions,
    mesh: Mesh,
    title: String,
    block: Layout,
) -> Result<Loaded> {
    let partition = partition(&mesh, block.ranks())?;
    let sharing = MeshSharing::new(&mesh, &partition, options.order)?;
    let workload = Workload::on_mesh(Arc::new(sharing), options.word())?;
    Ok(Loaded { workload, partitioned: Some((mesh, partition)), boxed: None, title, block })
}

fn load_box(
    options: &GatherScatterOptions,
    ranks: Option<u32>,
    algorithm: Algorithm,
    shape: Shape<'_>,
) -> Result<Loaded> {
    let (periodic, order) = (options.periodic.unwrap_or_default().0, options.order);
    let (mesh, block) = match (&options.global_box, &options.rank_grid) {
        (Some(sides), Some(Sides(counts))) => {
            ensure!(
                counts.len() == sides.0.len(),
                "--rank-grid needs as many sides as --global-box"
            );
            let product =
                counts.iter().fold(1, |product: u64, &count| product.saturating_mul(count));
            let block = shape(Some(check_rank_count(product)?), u64::MAX)?;
            ensure!(
                ranks.is_none_or(|ranks| ranks == block.ranks()),
                "--rank-grid has {product} ranks; leave --ranks out"
            );
            let grid = [0, 1, 2].map(|axis| counts.get(axis).map_or(1, |&count| count as u32));
            (BoxMesh::on_grid(&sides.0, grid, periodic, order)?, block)
        }
        (None, _) => {
            let block = shape(ranks, u64::MAX)?;
            let each = options.box_per_rank.as_ref().map_or(&DEFAULT_BOX[..], |sides| &sides.0);
            (BoxMesh::per_rank(each, block.ranks(), periodic, order)?, block)
        }
        (Some(sides), None) => {
            let block = shape(ranks, BoxMesh::global(&sides.0, 1, periodic, order)?.elements())?;
            let on_grid = BoxMesh::global(&sides.0, block.ranks(), periodic, order);
            let needs_partitioner = match &on_grid {
                Ok(mesh) => {
                    algorithm != Algorithm::ByAxis
                        && mesh.waste() > MOST_WASTE
                        && mesh.elements() <= QUICK_TO_PARTITION
                }
                Err(error) => matches!(error, PlanError::NoGridFits { .. }),
            };
            if needs_partitioner {
                let counts = sides.0.iter().map(|&side| u32::try_from(side).unwrap_or(u32::MAX));
                let plain = mesh::generate::BoxMesh::new(&counts.collect::<Vec<_>>());
                let mesh = mesh::generate::BoxMesh { periodic, ..plain }.mesh();
                let mesh = mesh
                    .with_context(|| format!("no grid of {} ranks fits this box", block.ranks()))?;
                let title = gs_title(options, &format!("a box of {} elements", joined(&sides.0)));
                return on_partition(options, mesh, title, block);
            }
            (on_grid?, block)
        }
    };
    let axes = mesh.axes().iter().filter(|axis| axis.order > 0);
    let (elements, grid): (Vec<_>, Vec<_>) =
        axes.map(|axis| (axis.elements, u64::from(axis.ranks))).unzip();
    let title = gs_title(
        options,
        &format!("a box of {} elements over {} ranks", joined(&elements), joined(&grid)),
    );
    Ok(Loaded {
        workload: Workload::on_box(mesh.clone(), options.word())?,
        partitioned: None,
        boxed: Some(mesh),
        title,
        block,
    })
}

fn joined(sides: &[u64]) -> String {
    sides.iter().map(u64::to_string).collect::<Vec<_>>().join("x")
}

fn gs_title(options: &GatherScatterOptions, mesh: &str) -> String {
    let GatherScatterOptions { order, fields, value_type, .. } = options;
    format!("gather-scatter on {mesh}, order {order}, {fields} x {value_type}")
}
