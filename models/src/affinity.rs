//! Where in a node its GPUs and NICs sit, and how the operating system numbers its cores.

use std::ops::Range;

use halocast_plan::hosts::{compress, expand, is_name};

use crate::file::Section;
use crate::{Entry, MachineError, NodeModel};

/// What is known of a node beyond its counts. Each list is empty, or has an item for each of its
/// devices. Cores count from 0 in hwloc's logical order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Affinity {
    /// For each hardware thread, the system's CPU number on each core.
    pub cpus: Vec<Vec<u32>>,
    /// The cores nearest to each GPU.
    pub gpu_cores: Vec<Range<u32>>,
    /// The NIC nearest to each GPU.
    pub gpu_nics: Vec<u32>,
    /// The cores nearest to each NIC.
    pub nic_cores: Vec<Range<u32>>,
    /// Each NIC's device, such as `mlx5_0` or `cxi0`.
    pub nic_names: Vec<String>,
}

/// Reads a list such as `0-15,32`.
pub(crate) fn read_numbers(list: &str) -> Option<Vec<u32>> {
    let number = |text: &String| text.parse().ok().filter(|&number| number < 1 << 20);
    expand(list).ok()?.iter().map(number).collect()
}

fn number_list(numbers: impl Iterator<Item = u32>) -> String {
    let numbers: Vec<_> = numbers.map(|number| number.to_string()).collect();
    compress(numbers.iter().map(String::as_str)).replace(['[', ']'], "")
}

/// `index` of `of`, as one of `onto`.
pub(crate) fn scale(index: u32, of: u32, onto: u32) -> u32 {
    (u64::from(index) * u64::from(onto) / u64::from(of.max(1))) as u32
}

/// Part `index` of `cores` cut into `parts`; at least one core.
pub(crate) fn share(cores: &Range<u32>, index: u32, parts: u32) -> Range<u32> {
    let edge = |index| cores.start + scale(index, parts, cores.end - cores.start);
    edge(index)..edge(index + 1).max(edge(index) + 1)
}

/// The device that comes `turn`th along the cores.
fn in_core_order(homes: &[Range<u32>], turn: u32) -> u32 {
    let mut devices: Vec<u32> = (0..homes.len() as u32).collect();
    devices.sort_by_key(|&device| homes[device as usize].start);
    devices.get(turn as usize).copied().unwrap_or(turn)
}

impl Affinity {
    /// The GPU of rank `position` among `ranks`, of a node with `gpus`.
    pub(crate) fn gpu(&self, position: u32, ranks: u32, gpus: u32) -> u32 {
        in_core_order(&self.gpu_cores, scale(position, ranks, gpus))
    }

    /// Its share of the cores next to `gpu`, if every GPU can have some of its own.
    pub(crate) fn cores_beside(&self, gpu: u32) -> Option<Range<u32>> {
        let home = self.gpu_cores.get(gpu as usize)?;
        let sharing =
            |homes: &[Range<u32>], home| homes.iter().filter(|&other| other == home).count() as u32;
        let is_own = |home: &Range<u32>| {
            let apart = |other: &Range<u32>| other.end <= home.start || home.end <= other.start;
            self.gpu_cores.iter().all(|other| other == home || apart(other))
                && self.gpu_cores.iter().filter(|&other| other == home).count() <= home.len()
        };
        let before = sharing(&self.gpu_cores[..gpu as usize], home);
        self.gpu_cores
            .iter()
            .all(is_own)
            .then(|| share(home, before, sharing(&self.gpu_cores, home)))
    }

    /// The NIC for `core`: the NICs next to it share their cores evenly. Where none is, the NIC
    /// that comes `turn`th.
    pub(crate) fn nic(&self, core: u32, turn: u32) -> u32 {
        let is_near = |nic: &u32| self.nic_cores[*nic as usize].contains(&core);
        let near: Vec<u32> = (0..self.nic_cores.len() as u32).filter(is_near).collect();
        let Some(home) = near.first().map(|&nic| &self.nic_cores[nic as usize]) else {
            return in_core_order(&self.nic_cores, turn);
        };
        near[scale(core - home.start, home.end - home.start, near.len() as u32) as usize]
    }

    /// The system's CPU numbers of `cores`, as `taskset` takes them, if they are known.
    pub fn cpu_list(&self, cores: Range<u32>) -> Option<String> {
        let of_thread = |cpus: &Vec<u32>| cpus[cores.start as usize..cores.end as usize].to_vec();
        let mut cpus: Vec<u32> = self.cpus.iter().flat_map(of_thread).collect();
        cpus.sort_unstable();
        (!cpus.is_empty()).then(|| number_list(cpus.into_iter()))
    }

    pub(crate) fn read(section: &mut Section, node: &NodeModel) -> Result<Self, MachineError> {
        let NodeModel { cores, gpus, nics, .. } = *node;
        let run = |text: &str| {
            let numbers = read_numbers(text)?;
            let run = *numbers.first()?..numbers.last()? + 1;
            (run.end <= cores && run.clone().eq(numbers)).then_some(run)
        };
        let runs = format!("a run of cores below {cores}, such as \"0-{}\"", cores - 1);
        let thread = |text: &str| read_numbers(text).filter(|cpus| cpus.len() == cores as usize);
        let nic = |text: &str| text.trim().parse().ok().filter(|&nic| nic < nics);
        let name = |text: &str| is_name(text).then(|| text.to_owned());
        Ok(Self {
            cpus: list(section, "cpus", None, thread, &format!("a list of {cores} CPU numbers"))?,
            gpu_cores: list(section, "gpu_cores", Some(gpus), run, &runs)?,
            gpu_nics: list(section, "gpu_nics", Some(gpus), nic, &format!("a NIC below {nics}"))?,
            nic_cores: list(section, "nic_cores", Some(nics), run, &runs)?,
            nic_names: list(section, "nic_names", Some(nics), name, "a device's name")?,
        })
    }

    pub(crate) fn entries(&self) -> Vec<Entry> {
        let runs = |runs: &[Range<u32>]| runs.iter().cloned().map(number_list).collect();
        let lists: [(_, Vec<String>); 5] = [
            ("node.cpus", self.cpus.iter().map(|cpus| number_list(cpus.iter().copied())).collect()),
            ("node.gpu_cores", runs(&self.gpu_cores)),
            ("node.gpu_nics", self.gpu_nics.iter().map(u32::to_string).collect()),
            ("node.nic_cores", runs(&self.nic_cores)),
            ("node.nic_names", self.nic_names.clone()),
        ];
        let given = lists.into_iter().filter(|(_, items)| !items.is_empty());
        given.map(|(key, items)| Entry::exact(key, format!("{items:?}"))).collect()
    }
}

/// The list at `key`, which has `length` items if it is there.
fn list<T>(
    section: &mut Section,
    key: &'static str,
    length: Option<u32>,
    read: impl Fn(&str) -> Option<T>,
    wanted: &str,
) -> Result<Vec<T>, MachineError> {
    let texts = section.texts(key)?;
    if let Some(length) = length.filter(|&length| ![0, length as usize].contains(&texts.len())) {
        return Err(section.error(key, &format!("give {length} items, one for each device")));
    }
    let fix = || section.error(key, &format!("each item is {wanted}"));
    texts.into_iter().map(|text| read(text).ok_or_else(fix)).collect()
}
