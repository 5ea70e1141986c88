//! A placement as the files that launchers take.
//!
//! Most formats say where each rank goes. `MPICH_RANK_ORDER` is their inverse: which rank gets each slot.

use std::fmt::Write;
use std::ops::Range;

use halocast_plan::layout::Layout;
use halocast_plan::units::{Node, Rank};

/// What a rank has at one position of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// In hwloc's logical order.
    pub cores: Range<u32>,
    /// The system's numbers for them, as in `0-7,64-71`, if those are known.
    pub cpus: Option<String>,
    /// Its GPU, if the node has any.
    pub gpu: Option<u32>,
    /// Its NIC.
    pub nic: u32,
    /// That NIC's device, if its name is known.
    pub nic_name: Option<String>,
}

impl Binding {
    fn core_list(&self) -> String {
        match self.cores.len() {
            1 => self.cores.start.to_string(),
            _ => format!("{}-{}", self.cores.start, self.cores.end - 1),
        }
    }
}

/// One file to write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchFile {
    /// Its name, by which the scripts find it.
    pub name: &'static str,
    /// Its content.
    pub text: String,
}

/// The files that name hosts, and that `prepare.sh` otherwise makes.
pub const HOST_FILES: [&str; 3] = ["rankfile", "hostfile", "machinefile"];

/// The files for `layout`, with one of `bindings` for each position of a node. `hosts` name the job's
/// nodes where they are known, and must pass [`is_name`](halocast_plan::hosts::is_name).
pub fn files(layout: &Layout, bindings: &[Binding], hosts: Option<&[String]>) -> Vec<LaunchFile> {
    let by_rank = |line: &dyn Fn(&mut String, Rank) -> std::fmt::Result| {
        let mut text = String::new();
        (0..layout.ranks()).for_each(|rank| _ = line(&mut text, Rank(rank)));
        text
    };
    let node_line = |node| {
        let ranks: Vec<_> = layout.ranks_on(Node(node)).iter().map(Rank::to_string).collect();
        ranks.join(",") + "\n"
    };
    let cores: Vec<_> = bindings.iter().map(Binding::core_list).collect();
    let case = |(position, binding): (usize, &Binding)| {
        let Binding { cpus, gpu, nic, nic_name, .. } = binding;
        let [cpus, device] = [cpus, nic_name].map(|text| text.as_deref().unwrap_or_default());
        let gpu = gpu.map_or(String::new(), |gpu| gpu.to_string());
        format!(
            "{position}) cores={} cpus='{cpus}' gpu='{gpu}' nic={nic} device='{device}' ;;",
            cores[position]
        )
    };
    let cases: Vec<_> = bindings.iter().enumerate().map(case).collect();
    let script = |template: &str| {
        template
            .replace("@NODES@", &layout.nodes().to_string())
            .replace("@RANKS@", &layout.ranks().to_string())
            .replace("@PER_NODE@", &layout.ranks_per_node().to_string())
            .replace("@CORES@", &cores.join(" "))
            .replace("@CASES@", &cases.join("\n"))
    };
    let mut files = vec![
        ("slots", by_rank(&|text, rank| writeln!(text, "{}", layout.slots()[rank.index()]))),
        (
            "MPICH_RANK_ORDER",
            (0..layout.nodes()).map(node_line).filter(|line| line != "\n").collect(),
        ),
        ("bind.sh", script(include_str!("bind.sh"))),
    ];
    match hosts {
        None => files.push(("prepare.sh", script(include_str!("prepare.sh")))),
        Some(hosts) => {
            let host = |rank| &hosts[layout.node(rank).index()];
            let cores = |rank| &cores[layout.position(rank) as usize];
            let rankfile = by_rank(&|text, rank| {
                writeln!(text, "rank {rank}={} slot={}", host(rank), cores(rank))
            });
            let names = by_rank(&|text, rank| writeln!(text, "{}", host(rank)));
            files.extend(HOST_FILES.into_iter().zip([rankfile, names.clone(), names]));
        }
    }
    files.into_iter().map(|(name, text)| LaunchFile { name, text }).collect()
}

/// Each launcher with its command for `./app`. `folder` holds the files, and `host_folder` those that
/// name hosts; both are ready for a shell.
pub fn commands(layout: &Layout, folder: &str, host_folder: &str) -> Vec<(&'static str, String)> {
    let (ranks, nodes, per_node) = (layout.ranks(), layout.nodes(), layout.ranks_per_node());
    let (app, hosts) = (format!("{folder}/bind.sh ./app"), host_folder);
    let mut commands = vec![
        ("Open MPI 4", format!("mpiexec -n {ranks} --rankfile {hosts}/rankfile {app}")),
        ("Open MPI 5", format!("mpiexec -n {ranks} --map-by rankfile:file={hosts}/rankfile {app}")),
        ("MPICH, Intel MPI", format!("mpiexec -n {ranks} -f {hosts}/machinefile {app}")),
        (
            "Slurm",
            format!(
                "SLURM_HOSTFILE={hosts}/hostfile srun -n {ranks} --distribution=arbitrary --cpu-bind=none {app}"
            ),
        ),
    ];
    // The order has no way to say where a node ends, or to leave a slot empty.
    if ranks == nodes * per_node {
        let order = format!(
            "MPICH_RANK_REORDER_METHOD=3 MPICH_RANK_REORDER_FILE={folder}/MPICH_RANK_ORDER"
        );
        let app = format!("{folder}/bind.sh --local ./app");
        commands.extend([
            ("Cray MPICH, Slurm", format!("{order} srun -N {nodes} -n {ranks} --ntasks-per-node={per_node} --cpu-bind=none {app}")),
            ("Cray MPICH, PALS", format!("{order} mpiexec -n {ranks} --ppn {per_node} --cpu-bind none {app}")),
        ]);
    }
    commands
}
