//! The shell commands that build a cluster. They hold numbers, and no text of the user's.
//!
//! Each node is a namespace with one interface. All links are in one more namespace, each a pair of
//! virtual interfaces whose first end is shaped. A packet is routed anew whenever it leaves a link.

use std::collections::BTreeSet;

use super::wiring::{Link, Stop, Wiring};

/// A private file system hides the host's, so that all files end with the cluster.
pub const PRIVATE: &str = "/dev/shm";

/// What the script prints once the cluster is up.
pub const READY: &str = "ready";

/// From the range that RFC 2544 reserves for benchmarks.
pub const SUBNET: &str = "198.18.0.0/24";

/// Without ARP a frame is addressed to its sender, so all interfaces have this one address.
const HARDWARE_ADDRESS: &str = "02:00:00:00:00:01";

/// The time of a full packet on the slowest link. Shorter packets cost more CPU time, and longer
/// ones let more bytes through a link that has been idle.
const PACKET_SECONDS: f64 = 0.5e-3;
const PAYLOAD_RANGE: (f64, f64) = (1024.0, 32768.0);

/// IP and TCP without options, which is also the whole of an acknowledgement.
const HEADER_BYTES: u32 = 40;
const ETHERNET_BYTES: u32 = 14;

/// The packets that a new connection sends at once. Nothing is lost, so its window only grows.
const FIRST_WINDOW: u32 = 32;

/// The longest queue that the kernel gives an interface. It holds 32 MiB or more.
const QUEUE_PACKETS: u32 = 32_767;

/// What a node's TCP needs in order to send at a steady rate. Large buffers keep it going while its
/// ranks wait for a CPU.
const TCP_SETTINGS: [(&str, &str); 9] = [
    ("tcp_congestion_control", "reno"),
    ("tcp_slow_start_after_idle", "0"),
    ("tcp_no_metrics_save", "1"),
    ("tcp_timestamps", "0"),
    ("tcp_sack", "0"),
    ("tcp_early_retrans", "0"),
    ("tcp_wmem", "4096 4194304 16777216"),
    ("tcp_rmem", "4096 4194304 16777216"),
    ("ip_default_ttl", "255"),
];

pub fn address(node: u32) -> String {
    format!("198.18.0.{}", node + 1)
}

/// The program that Open MPI takes for `ssh`.
pub fn agent() -> String {
    format!("{PRIVATE}/agent")
}

/// The options with which `nsenter` enters, and `unshare` makes, the node at `address`.
pub fn node_namespaces(address: &str) -> [String; 2] {
    ["net", "uts"].map(|kind| format!("--{kind}={PRIVATE}/{kind}-{address}"))
}

impl Stop {
    /// The interface through which a packet goes there.
    fn entrance(self) -> String {
        match self {
            Self::Node(node) => format!("node{node}"),
            Self::Link(link) => format!("in{link}"),
        }
    }

    /// The interface on which a packet comes from there.
    fn exit(self) -> String {
        match self {
            Self::Node(_) => self.entrance(),
            Self::Link(link) => format!("out{link}"),
        }
    }

    /// The routing tables of packets that come from there, and that are to go there.
    fn tables(self) -> [usize; 2] {
        let number = match self {
            Self::Node(node) => 2 * node as usize,
            Self::Link(link) => 2 * link + 1,
        };
        // The kernel's own tables have numbers below 256.
        [256 + 2 * number, 257 + 2 * number]
    }
}

/// Runs `lines` in one process of `ip` or `tc`.
fn batch(program: &str, lines: &[String]) -> String {
    format!("{program} -batch - <<END\n{}\nEND", lines.join("\n"))
}

/// The bytes of a full packet where the slowest link has this rate.
pub fn payload(slowest: f64) -> u32 {
    (slowest * PACKET_SECONDS).clamp(PAYLOAD_RANGE.0, PAYLOAD_RANGE.1) as u32
}

pub fn build(wiring: &Wiring) -> String {
    let slowest = wiring.links.iter().map(|link| link.rate.0).fold(f64::MAX, f64::min);
    let payload = payload(slowest);
    let device = format!(
        "address {HARDWARE_ADDRESS} mtu {} gso_max_segs 1 txqueuelen {QUEUE_PACKETS}",
        payload + HEADER_BYTES
    );
    let (agent, [net, uts]) = (agent(), node_namespaces("$host"));
    let mut script = vec![
        format!("mount -t tmpfs halocast {PRIVATE}"),
        format!("echo '#!/bin/sh\nhost=$1\nshift\nexec nsenter {net} {uts} sh -c \"$*\"' >{agent}"),
        format!("chmod +x {agent}"),
        "echo 1 >/proc/sys/net/ipv4/ip_forward".into(),
        "for which in all default; do echo 0 >/proc/sys/net/ipv4/conf/$which/rp_filter; done"
            .into(),
    ];
    script.extend((0..wiring.nodes).map(|node| add_node(node, &device)));
    script.push(batch("ip", &connect(wiring, &device)));
    script.push(batch("tc", &shape(wiring, payload)));
    // The shell reads the whole group before it starts, and no command may read the shell's input.
    format!("set -e\n{{\n{}\necho {READY}\n}} </dev/null\n", script.join("\n"))
}

fn add_node(node: u32, device: &str) -> String {
    let (address, port) = (address(node), Stop::Node(node).entrance());
    let [net, uts] = node_namespaces(&address);
    let settings =
        TCP_SETTINGS.map(|(key, value)| format!("echo {value} >/proc/sys/net/ipv4/{key}"));
    let inside = [
        "link set lo up".into(),
        format!("address add {address}/24 dev eth0 noprefixroute"),
        "link set eth0 arp off up".into(),
        format!(
            "route add {SUBNET} dev eth0 initcwnd {FIRST_WINDOW} \
             quickack 1 rto_min 10s"
        ),
    ];
    format!(
        ": >{PRIVATE}/net-{address} >{PRIVATE}/uts-{address}\n\
         unshare {net} {uts} sh -ec 'hostname {port}; {}'\n\
         ip link add name {port} {device} type veth peer name eth0 {device} netns {PRIVATE}/net-{address}\n{}",
        settings.join("; "),
        batch(&format!("nsenter {net} ip"), &inside)
    )
}

fn connect(wiring: &Wiring, device: &str) -> Vec<String> {
    let (links, mut lines) = ((0..wiring.links.len()).map(Stop::Link), Vec::new());
    for stop in (0..wiring.nodes).map(Stop::Node).chain(links) {
        let (entrance, exit) = (stop.entrance(), stop.exit());
        if entrance != exit {
            lines.push(format!(
                "link add name {entrance} {device} type veth peer name {exit} {device}"
            ));
            lines.push(format!("link set {exit} arp off up"));
        }
        lines.push(format!("link set {entrance} arp off up"));
        lines.push(format!("rule add priority 2 iif {exit} table {}", stop.tables()[0]));
    }
    lines.extend(wiring.next.iter().map(|(&(last, to), next)| {
        format!("route add {} dev {} table {}", address(to), next.entrance(), last.tables()[0])
    }));
    let detours: BTreeSet<_> = wiring.exceptions.values().collect();
    lines.extend(detours.into_iter().map(|next| {
        format!("route add default dev {} table {}", next.entrance(), next.tables()[1])
    }));
    lines.extend(wiring.exceptions.iter().map(|(&(last, from, to), next)| {
        let (exit, from, to) = (last.exit(), address(from), address(to));
        format!("rule add priority 1 iif {exit} from {from} to {to} table {}", next.tables()[1])
    }));
    lines
}

/// A link's rate is that of its payload. Each pair of nodes has a queue with no rate of its own, and
/// these borrow the link's in turn. In one queue, a node's messages would leave one after another.
///
/// Acknowledgements pass unshaped, as a real fabric's credits do: behind the other direction's data
/// they would starve their own connection.
fn shape(wiring: &Wiring, payload: u32) -> Vec<String> {
    let frame = payload + HEADER_BYTES + ETHERNET_BYTES;
    let mut lines = Vec::new();
    for (link, Link { rate, pairs }) in wiring.links.iter().enumerate() {
        let device = format!("dev {}", Stop::Link(link).entrance());
        let bits = (8.0 * rate.0 * f64::from(frame) / f64::from(payload)).round();
        // The shaper makes up for a late timer by at most this much.
        let burst = (rate.0 * PACKET_SECONDS).max(frame.into()).round();
        let ceiling = format!("ceil {bits}bit cburst {burst} quantum {frame}");
        let filter = format!("filter add {device} parent 1: priority 1 protocol ip");
        lines.extend([
            format!("qdisc add {device} root handle 1: htb default 2"),
            format!("class add {device} parent 1: classid 1:1 htb rate {bits}bit burst {burst} {ceiling}"),
            format!("{filter} handle 2: u32 divisor 256"),
            // An IP header has its packet's length at byte 2, and its destination at byte 16.
            format!("{filter} u32 match u16 {HEADER_BYTES} 0xffff at 2 flowid 1:0"),
            format!("{filter} u32 match u32 0 0 hashkey mask 0xff at 16 link 2:"),
        ]);
        for (class, &(from, to)) in (2..).zip(pairs) {
            let (source, bucket) = (address(from), to + 1);
            lines.extend([
                format!("class add {device} parent 1:1 classid 1:{class:x} htb rate 8bit burst 1 {ceiling}"),
                format!("{filter} u32 ht 2:{bucket:x}: match ip src {source} flowid 1:{class:x}"),
            ]);
        }
    }
    lines
}
