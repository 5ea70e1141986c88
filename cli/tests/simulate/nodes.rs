//! Imported nodes: each rank gets the cores, GPU and NIC that sit together.

use crate::Folder;

/// Two sockets of two cores with interleaved CPU numbers. GPU 0 and `mlx5_0` are on the second.
pub fn hwloc(version: u32) -> String {
    let socket = |socket: u32| {
        let core = |core: u32| {
            let threads = [0, 4].map(|thread| {
                format!("<object type='PU' os_index='{}'/>", socket + 2 * core + thread)
            });
            format!("<object type='Core'>{}</object>\n", threads.concat())
        };
        let (device, verbs) = (1 - socket, if version == 3 { 48 } else { 3 });
        let inside = format!(
            "{}{}<object type='Bridge'>\n<object type='PCIDev' pci_busid='0000:0{device}:00.0' pci_type='0302 [10de:20b0]'/>\n\
             <object type='PCIDev' pci_type='0207 [15b3:101b]'>\n\
             <object type='OSDev' name='mlx5_{device}' osdev_type='{verbs}'/></object></object>\n",
            core(0),
            core(1)
        );
        let numa = "object type='NUMANode' cpuset='0x55' local_memory='1000000000'";
        match version {
            1 => format!("<{numa}><object type='Socket'>\n{inside}</object></object>\n"),
            _ => format!("<object type='Package'><{numa}/>\n{inside}</object>\n"),
        }
    };
    let version = if version == 1 { String::new() } else { format!(" version='{version}.0'") };
    format!(
        "<?xml version='1.0'?>\n<!DOCTYPE topology SYSTEM 'hwloc.dtd'>\n<topology{version}>\n\
         <object type='Machine' allowed_cpuset='0x000000ff'>\n{}{}</object></topology>\n",
        socket(0),
        socket(1)
    )
}

/// The same node, as `nvidia-smi` prints it.
pub const NVIDIA_SMI: &str = "\t\x1b[4mGPU0\tGPU1\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity\x1b[0m\n\
    GPU0\t X \tNV4\tPIX\tSYS\t1,3,5,7\t1\nGPU1\tNV4\t X \tSYS\tPIX\t0,2,4,6\t0\n\
    NIC0\tPIX\tSYS\t X \tSYS\nNIC1\tSYS\tPIX\tSYS\t X \n\nNIC Legend:\n\n  NIC0: mlx5_0\n  NIC1: mlx5_1\n";

#[test]
fn every_version_of_hwloc_gives_each_rank_its_nearest_devices() {
    for version in 1..=3 {
        let folder = Folder::new().with("node.xml", hwloc(version)).with("smi.txt", NVIDIA_SMI);
        let machine = folder.import("--hwloc node.xml --nvidia-smi smi.txt --nodes 2");
        let node = &machine.node;
        assert_eq!(
            [node.sockets, node.numa_domains, node.cores, node.gpus, node.nics],
            [2, 2, 4, 2, 2]
        );
        assert_eq!(
            (node.memory.value.0, machine.gpu.as_ref().unwrap().peer_rate.value.0),
            (2_000_000_000, 100e9)
        );
        for (position, ranks, cpus, device) in
            [(0, 2, "0,2,4,6", 1), (1, 2, "1,3,5,7", 0), (1, 4, "2,6", 1), (2, 4, "1,5", 0)]
        {
            let at = node.position(position, ranks);
            assert_eq!((at.gpu, at.nic), (Some(device), device));
            assert_eq!(node.affinity.cpu_list(node.cores_of(position, ranks)).unwrap(), cpus);
        }
    }
}

#[test]
fn nvidia_smi_alone_places_the_devices() {
    let node = Folder::new().with("smi.txt", NVIDIA_SMI).import("--nvidia-smi smi.txt").node;
    assert_eq!(node.affinity.nic_names, ["mlx5_0", "mlx5_1"]);
    assert_eq!((node.position(0, 2).gpu, node.position(0, 2).nic), (Some(1), 1));
    assert_eq!(node.affinity.cpu_list(node.cores_of(0, 2)).unwrap(), "0,2,4,6");
}
