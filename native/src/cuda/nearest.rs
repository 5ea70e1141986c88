//! Gives each rank of a host a GPU: as evenly as possible, and then as near as possible.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::path::Path;

use rustc_hash::FxBuildHasher;

use super::CudaError;
use super::driver::{Device, visible_devices};
use super::error::agree;
use crate::Error;
use crate::mpi::{Communicator, Reduction};
use crate::topology::cpus;

/// The distance of a GPU that is local to none of a rank's CPUs.
const FARTHEST: u64 = 1000;

/// A GPU that a rank may use: a name, never 0, that all ranks share for it, and its distance.
type Candidate = [u64; 2];

pub(super) fn choose(communicator: &Communicator<'_>) -> Result<Device, Error> {
    let survey = visible_devices().and_then(|devices| {
        let addresses = devices.iter().map(|device| device.pci_address());
        let addresses = addresses.collect::<Result<Vec<_>, CudaError>>()?;
        Ok((devices, candidates(Path::new("/"), &addresses)))
    });
    let (devices, own) = agree(communicator, survey)?;
    let host = communicator.on_this_host()?;
    let [width] = host.reduce(Reduction::Maximum, [own.len() as u64])?;
    let (width, rank) = (width as usize, host.rank().index());
    let mut row = vec![[0; 2]; width * host.size() as usize];
    row[width * rank..][..own.len()].copy_from_slice(&own);
    let mut table = row.clone();
    host.reduce_into(Reduction::Sum, row.as_flattened(), table.as_flattened_mut())?;
    let listed = |row: &[Candidate]| row.iter().take_while(|[name, _]| *name != 0).count();
    let rows: Vec<_> = table.chunks(width).map(|row| &row[..listed(row)]).collect();
    Ok(devices[assign(&rows)[rank]])
}

/// The distance is the share of the process's CPUs that are not local to the GPU. Where Linux does
/// not say, all GPUs are equally near.
fn candidates(root: &Path, pci_addresses: &[String]) -> Vec<Candidate> {
    let read = |path: &str| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let allowed = cpus::allowed(root);
    let candidate = |address: &String| {
        let address = address.to_lowercase();
        let local =
            cpus::parse_list(&read(&format!("sys/bus/pci/devices/{address}/local_cpulist")));
        let remote = allowed.difference(&local).count() as u64;
        let distance = FARTHEST * remote / allowed.len().max(1) as u64;
        [FxBuildHasher.hash_one(address) | 1, distance]
    };
    pci_addresses.iter().map(candidate).collect()
}

/// Which of its candidates each rank takes.
///
/// This is a minimum-cost flow by successive shortest paths: each rank joins the least loaded GPU that
/// it can reach, if need be by moving earlier ranks on, along the path that adds the least distance.
fn assign(ranks: &[&[Candidate]]) -> Vec<usize> {
    let mut taken: Vec<usize> = Vec::new();
    for (newcomer, own) in ranks.iter().enumerate() {
        // For each GPU: the distance added by bringing it one more rank, that rank, and its choice.
        let mut paths = BTreeMap::new();
        for (choice, &[gpu, distance]) in own.iter().enumerate() {
            paths.insert(gpu, (distance as i64, newcomer, choice));
        }
        let mut improved = true;
        while std::mem::take(&mut improved) {
            for (rank, &current) in taken.iter().enumerate() {
                let [from, saved] = ranks[rank][current];
                let Some(&(so_far, ..)) = paths.get(&from) else {
                    continue;
                };
                for (choice, &[to, distance]) in ranks[rank].iter().enumerate() {
                    let added = so_far - saved as i64 + distance as i64;
                    if paths.get(&to).is_none_or(|best| added < best.0) {
                        paths.insert(to, (added, rank, choice));
                        improved = true;
                    }
                }
            }
        }
        let on = |gpu| (0..newcomer).filter(|&rank| ranks[rank][taken[rank]][0] == gpu).count();
        let ends = paths.iter().map(|(&gpu, &path)| (on(gpu), path));
        let mut step = ends.min_by_key(|&(load, (added, _, choice))| (load, added, choice));
        while let Some((load, (_, rank, choice))) = step.take() {
            if rank == newcomer {
                taken.push(choice);
            } else {
                let left = ranks[rank][std::mem::replace(&mut taken[rank], choice)][0];
                step = Some((load, paths[&left]));
            }
        }
    }
    taken
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// As on Polaris, the GPUs are numbered against the NUMA domains.
    const GPUS: [(&str, &str); 4] = [
        ("0000:07:00.0", "24-31,56-63"),
        ("0000:46:00.0", "16-23,48-55"),
        ("0000:85:00.0", "8-15,40-47"),
        ("0000:C7:00.0", "0-7,32-39"),
    ];

    /// The GPU of each rank, from its CPUs and the GPUs that it sees.
    fn on_fake_host(ranks: &[(&str, &[usize])]) -> Vec<usize> {
        let root = tempfile::tempdir().unwrap();
        let write = |directory: String, name: &str, text: String| {
            let directory = root.path().join(directory);
            std::fs::create_dir_all(&directory).unwrap();
            std::fs::write(directory.join(name), text).unwrap();
        };
        for (address, local) in GPUS {
            let directory = format!("sys/bus/pci/devices/{}", address.to_lowercase());
            write(directory, "local_cpulist", format!("{local}\n"));
        }
        let survey = |&(allowed, visible): &(&str, &[usize])| {
            let status = format!("Cpus_allowed:\tff\nCpus_allowed_list:\t{allowed}\n");
            write("proc/self".into(), "status", status);
            let addresses: Vec<_> = visible.iter().map(|&gpu| GPUS[gpu].0.into()).collect();
            candidates(root.path(), &addresses)
        };
        let rows: Vec<_> = ranks.iter().map(survey).collect();
        let choices = assign(&rows.iter().map(Vec::as_slice).collect::<Vec<_>>());
        (ranks.iter().zip(choices).map(|(rank, choice)| rank.1[choice])).collect()
    }

    #[test]
    fn ranks_take_the_nearest_gpus_that_keep_the_balance() {
        let all = |lists: &[&'static str]| {
            let ranks = lists.iter().map(|&list| (list, &[0, 1, 2, 3][..]));
            on_fake_host(&ranks.collect::<Vec<_>>())
        };
        assert_eq!(all(&["0-7", "8-15", "16,48", "63"]), [3, 2, 1, 0]);
        assert_eq!(all(&["0-63"; 6]), [0, 1, 2, 3, 0, 1]);
        assert_eq!(all(&["0", "1", "2", "3"]), [3, 0, 1, 2]);
        assert_eq!(all(&["0-63", "24"]), [1, 0]);
        assert_eq!(all(&["", ""]), [0, 1]);
        assert_eq!(on_fake_host(&[("0", &[1, 3]), ("8", &[3])]), [1, 3]);
    }

    #[test]
    fn no_assignment_is_more_even_or_as_even_and_nearer() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let mut row = || {
                let visible = random.random_range(1..16);
                let gpus = (0..4).filter(|gpu| visible >> gpu & 1 == 1);
                gpus.map(|gpu| [gpu + 1, random.random_range(0..4)]).collect()
            };
            let rows: [Vec<Candidate>; 5] = std::array::from_fn(|_| row());
            let score = |choices: &[usize]| {
                let (mut loads, mut total) = ([0u64; 5], 0);
                for (row, choice) in rows.iter().zip(choices) {
                    let [gpu, distance] = *row.get(*choice)?;
                    loads[gpu as usize] += 1;
                    total += distance;
                }
                Some((loads.iter().map(|load| load * load).sum::<u64>(), total))
            };
            let every = (0..1 << 10).map(|code| [0, 2, 4, 6, 8].map(|shift| code >> shift & 3));
            let best = every.filter_map(|choices| score(&choices)).min();
            assert_eq!(score(&assign(&rows.each_ref().map(Vec::as_slice))), best);
        }
    }
}
