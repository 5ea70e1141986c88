//! The names of a machine's nodes.

use std::sync::Arc;

use halocast_plan::hosts::{compress, expand};
use halocast_plan::units::Node;
use rustc_hash::FxHashMap;

use crate::file::Section;
use crate::{Machine, MachineError};

/// Each node's name, in the order of their numbers; or no names at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Hosts(Arc<[String]>);

/// A list of hosts that are not distinct nodes of the machine.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what its variant means")]
pub enum HostError {
    #[error("{machine} has no host `{host}`; its hosts are {known:.200}")]
    Unknown { host: String, machine: String, known: String },
    #[error("{machine} has no node {number}; its nodes are numbered from 0 to {last}")]
    NoSuchNumber { number: String, machine: String, last: u32 },
    #[error("`{0}` and `{1}` are the same node; name each node in one way")]
    SameNode(String, String),
    #[error("{listed} hosts are more than the {nodes} nodes of {machine}")]
    TooMany { listed: usize, machine: String, nodes: u32 },
}

impl Hosts {
    pub(crate) fn new(names: Vec<String>) -> Self {
        Self(names.into())
    }

    /// The names; none for a machine whose nodes have only numbers.
    pub fn names(&self) -> &[String] {
        &self.0
    }

    /// The names as one host list.
    pub fn list(&self) -> String {
        compress(self.0.iter().map(String::as_str))
    }

    pub(crate) fn numbers(&self) -> FxHashMap<&str, u32> {
        self.0.iter().map(String::as_str).zip(0..).collect()
    }

    pub(crate) fn read(root: &mut Section, nodes: Option<u32>) -> Result<Self, MachineError> {
        let Some(list) = root.text("hosts")? else {
            return Ok(Self::default());
        };
        let hosts = Self::new(expand(list).map_err(|fix| root.error("hosts", &fix.to_string()))?);
        let (numbers, listed) = (hosts.numbers(), hosts.0.len());
        if let Some((name, _)) = hosts.0.iter().zip(0..).find(|(name, at)| numbers[&***name] != *at)
        {
            return Err(root.error("hosts", &format!("`{name}` is listed twice; remove one")));
        }
        if let Some(nodes) = nodes.filter(|&nodes| nodes as usize != listed) {
            let fix = format!("these are {listed} names for {nodes} nodes; make the two agree");
            return Err(root.error("hosts", &fix));
        }
        Ok(hosts)
    }
}

/// A host's name without its domain, its letter case, or a suffix that only picks a network.
pub(crate) fn short_name(name: &str) -> String {
    if name.parse::<std::net::Ipv4Addr>().is_ok() {
        return name.to_owned();
    }
    let name = name.split('.').next().unwrap_or(name).to_ascii_lowercase();
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let host = ["-hsn", "-ib", "-opa"].iter().find_map(|network| stem.strip_suffix(network));
    // In `gpu-ib07` the number is the host's own.
    host.filter(|host| host.ends_with(|letter: char| letter.is_ascii_digit()))
        .unwrap_or(&name)
        .to_owned()
}

/// Whether all of `hosts` are numbers, and so stand for nodes unless the machine has such names.
pub fn are_numbers(hosts: &[String]) -> bool {
    hosts.iter().all(|host| host.bytes().all(|byte| byte.is_ascii_digit()))
}

/// The position of each of `hosts` among `known`: by its whole name, or else by its short name.
pub(crate) fn match_names(known: &[String], hosts: &[String]) -> Vec<Option<u32>> {
    let whole: FxHashMap<&str, u32> = known.iter().map(String::as_str).zip(0..).collect();
    let short = std::cell::LazyCell::new(|| {
        let mut short = FxHashMap::default();
        for (name, at) in known.iter().zip(0..) {
            short.entry(short_name(name)).and_modify(|shared| *shared = None).or_insert(Some(at));
        }
        short
    });
    let find =
        |host: &String| whole.get(&**host).copied().or_else(|| *short.get(&short_name(host))?);
    hosts.iter().map(find).collect()
}

impl Machine {
    /// The nodes that `hosts` name or number, in their order. Where the machine has no names, named
    /// hosts are taken to be its first nodes.
    pub fn nodes_of(&self, hosts: &[String]) -> Result<Vec<Node>, HostError> {
        let (machine, by_number) = (|| self.name.clone(), are_numbers(hosts));
        if self.hosts.0.is_empty() && !by_number {
            let (listed, nodes) = (hosts.len(), self.nodes);
            return match listed <= nodes as usize {
                true => Ok((0..listed as u32).map(Node).collect()),
                false => Err(HostError::TooMany { listed, machine: machine(), nodes }),
            };
        }
        let mut taken = FxHashMap::default();
        let node = |(host, named): (&String, Option<u32>)| {
            let numbered = || host.parse().ok().filter(|&number| by_number && number < self.nodes);
            let node = named.or_else(numbered).ok_or_else(|| {
                let (host, machine) = (host.clone(), machine());
                match by_number {
                    true => HostError::NoSuchNumber { number: host, machine, last: self.nodes - 1 },
                    false => HostError::Unknown { host, machine, known: self.hosts.list() },
                }
            })?;
            match taken.insert(node, host.clone()) {
                Some(other) => Err(HostError::SameNode(other, host.clone())),
                None => Ok(Node(node)),
            }
        };
        hosts.iter().zip(match_names(&self.hosts.0, hosts)).map(node).collect()
    }
}
