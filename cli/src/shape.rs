//! Works out a job's nodes and ranks from whichever of them the user gave.

use anyhow::{Result, ensure};
use halocast_plan::layout::{Layout, check_rank_count};
use halocast_traces::job::JobOptions;

/// The job in block order.
///
/// `ranks` is the count that the user or the workload fixed, and `full_node` what a node holds by
/// default. With nothing fixed the job is one node, or `most_ranks` if that is less.
pub fn block_layout(
    options: &JobOptions,
    ranks: Option<u32>,
    full_node: u32,
    most_ranks: u64,
) -> Result<Layout> {
    let per_node = options.ranks_per_node.unwrap_or(full_node);
    Ok(match (options.nodes, ranks, options.ranks_per_node) {
        (None, None, None) => {
            Layout::block(most_ranks.clamp(1, full_node.into()) as u32, per_node)?
        }
        (nodes, None, _) => {
            let ranks = u64::from(nodes.unwrap_or(1)) * u64::from(per_node);
            Layout::block(check_rank_count(ranks)?, per_node)?
        }
        (None, Some(ranks), _) => Layout::block(ranks, per_node)?,
        (Some(nodes), Some(ranks), Some(_)) => {
            let filled = ranks.div_ceil(per_node);
            ensure!(
                filled == nodes,
                "{ranks} ranks at {per_node} per node take {filled} nodes, not {nodes}; \
                 change --nodes or --ranks-per-node, or leave one out"
            );
            Layout::block(ranks, per_node)?
        }
        (Some(nodes), Some(ranks), None) => {
            ensure!(nodes <= ranks, "{ranks} ranks cannot occupy {nodes} nodes; use fewer nodes");
            let (each, spare, per_node) = (ranks / nodes, ranks % nodes, ranks.div_ceil(nodes));
            let slots = |node| node * per_node..node * per_node + each + u32::from(node < spare);
            Layout::new(nodes, per_node, (0..nodes).flat_map(slots).collect())?
        }
    })
}

#[cfg(test)]
mod tests {
    use halocast_plan::units::Node;

    use super::*;

    fn occupancy(
        nodes: Option<u32>,
        ranks: Option<u32>,
        ranks_per_node: Option<u32>,
    ) -> Result<Vec<usize>> {
        let options = JobOptions { nodes, ranks_per_node, ..JobOptions::default() };
        let layout = block_layout(&options, ranks, 4, 3)?;
        Ok((0..layout.nodes()).map(|node| layout.ranks_on(Node(node)).len()).collect())
    }

    #[test]
    fn any_two_counts_give_the_third() {
        assert_eq!(occupancy(None, None, None).unwrap(), [3]);
        assert_eq!(occupancy(Some(2), None, None).unwrap(), [4, 4]);
        assert_eq!(occupancy(None, Some(9), None).unwrap(), [4, 4, 1]);
        assert_eq!(occupancy(None, Some(5), Some(2)).unwrap(), [2, 2, 1]);
        assert_eq!(occupancy(Some(4), Some(6), None).unwrap(), [2, 2, 1, 1]);
        assert_eq!(occupancy(Some(2), Some(5), Some(3)).unwrap(), [3, 2]);
    }

    #[test]
    fn counts_that_disagree_are_refused() {
        assert!(occupancy(Some(2), Some(9), Some(4)).is_err());
        assert!(occupancy(Some(4), Some(4), Some(4)).is_err());
        assert!(occupancy(Some(4), Some(3), None).is_err());
    }
}
