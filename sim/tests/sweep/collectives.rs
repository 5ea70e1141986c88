//! Collectives that are large enough for the fast engine to sample their rounds or to sum their loads.

use halocast_plan::collective::{Collective, Kind};

use super::*;

fn trial(seed: u64, scale: u32) -> Trial {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let (machine_name, machine) = machine(random, scale);
    let (kind, algorithm, ranks) = pick(
        random,
        &[
            (Collective::ALLTOALL, Algorithm::Linear, 150),
            (Collective::ALLTOALL, Algorithm::LinearRankOrder, 150),
            (Collective::ALLTOALL, Algorithm::Pairwise, 400),
            (Collective::ALLTOALL, Algorithm::NodeAwareLinear, 512),
            (Kind::Allreduce, Algorithm::Ring, 400),
            (Kind::Allgather, Algorithm::Ring, 400),
            (Kind::Allgather, Algorithm::NeighborExchange, 600),
        ],
    );
    let ranks = (ranks + pick(random, &[0, 10, 48])) * scale;
    let per_node = pick(random, &[1, 2, 4, 8, 16]).max(ranks.div_ceil(machine.nodes));
    let block = Bytes(pick(random, &[8, 512, 4096, 65_536]));
    let bytes = if kind == Kind::Allreduce { block * ranks.into() } else { block };
    let any_buffers = pick(random, &[Buffers::Host, Buffers::Staged, Buffers::Device]);
    let buffers = if machine.gpu.is_some() { any_buffers } else { Buffers::Host };
    let placement =
        pick(random, &[Placement::Block, Placement::Block, Placement::Cyclic, Placement::Random]);
    let allocation = pick(random, &[Allocation::Contiguous, Allocation::Scattered]);

    let workload = Workload::Collective { collective: Collective::new(kind, bytes), ranks };
    let slots = Layout::block(ranks, per_node).unwrap();
    let site = Site::new(&machine, &slots, allocation, seed).unwrap();
    let layout = arrange(placement, &site, &site.locate(slots), &workload, seed).unwrap();
    let choices = Choices { algorithm, buffers, ..Choices::default() };
    let plan = Plan::new(&workload, choices, &layout).unwrap();
    let [fast, exact] = [Engine::Fast, Engine::Exact]
        .map(|engine| predict(&site, &layout, &workload, &plan, engine).unwrap().seconds);
    let job = format!(
        "seed {seed}: {} of {bytes}, {algorithm}, {buffers}, {placement}, {allocation}, {ranks} ranks at {per_node} on {machine_name}",
        kind.name()
    );
    Trial { error: fast.0 / exact.0 - 1.0, algorithm, job }
}

#[test]
fn long_and_dense_phases_are_as_near() {
    sweep("0..12x1", trial);
}
