//! Collectives of only some ranks, as on a communicator that was split.

use std::sync::Arc;

use super::LibraryCall;
use super::builder::Builder;
use crate::layout::Layout;
use crate::levels::Level;
use crate::phase::Phase;
use crate::units::Bytes;

/// An allreduce of a short `vector` within each part at `level`, by recursive doubling.
pub(crate) fn allreduce_within(
    level: Level,
    vector: Bytes,
    layout: &Layout,
) -> Vec<Arc<dyn Phase>> {
    let mut builder = Builder::new(LibraryCall::Allreduce(vector).collective(), layout);
    let work = builder.loaded_workspace();
    builder.doubling_allreduce(&layout.teams(level), &work);
    builder.finish().0
}
