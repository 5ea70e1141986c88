//! How the corners and faces of one element are numbered.
//!
//! Corners are in tensor order: bit 0 of a corner's number is r, bit 1 is s and bit 2 is t.

/// The tensor number of each corner as a `.re2` file lists them. The table is its own inverse.
pub(super) const RE2_CORNERS: [usize; 8] = [0, 1, 3, 2, 4, 5, 7, 6];

/// The faces in the order of a `.re2` file, each anticlockwise as seen from outside.
const FACES: [[usize; 4]; 6] =
    [[0, 1, 5, 4], [1, 3, 7, 5], [3, 2, 6, 7], [2, 0, 4, 6], [0, 2, 3, 1], [4, 5, 7, 6]];

/// The corners of a face, counted from 0, of an element with `corners` corners.
pub(super) fn face_corners(corners: usize, face: usize) -> &'static [usize] {
    &FACES[face][..corners / 2]
}

/// 2 for quadrilaterals and 3 for hexahedra.
pub(super) fn dimensions(corners: usize) -> usize {
    corners.ilog2() as usize
}
