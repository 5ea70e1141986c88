//! What a caller can ask of a set-up and of an operation.

use halocast_plan::boxes::Grid;
use halocast_plan::choices::{Algorithm, Calls};
use halocast_plan::layout::Layout;

use crate::mpi::Reduction;
use crate::setup::Copies;

/// How to set up. It must be the same on all ranks.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How the ranks exchange.
    pub choice: Choice,
    /// Treats all copies of a point but one as flagged, as gslib's `unique` does.
    pub unique: bool,
    /// Ends every operation with an allreduce, so that one rank's error is always returned on all.
    pub check_every_call: bool,
    /// The node of each rank. Without it, ranks that share memory form a node.
    pub layout: Option<Layout>,
    /// The grid that the ranks form, x fastest, which `by-axis` needs.
    pub grid: Option<Grid>,
}

/// How the algorithm and the calls are chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Choice {
    /// These. The default is `pairwise` and `send-recv`.
    Named(Algorithm, Calls),
    /// The fastest on the slowest rank, in a trial with one field of `f64`.
    Trial {
        /// Also tries algorithms after which copies of a point may differ in their last bits.
        allow_differing_copies: bool,
    },
}

impl Default for Choice {
    fn default() -> Self {
        Self::Named(Algorithm::default(), Calls::default())
    }
}

/// What the flags, which are the negative ids, mean to an operation. Without flags all three agree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Flagged entries are written but not read: gslib's transpose 0, and ogs's `NoTrans`.
    #[default]
    Plain,
    /// Flagged entries are read but not written: gslib's transpose 1, and ogs's `Trans`.
    Transposed,
    /// Flagged entries are read and written like any other: ogs's `Sym`.
    Symmetric,
}

/// Where an operation takes values from, and where it puts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Movement {
    /// From the entries to the entries.
    GatherScatter,
    /// From the entries to the compact vector of owned points.
    Gather,
    /// From the compact vector to the entries.
    Scatter,
}

/// A reduction and a mode. A [`Reduction`] alone converts into one that is not transposed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// How copies are combined.
    pub reduction: Reduction,
    /// Which copies are read and written.
    pub mode: Mode,
}

impl From<Reduction> for Operation {
    fn from(reduction: Reduction) -> Self {
        (reduction, Mode::Plain).into()
    }
}

impl From<(Reduction, Mode)> for Operation {
    fn from((reduction, mode): (Reduction, Mode)) -> Self {
        Self { reduction, mode }
    }
}

impl Movement {
    /// The copies read and those written, given which count as `unflagged`.
    pub(super) fn copies(self, mode: Mode, unflagged: Copies) -> [Copies; 2] {
        let [read, written] = match mode {
            Mode::Plain => [unflagged, Copies::All],
            Mode::Transposed => [Copies::All, unflagged],
            Mode::Symmetric => [Copies::All; 2],
        };
        match self {
            Self::GatherScatter => [read, written],
            Self::Gather => [read, Copies::Compact],
            Self::Scatter => [Copies::Compact, written],
        }
    }
}
