//! The loops that reduce groups in place.
//!
//! Every function here that is `unsafe` needs the same: the array has `stride` values, which may be read
//! and written, for each entry that it is given.

use std::array::from_fn;

use super::elements::{Face, Rows};
use super::tiles::{CORNERS, INDICES_AHEAD, Span, Tiles};
use super::{prefetch, with_best_instructions};

/// An array with `stride` adjacent fields, and how to combine its values.
#[derive(Clone, Copy)]
pub(super) struct Sweep<T, F> {
    pub(super) start: *mut T,
    pub(super) stride: usize,
    pub(super) combine: F,
    /// Whether to ask for values before they are needed.
    pub(super) looks_ahead: bool,
}

/// Hides from the compiler where `word` came from. It costs no instruction.
#[inline(always)]
fn opaque(word: u64) -> u64 {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: the assembly is a comment.
    let word = unsafe {
        let mut word = word;
        std::arch::asm!("/* {0} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags));
        word
    };
    word
}

/// Reads indices two at a time. A processor makes few loads and stores in a cycle, and this leaves
/// more of them to the values.
#[inline(always)]
fn unpack<const COUNT: usize>(indices: &[u32; COUNT]) -> [usize; COUNT] {
    let mut unpacked = indices.map(|index| index as usize);
    for (both, &[low, high]) in unpacked.as_chunks_mut().0.iter_mut().zip(indices.as_chunks().0) {
        let word = opaque(u64::from(low) | u64::from(high) << 32);
        *both = [word as u32 as usize, (word >> 32) as usize];
    }
    unpacked
}

impl<T: Copy, F: Fn(T, T) -> T + Copy> Sweep<T, F> {
    /// Reduces all groups, each from left to right.
    pub(super) unsafe fn run(self, tiles: &Tiles) {
        let (mut indices, mut faces) = (&tiles.indices[..], &tiles.faces[..]);
        for &span in &tiles.spans {
            let (mut part, mut left) = (self, self.stride);
            while left > 0 {
                // Several fields go two to four at a time, as vectors. One is never left over.
                // SAFETY: the caller vouches for the tiles' entries, and that many fields are left.
                let lanes = unsafe {
                    match left {
                        1 => part.span::<1>(span, indices, faces, tiles.face_side),
                        2 => part.span::<2>(span, indices, faces, tiles.face_side),
                        3 | 5 => part.span::<3>(span, indices, faces, tiles.face_side),
                        _ => part.span::<4>(span, indices, faces, tiles.face_side),
                    }
                };
                (part.start, left) = (part.start.wrapping_add(lanes), left - lanes);
            }
            match span {
                Span::Groups { entries, .. } => indices = &indices[entries as usize..],
                Span::Line { .. } => indices = &indices[CORNERS..],
                Span::Faces { count, .. } => faces = &faces[count as usize..],
            }
        }
    }

    /// Reduces `LANES` fields of the span with which `indices` or `faces` start, and returns that
    /// number. It is 1 only if the stride is.
    #[inline(always)]
    unsafe fn span<const LANES: usize>(
        self,
        span: Span,
        indices: &[u32],
        faces: &[Face],
        side: usize,
    ) -> usize {
        // SAFETY: the caller vouches for the entries.
        unsafe {
            match span {
                Span::Groups { size, entries } => self
                    .groups::<LANES>(&indices[..entries as usize + INDICES_AHEAD], size as usize),
                Span::Line { vertices } => self.line::<LANES>(from_fn(|at| indices[at]), vertices),
                Span::Faces { rows, count } => {
                    let faces = &faces[..count as usize];
                    // The usual orders, 5, 7 and 9, get loops of their own.
                    match side {
                        _ if const { LANES > 1 } => self.any_faces::<LANES>(faces, side),
                        4 => self.faces::<4>(faces, rows),
                        6 => self.faces::<6>(faces, rows),
                        8 => self.faces::<8>(faces, rows),
                        _ => self.any_faces::<1>(faces, side),
                    }
                }
            }
        }
        LANES
    }

    /// Tells the compiler the stride of a single field.
    #[inline(always)]
    fn for_lanes<const LANES: usize>(self) -> Self {
        let stride = if LANES == 1 { 1 } else { self.stride };
        Self { stride, ..self }
    }

    /// Visits the first places of each row of `faces`.
    #[inline(always)]
    fn for_each_row(self, faces: &[Face], side: usize, visit: impl Fn([*mut T; 2], &Face)) {
        for &face in faces {
            let mut row = face.first.map(|entry| self.place(entry as usize));
            // Unrolling this loop too would take more registers than there are.
            for _ in 0..opaque(side as u64) {
                visit(row, &face);
                row = self.step(row, face.across);
            }
        }
    }

    #[inline(never)]
    unsafe fn any_faces<const LANES: usize>(self, faces: &[Face], side: usize) {
        let sweep = self.for_lanes::<LANES>();
        sweep.for_each_row(faces, side, |mut point, face| {
            for _ in 0..side {
                // SAFETY: a face's points are groups, for which the caller vouches.
                unsafe { sweep.reduce::<LANES>(point.iter().copied()) };
                point = sweep.step(point, face.along);
            }
        });
    }

    /// Reduces one field a row at a time, which makes vectors of adjacent values.
    #[inline(never)]
    unsafe fn faces<const SIDE: usize>(self, faces: &[Face], rows: Rows) {
        let sweep = self.for_lanes::<1>();
        let with_steps = {
            #[inline(always)]
            move |own: isize, other: Option<isize>| {
                sweep.for_each_row(
                    faces,
                    SIDE,
                    #[inline(always)]
                    |row, face| {
                        let steps = [own, other.unwrap_or(face.along[1].into())];
                        let place = |which: usize, column: usize| {
                            row[which].wrapping_offset(steps[which] * column as isize)
                        };
                        // SAFETY: `rows` gives the steps, so these are the face's points.
                        unsafe {
                            let terms =
                                |which| -> [T; SIDE] { from_fn(|column| *place(which, column)) };
                            let (first, second) = (terms(0), terms(1));
                            let results: [T; SIDE] =
                                from_fn(|column| (sweep.combine)(first[column], second[column]));
                            for which in 0..2 {
                                for (column, &result) in results.iter().enumerate() {
                                    *place(which, column) = result;
                                }
                            }
                        }
                    },
                )
            }
        };
        match rows {
            Rows::Adjacent => with_best_instructions(
                #[inline(always)]
                move || with_steps(1, Some(1)),
            ),
            Rows::HalfAdjacent => with_steps(1, None),
            Rows::Apart => with_steps(SIDE as isize + 2, None),
        }
    }

    #[inline(always)]
    fn step(self, places: [*mut T; 2], by: [i16; 2]) -> [*mut T; 2] {
        from_fn(|which| {
            places[which].wrapping_offset(isize::from(by[which]) * self.stride as isize)
        })
    }

    #[inline(never)]
    unsafe fn line<const LANES: usize>(self, first: [u32; CORNERS], vertices: u32) {
        let sweep = self.for_lanes::<LANES>();
        let first = first.map(|entry| sweep.place(entry as usize));
        for vertex in 0..vertices as usize {
            let shift = opaque((vertex * CORNERS * sweep.stride) as u64) as usize;
            let places = first.map(|place| place.wrapping_add(shift));
            if sweep.looks_ahead {
                // In a box, every other copy is in another row of elements.
                for copy in [0, 2, 4, 6] {
                    prefetch(places[copy].wrapping_add(INDICES_AHEAD * sweep.stride));
                }
            }
            // SAFETY: a line's vertices are groups, for which the caller vouches.
            unsafe { sweep.reduce::<LANES>(places.iter().copied()) };
        }
    }

    /// Reduces all of `indices` but the spare ones.
    #[inline(always)]
    unsafe fn groups<const LANES: usize>(self, indices: &[u32], size: usize) {
        // SAFETY: the caller vouches for the entries.
        unsafe {
            match size {
                2 if const { LANES == 1 } => self.batches::<1, 2, 16>(indices),
                4 if const { LANES == 1 } => self.batches::<1, 4, 16>(indices),
                8 if const { LANES == 1 } => self.batches::<1, 8, 16>(indices),
                2 => self.batches::<LANES, 2, 2>(indices),
                4 => self.batches::<LANES, 4, 4>(indices),
                8 => self.batches::<LANES, 8, 8>(indices),
                _ if const { LANES > 1 } => self.any_size::<LANES>(indices, size),
                3 => self.batches::<1, 3, 3>(indices),
                5 => self.batches::<1, 5, 5>(indices),
                6 => self.batches::<1, 6, 12>(indices),
                10 => self.batches::<1, 10, 10>(indices),
                12 => self.batches::<1, 12, 12>(indices),
                _ => self.any_size::<1>(indices, size),
            }
        }
    }

    #[inline(never)]
    unsafe fn any_size<const LANES: usize>(self, indices: &[u32], size: usize) {
        let sweep = self.for_lanes::<LANES>();
        let place = |&entry: &u32| sweep.place(entry as usize);
        if sweep.looks_ahead {
            indices[INDICES_AHEAD..].iter().for_each(|entry| prefetch(place(entry)));
        }
        let mut rest = &indices[..indices.len() - INDICES_AHEAD];
        while let Some(group) = rest.split_off(..size) {
            // SAFETY: the caller vouches for the entries.
            unsafe { sweep.reduce::<LANES>(group.iter().map(place)) };
        }
    }

    /// Reduces groups of `SIZE`, `BATCH` entries at a time.
    #[inline(never)]
    unsafe fn batches<const LANES: usize, const SIZE: usize, const BATCH: usize>(
        self,
        indices: &[u32],
    ) {
        let sweep = self.for_lanes::<LANES>();
        // SAFETY: the caller vouches for the entries.
        let reduce = |group: &[usize; SIZE]| unsafe {
            sweep.reduce::<LANES>(group.iter().map(|&entry| sweep.place(entry)))
        };
        let (batches, rest) = indices[..indices.len() - INDICES_AHEAD].as_chunks::<BATCH>();
        if sweep.looks_ahead {
            for (batch, ahead) in
                batches.iter().zip(indices[INDICES_AHEAD..].as_chunks::<BATCH>().0)
            {
                unpack(ahead).into_iter().for_each(|entry| prefetch(sweep.place(entry)));
                unpack(batch).as_chunks().0.iter().for_each(reduce);
            }
        } else {
            for batch in batches {
                unpack(batch).as_chunks().0.iter().for_each(reduce);
            }
        }
        if SIZE < BATCH {
            rest.as_chunks().0.iter().for_each(|group| reduce(&unpack(group)));
        }
    }

    #[inline(always)]
    fn place(self, entry: usize) -> *mut T {
        self.start.wrapping_add(entry * self.stride)
    }

    /// Gives `LANES` values from each of `places` their reduction.
    #[inline(always)]
    unsafe fn reduce<const LANES: usize>(self, places: impl Iterator<Item = *mut T> + Clone) {
        let places = places.map(|place| place.cast::<[T; LANES]>());
        let mut terms = places.clone();
        let Some(first) = terms.next() else { return };
        // SAFETY: the caller vouches for the places.
        unsafe {
            let mut result = *first;
            for term in terms {
                let term = *term;
                result = from_fn(|lane| (self.combine)(result[lane], term[lane]));
            }
            for place in places {
                *place = result;
            }
        }
    }
}
