//! Ping-pongs, rings and halos.

use std::sync::Arc;

use super::builder::{Builder, Moves, Side, Transfers, copy};
use crate::phase::{Matching, Place, Transfer};
use crate::teams::Teams;
use crate::units::Bytes;

impl Builder<'_> {
    /// The first of each pair sends a burst, and then the second does.
    pub(super) fn ping_pong(&mut self, pairs: &Arc<Teams>, messages: u32, reversed: bool) {
        let bytes = self.collective.bytes;
        for sender in 0..2 {
            let pairs = pairs.clone();
            let transfers = move |rank, side, visit: Transfers<'_>| {
                let on_side =
                    pairs.seat(rank).filter(|seat| (seat.index == sender) == (side == Side::Send));
                let Some(seat) = on_side else { return };
                let start = if side == Side::Send { Place::INPUT } else { Place::OUTPUT };
                for message in 0..u64::from(messages) {
                    visit(Transfer { peer: seat.ahead(1), at: start + bytes * message, bytes });
                }
            };
            let matching = if reversed { Matching::Reversed } else { Matching::InOrder };
            self.round(matching, transfers, |_, _| {});
        }
    }

    /// For each axis in turn, a message to the left and one to the right. Both arrays have the left's
    /// message and then the right's, axis after axis.
    pub(super) fn along_rings(&mut self, axes: &[Arc<Teams>]) {
        let mut next = Bytes(0);
        for (rings, bytes) in axes.iter().zip(self.collective.faces()) {
            let (left, right) = (next, next + bytes);
            next += bytes * 2;
            let (for_transfers, for_moves) = (rings.clone(), rings.clone());
            let transfers = move |rank, side, visit: Transfers<'_>| {
                let Some(seat) = for_transfers.seat(rank).filter(|seat| seat.members.len() > 1)
                else {
                    return;
                };
                let mut both = [(seat.behind(1), left), (seat.ahead(1), right)];
                // What is sent first goes left and so comes from the right, which matters in a ring of two.
                if side == Side::Receive {
                    both.reverse();
                }
                let start = if side == Side::Send { Place::INPUT } else { Place::OUTPUT };
                for (peer, offset) in both {
                    visit(Transfer { peer, at: start + offset, bytes });
                }
            };
            let moves = move |rank, visit: Moves<'_>| {
                if for_moves.seat(rank).is_some_and(|seat| seat.members.len() == 1) {
                    copy(visit, Place::INPUT + left, Place::OUTPUT + right, bytes);
                    copy(visit, Place::INPUT + right, Place::OUTPUT + left, bytes);
                }
            };
            match rings.largest() {
                1 => self.moves(moves),
                _ => self.round(Matching::Mixed, transfers, moves),
            }
        }
    }
}
