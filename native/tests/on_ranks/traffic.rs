//! Plain messages, checked by content.

use halocast_native::mpi::{Communicator, Transfer};
use halocast_native::{Method, Traffic};
use halocast_plan::choices::{Algorithm, Calls};
use halocast_plan::layout::Layout;
use halocast_plan::traffic::Message;
use halocast_plan::units::{Bytes, Rank};
use halocast_plan::workload::Workload;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::calls::method;
use crate::{on_ranks, simulated};

pub fn of_any_sizes(ranks: &Communicator<'_>, layout: &Layout, calls: Calls) {
    let (rank, size) = (ranks.rank(), ranks.size());
    let mut random = ChaCha8Rng::seed_from_u64(4);
    let mut messages = Vec::new();
    for (from, to) in (0..size * size).map(|pair| (Rank(pair / size), Rank(pair % size))) {
        // Rank 2 takes no part, though a route may pass through it.
        if from != to && from.0 != 2 && to.0 != 2 && random.random_range(0..4) > 0 {
            let bytes = Bytes([1, 7, 60, 61, 120, 1001, 70_003][random.random_range(0..7)]);
            messages.push(Message { from, to, bytes });
        }
    }
    let own = messages.iter().rev().filter(|message| message.from == rank);
    let sends: Vec<_> = own.map(|message| (message.to, message.bytes)).collect();
    let workload = Workload::traffic(size, messages.clone()).unwrap();
    for algorithm in [Algorithm::Pairwise, Algorithm::CrystalRouter, Algorithm::NodeAware] {
        let method = method(algorithm, calls, layout);
        let mut traffic = Traffic::new(ranks, &sends, method).unwrap();
        for round in [0, 1] {
            let contents = |from: Rank, to: Rank, length: usize| -> Vec<u8> {
                let first = from.index() * 13 + to.index() * 29 + round;
                (first..first + length).map(|at| (at % 251) as u8).collect()
            };
            traffic
                .write(|to, message| message.copy_from_slice(&contents(rank, to, message.len())))
                .unwrap();
            traffic.exchange().unwrap();
            let expected = messages.iter().filter(|message| message.to == rank);
            let expected = expected.map(|message| {
                (message.from, contents(message.from, rank, message.bytes.0 as usize))
            });
            let arrived = traffic.read().unwrap().map(|(from, message)| (from, message.to_vec()));
            assert!(arrived.eq(expected), "{algorithm} with {calls} on rank {rank}");
        }
        assert_eq!(traffic.transfers(), simulated(&workload, method, rank), "{algorithm}");
    }
}

#[test]
fn a_message_over_2_gib_stays_one_message() {
    const LENGTH: usize = (1 << 31) + 12_345;
    let marks = [0, (1 << 31) - 2, (1 << 31) - 1, 1 << 31, LENGTH - 1];
    on_ranks(2, |world| {
        let (layout, bytes) = (Layout::block(2, 2).unwrap(), Bytes(LENGTH as u64));
        let sends = &[(Rank(1), bytes)][world.rank().index()..];
        let mut traffic = Traffic::new(world, sends, Method::pairwise(&layout)).unwrap();
        traffic
            .write(|_, message| {
                marks.into_iter().zip(1..).for_each(|(at, mark)| message[at] = mark)
            })
            .unwrap();
        traffic.exchange().unwrap();
        let expected = [Transfer::Send(Rank(1), bytes), Transfer::Receive(Rank(0), bytes)];
        assert_eq!(traffic.transfers(), [expected[world.rank().index()]]);
        let arrived: Vec<_> =
            traffic.read().unwrap().map(|(_, message)| marks.map(|at| message[at])).collect();
        assert_eq!(arrived, vec![[1, 2, 3, 4, 5]; world.rank().index()]);
    });
}
