//! The probes. Most calls are in several, with different others, so that a fault can be laid on one.

#![allow(missing_docs, reason = "a variant without a comment is the MPI call of that name")]

use serde::{Deserialize, Serialize};

macro_rules! choices {
    ($($(#[$about:meta])* $name:ident { $($body:tt)* })*) => {$(
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name { $($body)* }
    )*};
}

choices! {
    Send { Send, Ssend, Isend, Issend }
    Receive { Recv, Irecv, Probe, Iprobe, Improbe }
    Completion { Wait, Waitall, Waitany, Waitsome, Test, Testall, Testany, Testsome }
    Collective {
        Bcast, Reduce, Allreduce, Scan, Exscan, ReduceScatterBlock, ReduceScatter, Gather, Gatherv,
        Scatter, Scatterv, Allgather, Allgatherv, Alltoall, Alltoallv, Alltoallw,
    }
    /// How a collective is called.
    Form { Blocking, InPlace, Nonblocking, /** Receiving into a derived type. */ MixedTypes }
    /// What a collective does with its values.
    Arithmetic { /** It moves bytes. */ None, IntegerSum, DoubleSum, IntegerMaximum }
    /// How the blocks of a neighbourhood collective are described.
    Spans { Alltoall, Alltoallv, Alltoallw }
    /// What synchronises a window.
    Epoch { Fence, /** Post, start, complete and wait. */ Peers, Lock, LockAll }
    Access { /** The window is made for each size, and has no traffic. */ None, Put, Get, Accumulate, FetchAndOp }
    Grouping { Dup, Split, SplitType }
    /// Some calls with a known answer.
    Probe {
        /// A message to the next rank.
        Message(Send, Receive, Completion),
        Sendrecv,
        Persistent,
        /// A receive that nothing matches, withdrawn, and then a message with its tag.
        Cancel,
        /// A message of a type made as for those over 2 GiB.
        DerivedType,
        /// Many small messages at once, sent before or after their receives are posted.
        Queue { late: bool },
        /// Rounds of a sparse exchange with one slow rank, each ended by a barrier or a reduction.
        Consensus { reduces: bool },
        Barrier { blocking: bool },
        Collective(Collective, Form, Arithmetic),
        /// On a ring, or else on a graph whose ranks have unequal numbers of senders and receivers.
        Neighbor { spans: Spans, blocking: bool, ring: bool },
        /// In memory from `MPI_Win_allocate`, or else given to `MPI_Win_create`.
        Window { allocated: bool, epoch: Epoch, access: Access },
        SharedWindow,
        Communicator(Grouping),
    }
}

/// `MPI_Reduce_scatter` from `ReduceScatter`, or `MPI_Ireduce_scatter` if it does not block.
fn call_name(prefix: &str, variant: impl std::fmt::Debug, blocking: bool) -> String {
    let mut words = format!("{}{prefix}", if blocking { "" } else { "i" });
    for (index, letter) in format!("{variant:?}").char_indices() {
        words.extend((index > 0 && letter.is_uppercase()).then_some('_'));
        words.push(letter.to_ascii_lowercase());
    }
    format!("MPI_{}{}", words[..1].to_uppercase(), &words[1..])
}

impl Collective {
    const ALL: [Self; 16] = {
        use Collective::*;
        [
            Bcast,
            Reduce,
            Allreduce,
            Scan,
            Exscan,
            ReduceScatterBlock,
            ReduceScatter,
            Gather,
            Gatherv,
            Scatter,
            Scatterv,
            Allgather,
            Allgatherv,
            Alltoall,
            Alltoallv,
            Alltoallw,
        ]
    };

    fn arithmetics(self) -> &'static [Arithmetic] {
        use Arithmetic::*;
        match self {
            Self::Allreduce => &[IntegerSum, DoubleSum, IntegerMaximum],
            Self::Reduce | Self::ReduceScatterBlock => &[IntegerSum, DoubleSum],
            Self::Scan | Self::Exscan | Self::ReduceScatter => &[IntegerSum],
            _ => &[None],
        }
    }
}

impl Probe {
    /// Every probe, the plainest of each kind first.
    pub fn all() -> Vec<Self> {
        use Completion::*;
        let mut all = vec![
            Self::Message(Send::Isend, Receive::Irecv, Waitall),
            Self::Message(Send::Send, Receive::Recv, Wait),
            Self::Message(Send::Send, Receive::Irecv, Wait),
            Self::Message(Send::Ssend, Receive::Recv, Wait),
            Self::Message(Send::Isend, Receive::Recv, Wait),
            Self::Message(Send::Issend, Receive::Irecv, Wait),
            Self::Sendrecv,
            Self::Persistent,
            Self::DerivedType,
            Self::Cancel,
        ];
        let probing = [Receive::Probe, Receive::Iprobe, Receive::Improbe];
        all.extend(probing.map(|receive| Self::Message(Send::Isend, receive, Wait)));
        let completions = [Waitany, Waitsome, Test, Testall, Testany, Testsome];
        all.extend(completions.map(|end| Self::Message(Send::Isend, Receive::Irecv, end)));
        for flag in [true, false] {
            all.extend([Self::Queue { late: flag }, Self::Consensus { reduces: flag }]);
            all.push(Self::Barrier { blocking: flag });
        }
        for kind in Collective::ALL {
            let arithmetics = kind.arithmetics();
            all.extend(arithmetics.iter().map(|&one| Self::Collective(kind, Form::Blocking, one)));
            let in_place = (kind != Collective::Bcast).then_some(Form::InPlace);
            let mixed = (kind == Collective::Alltoall).then_some(Form::MixedTypes);
            let forms = [in_place, Some(Form::Nonblocking), mixed].into_iter().flatten();
            all.extend(forms.map(|form| Self::Collective(kind, form, arithmetics[0])));
        }
        for spans in [Spans::Alltoall, Spans::Alltoallv, Spans::Alltoallw] {
            for (blocking, ring) in [(true, true), (false, true), (true, false), (false, false)] {
                all.push(Self::Neighbor { spans, blocking, ring });
            }
        }
        for allocated in [true, false] {
            let window = |(epoch, access)| Self::Window { allocated, epoch, access };
            let both = [Epoch::Fence, Epoch::Peers, Epoch::LockAll];
            all.extend(both.map(|epoch| window((epoch, Access::Put))));
            all.extend(both.map(|epoch| window((epoch, Access::Get))));
            all.push(window((Epoch::Fence, Access::None)));
        }
        let window = |epoch, access| Self::Window { allocated: true, epoch, access };
        all.extend([window(Epoch::Lock, Access::Put), window(Epoch::Fence, Access::Accumulate)]);
        all.extend([window(Epoch::LockAll, Access::FetchAndOp), Self::SharedWindow]);
        all.extend([Grouping::Dup, Grouping::Split, Grouping::SplitType].map(Self::Communicator));
        all
    }

    /// The calls that it tests: those that move the data, and then the others.
    pub fn calls(self) -> Vec<String> {
        let plain = |variant: &dyn std::fmt::Debug| call_name("", variant, true);
        let (first, others) = match self {
            Self::Message(send, receive, completion) => {
                let waits = matches!(send, Send::Isend | Send::Issend) || receive == Receive::Irecv;
                let mut calls = vec![plain(&send), plain(&receive)];
                match receive {
                    Receive::Probe | Receive::Iprobe => calls.push("MPI_Recv".into()),
                    Receive::Improbe => calls.push("MPI_Mrecv".into()),
                    _ => {}
                }
                calls.extend(waits.then(|| plain(&completion)));
                return calls;
            }
            Self::Sendrecv => (None, "Sendrecv"),
            Self::Cancel => (None, "Cancel Irecv Wait Sendrecv"),
            Self::Persistent => (None, "Send_init Recv_init Startall Waitall Request_free"),
            Self::DerivedType => (None, "Type_contiguous Type_create_struct Type_commit Sendrecv"),
            Self::Queue { .. } => (None, "Isend Irecv Waitall"),
            Self::Consensus { reduces: true } => (None, "Issend Iprobe Recv Iallreduce Test"),
            Self::Consensus { reduces: false } => (None, "Issend Iprobe Recv Ibarrier Test"),
            Self::Barrier { blocking: true } => (None, "Barrier"),
            Self::Barrier { blocking: false } => (None, "Ibarrier Wait"),
            Self::Collective(kind, Form::Nonblocking, _) => {
                (Some(call_name("", kind, false)), "Wait")
            }
            Self::Collective(kind, ..) => (Some(plain(&kind)), ""),
            Self::Neighbor { spans, blocking, .. } => (
                Some(call_name("neighbor_", spans, blocking)),
                if blocking {
                    "Dist_graph_create_adjacent"
                } else {
                    "Dist_graph_create_adjacent Wait"
                },
            ),
            Self::Window { allocated, epoch, access } => {
                let synchronising = match epoch {
                    Epoch::Fence => "fence",
                    Epoch::Peers => "post start complete wait",
                    Epoch::Lock => "lock unlock",
                    Epoch::LockAll => "lock_all sync flush unlock_all",
                };
                let making = if allocated { "allocate" } else { "create" };
                let words = [making].into_iter().chain(synchronising.split(' ')).chain(["free"]);
                let moving = (access != Access::None).then(|| plain(&access));
                return moving
                    .into_iter()
                    .chain(words.map(|word| format!("MPI_Win_{word}")))
                    .collect();
            }
            Self::SharedWindow => (
                None,
                "Win_allocate_shared Win_shared_query Win_lock_all Win_sync Win_unlock_all Win_free",
            ),
            Self::Communicator(grouping) => (Some(call_name("comm_", grouping, true)), "Comm_free"),
        };
        let others = others.split_whitespace().map(|name| format!("MPI_{name}"));
        first.into_iter().chain(others).collect()
    }

    /// What sets it apart from other probes of its calls.
    pub fn particulars(self) -> Option<String> {
        let words: &[&str] = match self {
            Self::Queue { late: true } => &["a deep queue of unexpected messages"],
            Self::Queue { late: false } => &["a deep queue of posted receives"],
            Self::Consensus { .. } => &["rounds of a sparse exchange with one slow rank"],
            Self::Neighbor { ring: false, .. } => &["unequal numbers of senders and receivers"],
            Self::Window { access: Access::None, .. } => &["no traffic"],
            Self::Collective(_, form, arithmetic) => &[
                match form {
                    Form::InPlace => "in place",
                    Form::MixedTypes => "mixed types",
                    Form::Blocking | Form::Nonblocking => "",
                },
                match arithmetic {
                    Arithmetic::None => "",
                    Arithmetic::IntegerSum => "sum of int32",
                    Arithmetic::DoubleSum => "sum of double",
                    Arithmetic::IntegerMaximum => "maximum of uint64",
                },
            ],
            _ => &[],
        };
        let words: Vec<_> = words.iter().copied().filter(|words| !words.is_empty()).collect();
        (!words.is_empty()).then(|| words.join("; "))
    }

    /// Whether one rank has a part of its own.
    pub fn has_root(self) -> bool {
        use Collective::*;
        matches!(self, Self::Collective(Bcast | Reduce | Gather | Gatherv | Scatter | Scatterv, ..))
    }

    /// Whether a rank's buffer has a block for every rank.
    pub fn grows_with_ranks(self) -> bool {
        use Collective::*;
        matches!(self, Self::Collective(kind, ..) if !matches!(kind, Bcast | Reduce | Allreduce | Scan | Exscan))
    }

    /// The bytes of one value. Sizes are multiples of it.
    pub fn unit(self) -> u32 {
        match self {
            Self::Collective(_, _, Arithmetic::IntegerSum)
            | Self::Window { access: Access::Accumulate, .. } => 4,
            Self::Collective(_, _, Arithmetic::DoubleSum | Arithmetic::IntegerMaximum) => 8,
            Self::Queue { .. } => super::QUEUED_BYTES,
            _ => 1,
        }
    }

    /// Its size, if it has only one.
    pub fn only_size(self) -> Option<u32> {
        match self {
            Self::Barrier { .. } | Self::Communicator(_) => Some(0),
            Self::Window { access: Access::FetchAndOp, .. } => Some(4),
            _ => None,
        }
    }

    /// Whether a case takes long at any size, so that few sizes are tried.
    pub fn is_slow(self) -> bool {
        matches!(
            self,
            Self::Queue { .. }
                | Self::Cancel
                | Self::Consensus { .. }
                | Self::SharedWindow
                | Self::Window { access: Access::None, .. }
        )
    }

    /// Whether libraries that take device buffers take them in these calls, as plans make them.
    pub fn takes_device_buffers(self) -> bool {
        match self {
            Self::Window { allocated, epoch, access } => {
                !allocated && epoch == Epoch::Peers && matches!(access, Access::Put | Access::Get)
            }
            Self::Barrier { .. } | Self::SharedWindow | Self::Communicator(_) => false,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_spelled_as_in_the_standard() {
        let calls: Vec<_> = Probe::all().into_iter().flat_map(Probe::calls).collect();
        let some = "MPI_Ireduce_scatter_block MPI_Ineighbor_alltoallw MPI_Neighbor_alltoallv MPI_Bcast \
                    MPI_Fetch_and_op MPI_Comm_split_type MPI_Win_fence MPI_Issend MPI_Iallreduce";
        for call in some.split(' ') {
            assert!(calls.iter().any(|known| known == call), "{call}");
        }
    }
}
