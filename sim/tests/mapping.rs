//! The mapping of any traffic, against counts made here from the slots alone.

use halocast_models::{Endpoint, Machine, Tier};
use halocast_plan::choices::Allocation;
use halocast_plan::layout::Layout;
use halocast_plan::table::MessageTable;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Node, Rank};
use halocast_sim::mapping::map;
use halocast_sim::site::Site;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const TREE: &str = "[fabric]\ntopology = 'fat-tree'\nchildren = [8]\ntaper = [2]";

fn machine(rest: &str) -> Machine {
    Machine::from_toml(&format!("format = 1\nnodes = 64\n{rest}"), "test").unwrap()
}

fn table(ranks: u32, messages: impl IntoIterator<Item = (u32, u32, u64)>) -> MessageTable {
    let message =
        |(from, to, bytes)| Message { from: Rank(from), to: Rank(to), bytes: Bytes(bytes) };
    MessageTable::from_messages(ranks, messages.into_iter().map(message).collect())
}

/// A halo of 26 neighbours, whose ranks each hold a block of `cells`. `seed` shuffles them.
fn halo(grid: [i64; 3], cells: [u64; 3], periodic: bool, seed: Option<u64>) -> MessageTable {
    let ranks = grid.iter().product::<i64>();
    let mut names: Vec<u32> = (0..ranks as u32).collect();
    if let Some(seed) = seed {
        names.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    }
    let mut messages = Vec::new();
    for (rank, way) in (0..ranks).flat_map(|rank| (0..27).map(move |way| (rank, way))) {
        let at = [rank % grid[0], rank / grid[0] % grid[1], rank / grid[0] / grid[1]];
        let step = [way % 3 - 1, way / 3 % 3 - 1, way / 9 - 1];
        let exists = |axis: usize| {
            (periodic && grid[axis] > 1) || (0..grid[axis]).contains(&(at[axis] + step[axis]))
        };
        if (0..3).all(exists) {
            let [x, y, z] = [0, 1, 2].map(|axis| (at[axis] + step[axis]).rem_euclid(grid[axis]));
            let bytes = (0..3).filter(|&axis| step[axis] == 0).map(|axis| cells[axis]).product();
            messages.push((
                names[rank as usize],
                names[((z * grid[1] + y) * grid[0] + x) as usize],
                bytes,
            ));
        }
    }
    table(ranks as u32, messages)
}

/// Points in a square, which talk to those nearby.
fn scattered_points(ranks: u32, seed: u64) -> (MessageTable, Vec<[f64; 2]>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let points: Vec<[f64; 2]> = (0..ranks).map(|_| random.random()).collect();
    let reach = 4.0 / f64::from(ranks);
    let pairs = (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to)));
    let messages = pairs.filter_map(|(from, to)| {
        let [one, other] = [from, to].map(|rank| points[rank as usize]);
        let overlap = 1.0 - ((one[0] - other[0]).powi(2) + (one[1] - other[1]).powi(2)) / reach;
        (overlap > 0.0).then_some((from, to, (overlap * 1e4) as u64 + 1))
    });
    (table(ranks, messages), points)
}

fn mapped(machine: &Machine, table: &MessageTable, per_node: u32) -> Layout {
    let block = Layout::block(table.ranks(), per_node).unwrap();
    let site = Site::new(machine, &block, Allocation::Contiguous, 0).unwrap();
    let layout = map(&site, &block, &[table], 0).unwrap();
    let mut slots = layout.slots().to_vec();
    slots.sort_unstable();
    assert_eq!(slots, block.slots());
    layout
}

/// The bytes that leave their part, in all and from the busiest.
fn leaving(table: &MessageTable, part: impl Fn(Rank) -> u32) -> (u64, u64) {
    let mut bytes = vec![0; table.ranks() as usize];
    for message in table.messages().filter(|message| part(message.from) != part(message.to)) {
        bytes[part(message.from) as usize] += message.bytes.0;
    }
    (bytes.iter().sum(), bytes.into_iter().max().unwrap())
}

#[test]
fn a_grid_gets_the_best_bricks_however_it_is_numbered() {
    let machine = machine(&format!("[node]\nsockets = 2\ncores = 64\n{TREE}"));
    let cases = [
        ([8, 8, 8], [32, 32, 32], 64),
        ([12, 8, 6], [16, 16, 16], 24),
        ([16, 4, 8], [40, 20, 20], 32),
        ([24, 16, 1], [32, 32, 1], 16),
    ];
    for ((grid, cells, per_node), periodic) in
        cases.into_iter().flat_map(|case| [(case, false), (case, true)])
    {
        let (natural, [x, y, z]) =
            (halo(grid, cells, periodic, None), grid.map(|side| side as u32));
        let divisors = |side: u32| (1..=side).filter(move |length| side.is_multiple_of(*length));
        let bricks = divisors(x)
            .flat_map(|a| divisors(y).flat_map(move |b| divisors(z).map(move |c| [a, b, c])));
        let cut = |[a, b, c]: [u32; 3]| {
            leaving(&natural, |Rank(rank)| {
                (rank / x / y / c * (y / b) + rank / x % y / b) * (x / a) + rank % x / a
            })
            .0
        };
        let best = bricks
            .filter(|brick| brick.iter().product::<u32>() == per_node)
            .map(cut)
            .min()
            .unwrap();
        for table in [&natural, &halo(grid, cells, periodic, Some(5))] {
            let layout = mapped(&machine, table, per_node);
            let found = leaving(table, |rank| layout.node(rank).0).0;
            assert!(found <= best, "{grid:?}, periodic {periodic}: {found} > {best}");
        }
    }
}

#[test]
fn scattered_points_do_better_than_tiles_of_their_coordinates_on_any_threads() {
    let machine = machine(&format!("[node]\nsockets = 2\ncores = 64\n{TREE}"));
    let (table, points) = scattered_points(1024, 1);
    let mut order: Vec<usize> = (0..1024).collect();
    order.sort_by(|&one, &other| points[one][0].total_cmp(&points[other][0]));
    for strip in order.chunks_mut(256) {
        strip.sort_by(|&one, &other| points[one][1].total_cmp(&points[other][1]));
    }
    let mut tiles = vec![0; 1024];
    (0..).zip(order).for_each(|(slot, rank)| tiles[rank] = slot);
    let on_threads = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| mapped(&machine, &table, 64))
    };
    let layout = on_threads(1);
    assert_eq!(layout, on_threads(3));
    for slots in [32, 64, 512] {
        let found = leaving(&table, |rank| layout.slots()[rank.index()] / slots);
        let tiled = leaving(&table, |rank| tiles[rank.index()] / slots);
        assert!(found.0 < tiled.0 && found.1 < tiled.1, "{slots}: {found:?} against {tiled:?}");
    }
}

#[test]
fn ranks_that_talk_to_other_nodes_are_spread_over_the_nics() {
    // Two cliques, which only their first four ranks join.
    let within = (0..32).flat_map(|from| (0..16).map(move |to| (from, from / 16 * 16 + to, 1000)));
    let joined = (0..32)
        .filter(|rank| rank % 16 < 4)
        .flat_map(|from| (0..4).map(move |to| (from, from / 16 * 16 + to, 9000)));
    let between = (0..4).flat_map(|rank| [(rank, rank + 16, 3000), (rank + 16, rank, 3000)]);
    let table = table(32, within.chain(joined).chain(between));
    let layout = mapped(
        &machine(
            "[node]\ncores = 16\nnics = 4\nmemory_rate = '10 TB/s'\n[fabric]\ntopology = 'flat'",
        ),
        &table,
        16,
    );
    let mut nics: Vec<u32> =
        (0..4).flat_map(|rank| [rank, rank + 16]).map(|rank| layout.slots()[rank] / 4).collect();
    nics.sort_unstable();
    assert_eq!(nics, Vec::from_iter(0..8));
}

#[test]
fn the_busiest_cable_of_a_torus_is_relieved() {
    let machine = machine(
        "[node]\ncores = 1\n[fabric]\ntopology = 'torus'\ndimensions = [8, 8]\nlink_rate = '1 GB/s'",
    );
    let (table, network) =
        (halo([8, 8, 1], [64, 64, 1], true, Some(2)), machine.network().unwrap());
    let busiest = |layout: &Layout| {
        let mut loads = vec![0; network.links() as usize];
        for Message { from, to, bytes } in table.messages() {
            let [from, to] =
                [from, to].map(|rank| Endpoint { node: Node(layout.node(rank).0), nic: 0 });
            network.route(from, to, &mut |link| {
                loads[link.0 as usize] += bytes.0 * u64::from(network.tier(link) != Tier::Nic);
            });
        }
        loads.into_iter().max().unwrap()
    };
    let (found, shuffled) =
        (busiest(&mapped(&machine, &table, 1)), busiest(&Layout::block(64, 1).unwrap()));
    assert!(2 * found < shuffled, "{found} against {shuffled}");
}

#[test]
fn any_traffic_gets_one_rank_for_each_slot() {
    let machine =
        machine(&format!("[node]\nsockets = 2\ncaches = 4\ncores = 16\nnics = 2\n{TREE}"));
    for seed in 0..150 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let per_node = random.random_range(1..=16);
        let ranks = random.random_range(1..=per_node * 12);
        let (count, hubs) = (random.random_range(0..ranks * 4), random.random_range(1..=ranks));
        let message = |_| {
            let bytes = (1u64 << random.random_range(0..if seed % 2 == 0 { 45 } else { 3 })) - 1;
            (random.random_range(0..ranks), random.random_range(0..hubs), bytes)
        };
        mapped(&machine, &table(ranks, (0..count).map(message)), per_node);
    }
}
