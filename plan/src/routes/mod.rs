//! Sparse algorithms. Each is a route: for a hop, a holder and a destination, the next holder.

mod by_axis;
mod crystal;
mod node_aware;
mod pairwise;

pub(crate) use self::node_aware::leader_position;
use crate::choices::Algorithm;
use crate::error::PlanError;
use crate::layout::Layout;
use crate::units::Rank;
use crate::workload::Outline;

/// The way of each contribution from its origin to a rank that needs it.
///
/// After each hop a holder sums the contributions that it has for one point and one class, and sends
/// that sum once to each next holder. A route must therefore bring to a holder the same origins for
/// every destination that the holder serves; the [checker](crate::checker) tests this on data.
pub trait Route: Sync {
    /// The number of hops after which everything has arrived.
    fn hops(&self) -> usize;

    /// Who holds, after `hop`, what `holder` has for `destination`. That may be `holder` itself.
    fn next(&self, hop: usize, holder: Rank, destination: Rank) -> Rank;

    /// Contributions of different classes stay apart until they arrive, and are then summed in the
    /// order of their classes.
    fn class(&self, _origin: Rank) -> u32 {
        0
    }

    /// A rank to which `holder` sends in `hop` even when it has nothing for it.
    fn standing_partner(&self, _hop: usize, _holder: Rank) -> Option<Rank> {
        None
    }

    /// Calls `next` for many pairs, at the price of one dynamic call.
    fn next_of_each(&self, hop: usize, holders: &[Rank], destinations: &[Rank], next: &mut [Rank]) {
        for ((next, &holder), &destination) in next.iter_mut().zip(holders).zip(destinations) {
            *next = self.next(hop, holder, destination);
        }
    }
}

/// The route of `algorithm`, or `None` where it is a library call or a schedule.
pub fn route<'a>(
    algorithm: Algorithm,
    outline: Outline,
    layout: &'a Layout,
) -> Result<Option<Box<dyn Route + 'a>>, PlanError> {
    outline.allows(algorithm)?;
    Ok(Some(match algorithm {
        _ if matches!(outline, Outline::Collective(_)) => return Ok(None),
        Algorithm::CrystalRouter => Box::new(crystal::CrystalRouter::new(layout.ranks())),
        Algorithm::ByAxis => {
            Box::new(by_axis::ByAxis::new(outline.grid().ok_or(PlanError::ByAxisNeedsGrid)?))
        }
        Algorithm::NodeAware => Box::new(node_aware::NodeAware::new(layout)),
        Algorithm::Pairwise => Box::new(pairwise::Pairwise::new(layout.ranks())),
        _ => return Ok(None),
    }))
}

impl Algorithm {
    /// Whether the messages change when ranks move to other nodes.
    pub fn depends_on_placement(self) -> bool {
        use Algorithm::*;
        matches!(self, NodeAware | NodeAwareLinear | Hierarchical | HierarchicalLinear)
            || self.forms_groups()
    }
}
