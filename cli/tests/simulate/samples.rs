//! Real files of sites and programs, against the readings in `samples/SOURCES.md`.

use halocast_models::import::{hwloc, nvidia_smi};
use halocast_models::{Machine, Topology};
use halocast_plan::hosts::expand;
use halocast_plan::layout::Layout;
use halocast_traces::allocation::JobHosts;

use crate::conformance::shared;
use crate::{Folder, json};

fn sample(name: &str) -> Option<String> {
    Some(shared()?.join("samples").join(name).to_str()?.to_owned())
}

fn text(name: &str) -> Option<String> {
    sample(name).map(|path| std::fs::read_to_string(path).unwrap())
}

fn switches(machine: &Machine) -> &[halocast_models::fabric::Switch] {
    let Topology::Graph(graph) = &machine.fabric.topology else { panic!("no graph") };
    graph.switches()
}

#[test]
fn slurm_topologies() {
    let Some(slurm) = sample("slurm") else { return };
    let folder = Folder::new();
    for (file, nodes, all, leaves) in [
        ("janus.conf", 1368, 80, 77),
        ("tara.conf", 10, 5, 4),
        ("circe.conf", 79, 5, 5),
        ("simulator-medium.conf", 234, 4, 3),
        ("four-levels.conf", 10_000, 529, 500),
        ("disconnected.conf", 40, 7, 5),
        ("topograph-tree.conf", 96, 19, 12),
        ("topograph-block.conf", 96, 12, 12),
        ("manual-block.conf", 128, 4, 4),
        ("manual-ring.conf", 16, 16, 16),
        ("manual.yaml", 4, 3, 2),
        ("manual.yaml --topology topo2", 16, 4, 4),
        ("manual.yaml --topology topo4", 16, 16, 16),
        ("manual.yaml --topology topo5", 32, 32, 32),
        ("topograph.yaml", 2, 2, 1),
    ] {
        let machine = folder.import(&format!("--slurm {slurm}/{file}"));
        let with_hosts =
            switches(&machine).iter().filter(|switch| !switch.hosts.is_empty()).count();
        assert_eq!(
            (machine.nodes, machine.network().unwrap().switches(), with_hosts),
            (nodes, all, leaves),
            "{file}"
        );
    }
    assert_eq!(
        folder.import(&format!("--slurm {slurm}/topograph.yaml")).hosts.list(),
        "Node[304-305]"
    );
    for flat in ["topo3", "topo3a"] {
        let machine =
            folder.import(&format!("--slurm {slurm}/manual.yaml --topology {flat} --hosts n[1-8]"));
        assert_eq!(machine.fabric.topology.name(), "flat");
    }
    for name in ["janus", "simulator-medium", "disconnected"] {
        let [file, printed] = ["conf", "scontrol.txt"]
            .map(|ending| folder.import(&format!("--slurm {slurm}/{name}.{ending}")));
        assert_eq!((file.hosts, file.fabric), (printed.hosts, printed.fabric));
    }
}

#[test]
fn host_lists_and_node_files() {
    let Some(table) = text("slurm/hostlists.tsv") else { return };
    for row in table.lines().skip(1) {
        let [list, slurm, python] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row}")
        };
        let ours = expand(list).map_or("ERROR".to_owned(), |names| match names.len() {
            many @ 100.. => format!("{many} names"),
            _ => names.join(","),
        });
        // Where the two differ, that Slurm is old, limited or wrong, except about blanks.
        assert_eq!(
            ours,
            if python == "same" || list.contains(' ') { slurm } else { python },
            "{list}"
        );
    }
    for (file, names) in [("hsn", "x4514c6s[1,0]b0n0"), ("hostmgmt", "x4318c6s[6,5]b0n0")] {
        let hosts =
            JobHosts::read(sample(&format!("pbs/aurora-{file}.nodefile")).unwrap().as_ref())
                .unwrap();
        let nodes =
            Folder::new().import(&format!("--hosts {names}")).nodes_of(&hosts.names).unwrap();
        assert_eq!(nodes.iter().map(|node| node.0).collect::<Vec<_>>(), [1, 0]);
    }
}

#[test]
fn infiniband_fabrics() {
    let Some(folder) = sample("infiniband") else { return };
    for (file, counts, cables, rate) in
        [("ndr-rails", [119, 40, 4], 532, 50e9), ("avakas-ports", [281, 25, 1], 288, 4e9)]
    {
        let machine = Folder::new().import(&format!("--ibnetdiscover {folder}/{file}.txt"));
        assert_eq!(
            [machine.nodes, machine.network().unwrap().switches(), machine.node.nics],
            counts
        );
        let links = switches(&machine).iter().flat_map(|switch| &switch.links);
        assert_eq!(
            (links.flat_map(|link| link.cables).sum::<u32>(), machine.nic.rate.value.0),
            (cables, rate)
        );
    }
}

#[test]
fn nodes() {
    // Version 1 of Lassen's file has four more NUMA nodes, which are its GPUs' memories.
    for (file, expected) in [
        ("lassen-v1", [2, 2, 40, 160, 4, 4]),
        ("lassen-v2", [2, 2, 40, 160, 4, 4]),
        ("tioga", [1, 4, 64, 128, 8, 4]),
        ("dgx2", [2, 2, 4, 4, 16, 0]),
        ("power8", [2, 2, 8, 16, 4, 0]),
        ("juwels-booster-v1", [2, 8, 48, 96, 4, 4]),
    ] {
        let Some(text) = text(&format!("hwloc/{file}.xml")) else { return };
        let node = hwloc::read(&text, file).unwrap();
        let (sockets, domains) = (node.sockets as usize, node.numa_domains as usize);
        assert_eq!(
            [
                sockets,
                domains,
                node.cores.len(),
                node.cores.concat().len(),
                node.gpus.len(),
                node.nics.len()
            ],
            expected,
            "{file}"
        );
    }
    for (file, gpus, nics, pairs) in [
        ("dgx1", 8, 4, &[(0, 12), (1, 8), (2, 8)][..]),
        ("pcie-4gpu", 4, 4, &[(0, 6)]),
        ("hgx-8gpu", 8, 10, &[(18, 28)]),
        ("a100-8gpu", 8, 0, &[(12, 28)]),
    ] {
        let node = nvidia_smi::read(&text(&format!("nvidia-smi/{file}.txt")).unwrap(), file, None)
            .unwrap();
        assert_eq!((node.gpus.len(), node.nics.len()), (gpus, nics));
        let links: Vec<_> = (0..gpus).flat_map(|gpu| &node.nvlinks[gpu][..gpu]).collect();
        for (count, pairs) in pairs {
            assert_eq!(links.iter().filter(|links| **links == count).count(), *pairs, "{file}");
        }
    }
}

#[test]
fn traffic() {
    let Some(samples) = sample("") else { return };
    let counted =
        |name| format!("matrix/{name}-64.size.csv --counts {samples}/matrix/{name}-64.count.csv");
    for (arguments, ranks, messages, bytes) in [
        ("monitoring/ompi4-split".to_owned(), 4, 80, 100_320u64),
        ("monitoring/ompi5-split/ring.2.prof".into(), 4, 80, 100_320),
        ("monitoring/ompi5-split --with-collectives".into(), 4, 88, 100_384),
        ("monitoring/ompi4-merged".into(), 4, 88, 100_384),
        ("matrix/ring_size_external.mat".into(), 4, 8, 100_320),
        ("matrix/ring_size_all.mat".into(), 4, 12, 100_480),
        (counted("amg"), 64, 1_257_257 - 1240, 5_431_711_224 - 44_640),
        (counted("cg"), 64, 1_279_232 - 15_808, 75_884_703_744 - 2_371_200_000),
        (counted("lulesh"), 64, 1_692_936, 20_161_171_008),
        ("matrix/lulesh-64.size.csv".into(), 64, 936, 20_161_171_008),
    ] {
        let prediction = json(&format!("predict traffic {samples}/{arguments}"));
        assert_eq!(
            ["ranks", "messages", "bytes"].map(|field| prediction[field].as_u64().unwrap()),
            [ranks, messages, bytes],
            "{arguments}"
        );
    }
}

#[test]
fn a_rank_order_is_written_as_grid_order_prints_it() {
    let Some(printed) = text("launch/grid_order-8x8x4") else { return };
    let lines: Vec<_> =
        printed.lines().filter(|line| !line.starts_with('#') && !line.is_empty()).collect();
    let mut slots = vec![0; 256];
    for (rank, slot) in lines.join(",").split(',').zip(0..) {
        slots[rank.parse::<usize>().unwrap()] = slot;
    }
    assert_eq!(slots[32], 4);
    let files = halocast_traces::launch::files(&Layout::new(2, 128, slots).unwrap(), &[], None);
    let order = files.iter().find(|file| file.name == "MPICH_RANK_ORDER").unwrap();
    assert_eq!(order.text.lines().collect::<Vec<_>>(), lines);
}
