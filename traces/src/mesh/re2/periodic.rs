//! Works out which corner of a periodic face meets which of its partner; the file does not say.
//!
//! Joined faces run in opposite senses, which settles it in 2D and leaves four turns in 3D. Shape
//! cannot choose among them for a square face of a rotated sector, but neighbors can: the edge that
//! two periodic faces share meets the edge that their partners share.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::disjoint_sets::DisjointSets;
use super::vector::{Vector, cross, difference, distance, dot, length, sum, unit};
use super::{Face, Geometry};
use crate::mesh::error::{MeshProblem, damaged};
use crate::mesh::reference_element::face_corners;

/// A rotation under about two degrees is taken for a translation, as its axis is mostly noise.
const LEAST_SQUARED_ANGLE: f64 = 1e-3;

/// The vertices round a periodic face, and those that they meet, in the same order.
pub(super) type Join = [Vec<u32>; 2];

pub(super) fn match_corners(
    geometry: &Geometry,
    partners: &BTreeMap<Face, Face>,
) -> Result<Vec<Join>, MeshProblem> {
    let mut pairs = Vec::new();
    for (&face, &partner) in partners {
        let found = match partners.get(&partner) {
            _ if partner == face => "the face itself".to_owned(),
            Some(&back) if back == face => {
                pairs.extend((face < partner).then_some((face, partner)));
                continue;
            }
            Some(back) => format!("{partner}, whose own partner is {back}"),
            None => format!("{partner}, which is not periodic"),
        };
        let place = format!("the periodic partner of {face}");
        return Err(damaged(place, found, "two faces that name each other"));
    }
    let mut face_with_edge = FxHashMap::default();
    if geometry.dimensions() == 3 {
        for &face in partners.keys() {
            let ring = outward_ring(geometry, face);
            face_with_edge.extend((0..4).map(|at| ((ring[at], ring[(at + 1) % 4]), face)));
        }
    }
    let joins = pairs.into_iter().map(|(face, partner)| {
        let ring = outward_ring(geometry, face);
        let mut opposite = outward_ring(geometry, partner);
        opposite.reverse();
        if geometry.dimensions() == 3 {
            let next = |at: usize| (at + 1) % 4;
            let edges_meet = |at: usize, to: usize| {
                // An edge on the axis of a rotation meets itself.
                if ring.contains(&opposite[to]) && ring.contains(&opposite[next(to)]) {
                    return ring[at] == opposite[to];
                }
                let neighbor = face_with_edge.get(&(ring[next(at)], ring[at]));
                let across = face_with_edge.get(&(opposite[to], opposite[next(to)]));
                neighbor.is_some_and(|neighbor| across == Some(&partners[neighbor]))
            };
            let turn = (0..4).find(|turn| (0..4).any(|at| edges_meet(at, (at + turn) % 4)));
            let turn = turn.unwrap_or_else(|| best_turn(geometry, &ring, &opposite));
            opposite.rotate_left(turn);
        }
        let [from, to] = [&ring, &opposite].map(|ring| positions(geometry, ring));
        if stretch(&from, &to) > allowed_stretch(&from).max(allowed_stretch(&to)) {
            let reason = format!("{face} and its periodic partner, {partner}, differ in shape");
            return Err(MeshProblem::Geometry(reason));
        }
        Ok([ring, opposite])
    });
    joins.collect()
}

fn positions(geometry: &Geometry, ring: &[u32]) -> Vec<Vector> {
    ring.iter().map(|&vertex| geometry.position(vertex)).collect()
}

/// The largest change in the distance between two corners.
fn stretch(from: &[Vector], to: &[Vector]) -> f64 {
    let pairs = (0..from.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    let changes = pairs.map(|(a, b)| (distance(from[a], from[b]) - distance(to[a], to[b])).abs());
    changes.fold(0.0, f64::max)
}

/// A tenth of the face's size, plus enough to pass whatever Nek5000's genmap passes: it lets
/// corners miss by a thousandth of the largest coordinate.
fn allowed_stretch(face: &[Vector]) -> f64 {
    0.1 * distance(face[0], face[face.len() / 2]) + 2e-3 * length(face[0])
}

/// Each vertex's number once partners are joined, transitively, and how many numbers there are.
pub(super) fn number_vertices(geometry: &Geometry, joins: &[Join]) -> (Vec<u32>, u32) {
    let sets = DisjointSets::new(geometry.positions.len());
    for [ring, opposite] in joins {
        ring.iter().zip(opposite).for_each(|(&a, &b)| sets.join(a, b));
    }
    sets.into_numbers()
}

/// A face's vertices, anticlockwise from outside even if the element is left-handed.
fn outward_ring(geometry: &Geometry, face: Face) -> Vec<u32> {
    let vertices = geometry.element(face.element);
    let at = |corner: usize| geometry.position(vertices[corner]);
    // Corners vote, because one corner of a strongly curved element may be turned inside out.
    let handedness = face_corners(geometry.corners, face.side).iter().map(|&corner| {
        let [r, s, t] = [1, 2, 4].map(|bit| match bit < vertices.len() {
            true => difference(at(corner | bit), at(corner & !bit)),
            false => [0.0, 0.0, 1.0],
        });
        dot(cross(r, s), t).signum()
    });
    let mut ring: Vec<u32> = geometry.face_vertices(face).collect();
    if handedness.sum::<f64>() < 0.0 {
        ring.reverse();
    }
    ring
}

/// For a face with no periodic neighbor: the turn that is most nearly a translation or a rotation.
fn best_turn(geometry: &Geometry, ring: &[u32], opposite: &[u32]) -> usize {
    let quad =
        |ring: &[u32], turn: usize| [0, 1, 2, 3].map(|at| geometry.position(ring[(at + turn) % 4]));
    let misfits = [0, 1, 2, 3].map(|turn| misfit(quad(ring, 0), quad(opposite, turn)));
    let best = (0..4).min_by(|&a, &b| misfits[a].total_cmp(&misfits[b]));
    best.unwrap_or_default()
}

/// The difference in shape, plus how far the motion between the faces slides along its own axis.
fn misfit(from: [Vector; 4], to: [Vector; 4]) -> f64 {
    let frame = |quad: [Vector; 4]| {
        let diagonal = unit(difference(quad[2], quad[0]));
        let normal = unit(cross(diagonal, difference(quad[3], quad[1])));
        [diagonal, normal, cross(diagonal, normal)]
    };
    // A rotation moves every direction at right angles to its axis.
    let [a, b, c] = [0, 1, 2].map(|index| difference(frame(to)[index], frame(from)[index]));
    let axis = [cross(a, b), cross(b, c), cross(c, a)]
        .into_iter()
        .max_by(|&a, &b| length(a).total_cmp(&length(b)))
        .filter(|&axis| length(axis) > LEAST_SQUARED_ANGLE);
    let shift = difference(sum(to), sum(from)).map(|x| x / 4.0);
    stretch(&from, &to) + axis.map_or(0.0, |axis| dot(unit(axis), shift).abs())
}
