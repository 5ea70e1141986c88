//! One exchange as the engines see it: who sends what to whom, and on which terms.

use halocast_plan::phase::{Matching, Phase};
use halocast_plan::table::{MessageTable, Row};
use halocast_plan::units::{Bytes, Rank};
use smallvec::SmallVec;

use crate::tariff::TermsId;

#[derive(Clone, Copy)]
pub(crate) enum Pattern<'a> {
    Listed(&'a MessageTable),
    Round(&'a dyn Phase, u32),
}

#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub(crate) pattern: Pattern<'a>,
    pub(crate) terms: TermsId,
    /// The messages of all ranks. For a round, the mean over its phase.
    pub(crate) messages: u64,
}

impl<'a> Exchange<'a> {
    /// Its table, if that counts the messages of each pair.
    #[inline(always)]
    pub(crate) fn repeated(&self) -> Option<&'a MessageTable> {
        match self.pattern {
            Pattern::Listed(table) if table.is_counted() => Some(table),
            _ => None,
        }
    }

    /// Visits the receiver and size of each message of `rank`, in the order of sending.
    #[inline(always)]
    pub(crate) fn for_each_send(&self, rank: Rank, mut visit: impl FnMut(Rank, Bytes)) {
        // One loop for both, so that `visit` is inlined.
        let (mut peers, mut sizes) = (SmallVec::<[Rank; 8]>::new(), SmallVec::<[Bytes; 8]>::new());
        let row = match self.pattern {
            Pattern::Listed(table) => table.sends(rank),
            Pattern::Round(phase, round) => {
                phase.for_each_send(round, rank, &mut |send| {
                    peers.push(send.peer);
                    sizes.push(send.bytes);
                });
                Row { peers: &peers, sizes: &sizes }
            }
        };
        for (to, bytes) in row.iter() {
            visit(to, bytes);
        }
    }

    #[inline]
    pub(crate) fn matching(&self) -> Matching {
        match self.pattern {
            Pattern::Listed(_) => Matching::Mixed,
            Pattern::Round(phase, _) => phase.matching(),
        }
    }

    /// Whether even an eager sender stays until its bytes have left. Rounds send to the same peer again
    /// and again, and MPI keeps such messages in order, where links would share themselves among them.
    #[inline]
    pub(crate) fn is_paced(&self) -> bool {
        matches!(self.pattern, Pattern::Round(..))
    }

    /// Visits messages like those that `rank` receives. A table has them by sender, so there it is taken
    /// to get what it sends, as in any gather-scatter, unless it sends nothing.
    pub(crate) fn for_each_likely_receive(&self, rank: Rank, mut visit: impl FnMut(Rank, Bytes)) {
        match self.pattern {
            Pattern::Listed(table) => {
                let sends = table.sends(rank);
                let row = if sends.peers.is_empty() { table.receives(rank) } else { sends };
                row.iter().for_each(|(peer, bytes)| visit(peer, bytes));
            }
            Pattern::Round(phase, round) => {
                phase.for_each_receive(round, rank, &mut |one| visit(one.peer, one.bytes));
            }
        }
    }

    /// The number of messages that `rank` receives.
    #[inline]
    pub(crate) fn receives(&self, rank: Rank) -> u64 {
        match self.pattern {
            Pattern::Listed(table) => table.received(rank).messages,
            Pattern::Round(phase, round) => {
                let mut count = 0;
                phase.for_each_receive(round, rank, &mut |_| count += 1);
                count
            }
        }
    }
}
