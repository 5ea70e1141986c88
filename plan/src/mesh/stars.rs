//! Finds every vertex, edge and face of a mesh, with the elements that hold it.
//!
//! The elements round a vertex are its star. An edge or face is found in the star of its lowest
//! vertex, so no table of edges or faces is built, and stars can be walked in parallel.

use rayon::prelude::*;

use super::MeshError;
use super::reorder::Reordered;

/// Stars in one parallel task. It is fixed so that no result depends on the number of threads.
const STARS_PER_TASK: usize = 8192;

/// One element's view of an entity.
#[derive(Clone, Copy)]
pub(super) struct Holder {
    pub element: u32,
    /// The element's corner at the entity's lowest vertex.
    pub corner: u8,
    /// A bit for each of the element's axes along which the entity extends.
    pub axes: u8,
}

/// The star of every vertex.
pub(super) struct Stars<'a> {
    reordered: &'a Reordered,
    starts: Vec<u32>,
    /// Element times 8 plus corner.
    members: Vec<u32>,
}

/// Buffers that one task reuses from star to star.
#[derive(Default)]
pub(super) struct Scratch {
    corners: Vec<[u32; 8]>,
    pairs: Vec<u64>,
    holders: Vec<Holder>,
}

impl<'a> Stars<'a> {
    pub fn new(reordered: &'a Reordered) -> Self {
        let mesh = &reordered.mesh;
        let mut starts = vec![0u32; mesh.vertex_count as usize + 2];
        for &vertex in &mesh.vertices {
            starts[vertex as usize + 2] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut members = vec![0; mesh.vertices.len()];
        for (element, corners) in mesh.vertices.chunks_exact(mesh.corners).enumerate() {
            for (corner, &vertex) in corners.iter().enumerate() {
                let next = &mut starts[vertex as usize + 1];
                members[*next as usize] = (element * 8 + corner) as u32;
                *next += 1;
            }
        }
        Self { reordered, starts, members }
    }

    fn members(&self, vertex: u32) -> &[u32] {
        let vertex = vertex as usize;
        &self.members[self.starts[vertex] as usize..self.starts[vertex + 1] as usize]
    }

    /// The element of `member`, as the mesh's file numbers it.
    fn element_in_file(&self, member: u32) -> u32 {
        self.reordered.elements[member as usize / 8] + 1
    }

    fn vertex_in_file(&self, vertex: u32) -> u32 {
        self.reordered.vertices[vertex as usize] + 1
    }

    /// Runs `task` on consecutive runs of vertices in parallel. The lowest run's error wins.
    pub fn map_runs<T: Send>(
        &self,
        task: impl Fn(std::ops::Range<u32>) -> Result<T, MeshError> + Sync,
    ) -> Result<Vec<T>, MeshError> {
        let count = self.reordered.mesh.vertex_count;
        let results: Vec<_> = (0..count)
            .into_par_iter()
            .step_by(STARS_PER_TASK)
            .map(|first| task(first..count.min(first + STARS_PER_TASK as u32)))
            .collect();
        results.into_iter().collect()
    }

    /// Calls `visit(dimension, holders)` for the vertex, and for each edge and 3D face of which it
    /// is the lowest vertex.
    ///
    /// Any two elements of a conforming mesh meet in one vertex, one edge or one face. That holds
    /// exactly when all holders of each pair of vertices agree on what the pair is: an edge, the
    /// diagonal of one and the same face, or the diagonal of a single element.
    pub fn for_each_entity(
        &self,
        vertex: u32,
        scratch: &mut Scratch,
        mut visit: impl FnMut(usize, &[Holder]),
    ) -> Result<(), MeshError> {
        let members = self.members(vertex);
        let holder = |member: u32, axes: usize| Holder {
            element: member / 8,
            corner: member as u8 % 8,
            axes: axes as u8,
        };
        let pair_count = self.list_pairs(vertex, members, scratch)?;
        let Scratch { corners, pairs, holders } = scratch;
        holders.clear();
        holders.extend(members.iter().map(|&member| holder(member, 0)));
        visit(0, holders);

        let mesh_dimension = self.reordered.mesh.dimension();
        let unpack = |pair: u64| (pair as u32 as usize / 8, pair as usize % 8);
        let element = |pair: u64| self.element_in_file(members[unpack(pair).0]);
        let other_diagonal = |pair: u64| {
            let (index, axes) = unpack(pair);
            let first_axis = axes & axes.wrapping_neg();
            let (one, other) = (corners[index][first_axis], corners[index][axes ^ first_axis]);
            (one.min(other), one.max(other))
        };
        for run in pairs[..pair_count].chunk_by(|one, other| one >> 32 == other >> 32) {
            let dimension = SPANNED_AXES[unpack(run[0]).1];
            for &pair in &run[1..] {
                if dimension == mesh_dimension
                    || SPANNED_AXES[unpack(pair).1] != dimension
                    || (dimension == 2 && other_diagonal(pair) != other_diagonal(run[0]))
                {
                    return Err(MeshError::IrregularContact {
                        elements: [element(run[0]), element(pair)],
                        vertices: [vertex, (pair >> 32) as u32]
                            .map(|vertex| self.vertex_in_file(vertex)),
                    });
                }
            }
            if dimension + 1 == mesh_dimension && run.len() > 2 {
                return Err(MeshError::CrowdedFace {
                    elements: [run[0], run[1], run[2]].map(element),
                });
            }
            if dimension == 1 || (dimension < mesh_dimension && other_diagonal(run[0]).0 > vertex) {
                holders.clear();
                holders.extend(run.iter().map(|&pair| {
                    let (index, axes) = unpack(pair);
                    holder(members[index], axes)
                }));
                visit(dimension, holders);
            }
        }
        Ok(())
    }

    /// Lists each higher vertex of each member, sorted, and returns how many there are. A pair is
    /// packed as that vertex, the member's index in the star, and the axes that lead there.
    fn list_pairs(
        &self,
        vertex: u32,
        members: &[u32],
        scratch: &mut Scratch,
    ) -> Result<usize, MeshError> {
        // Each member's corners, by the axes that lead to them from `vertex`.
        scratch.corners.clear();
        scratch.corners.extend(members.iter().map(|&member| {
            let corners = self.reordered.mesh.corners_of(member / 8);
            let mask = corners.len() - 1;
            std::array::from_fn::<u32, 8, _>(|axes| corners[(member as usize ^ axes) & mask])
        }));
        if scratch.pairs.len() < members.len() * 8 {
            scratch.pairs.resize(members.len() * 8, 0);
        }
        let mut count = 0;
        for (index, corners) in scratch.corners.iter().enumerate() {
            for (axes, &other) in corners[..self.reordered.mesh.corners].iter().enumerate().skip(1)
            {
                if other == vertex {
                    return Err(MeshError::RepeatedVertex {
                        element: self.element_in_file(members[index]),
                        vertex: self.vertex_in_file(vertex),
                    });
                }
                scratch.pairs[count] = u64::from(other) << 32 | (index * 8 + axes) as u64;
                count += usize::from(other > vertex);
            }
        }
        scratch.pairs[..count].sort_unstable();
        Ok(count)
    }
}

/// The number of bits in a set of axes.
const SPANNED_AXES: [usize; 8] = [0, 1, 1, 2, 1, 2, 2, 3];
