//! Wraps a position into the domain and finds its owner. `cuda/particles/kernels.cu` does the same.

use bytemuck::{Pod, Zeroable};
use halocast_plan::choices::ValueType;
use halocast_plan::particles::domain::AXIS_NAMES;
use halocast_plan::units::Rank;

use super::{Boxes, Fork, MigrationError, Real, tree};

/// One axis. The first four are values of the coordinates' type, so comparing with them is exact.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Faces {
    /// The least coordinate in this rank's box.
    pub(super) own_least: f64,
    /// The least above that box.
    pub(super) own_end: f64,
    /// The least in the domain.
    least: f64,
    /// The greatest in the domain.
    greatest: f64,
    lower: f64,
    upper: f64,
    /// Zero where the axis is not periodic.
    period: f64,
}

impl Faces {
    fn new<T: Real>(boxes: &Boxes, rank: Rank, axis: usize) -> Result<Self, MigrationError> {
        let at_or_above = |face: f64| match T::nearest(face) {
            nearest if nearest.into() < face => nearest.above(),
            nearest => nearest,
        };
        let (lower, upper) = (boxes.domain.lower[axis], boxes.domain.upper[axis]);
        // A particle that was put on a wall is inside, whichever way the wall was rounded.
        let (least, end, period) = match boxes.periodic[axis] {
            true => (at_or_above(lower), at_or_above(upper), upper - lower),
            false => (T::nearest(lower), T::nearest(upper).above(), 0.0),
        };
        let own = boxes.all[rank.index()];
        let own_face = |face: f64| match face {
            _ if own.is_empty() || face == lower => least.into(),
            _ if face == upper => end.into(),
            _ => at_or_above(face).into(),
        };
        let (own_least, own_end) = (own_face(own.lower[axis]), own_face(own.upper[axis]));
        let (least, greatest) = (least.into(), end.below().into());
        match least <= greatest && (end.into() - least).is_finite() {
            true => Ok(Self { own_least, own_end, least, greatest, lower, upper, period }),
            false => Err(MigrationError::Extent(AXIS_NAMES[axis])),
        }
    }

    #[inline(always)]
    pub(crate) fn hold(&self, coordinate: f64) -> bool {
        (self.least <= coordinate) & (coordinate <= self.greatest)
    }

    /// The same as [`Self::wrap`] without a branch, and whether it is: for no more than one period.
    #[inline(always)]
    pub(super) fn wrap_once<T: Real>(&self, coordinate: f64) -> (T, bool) {
        let period_if = |crossed: bool| {
            f64::from_bits(self.period.to_bits() & u64::from(crossed).wrapping_neg())
        };
        let image = coordinate
            - (period_if(coordinate > self.greatest) - period_if(coordinate < self.least));
        let raised = if image < self.least { self.least } else { image };
        let clamped = if raised > self.greatest { self.greatest } else { raised };
        (T::nearest(clamped), (self.lower <= image) & (image <= self.upper))
    }

    /// The image of a coordinate in the domain, if it has one.
    #[cold]
    pub(super) fn wrap<T: Real>(&self, coordinate: f64) -> Option<T> {
        if self.hold(coordinate) {
            return Some(T::nearest(coordinate));
        }
        if self.period == 0.0 || !coordinate.is_finite() {
            return None;
        }
        let mut image = coordinate + self.period.copysign(self.least - coordinate);
        if image < self.lower || image > self.upper {
            image = self.lower + (coordinate - self.lower).rem_euclid(self.period);
        }
        // Just below the lower face, the image rounds up to the upper one.
        Some(T::nearest(image.max(self.least).min(self.greatest)))
    }
}

/// All that one rank needs to tell where a position belongs.
pub(crate) struct Locator {
    pub(crate) rank: Rank,
    pub(crate) ranks: usize,
    /// One for each dimension.
    pub(crate) faces: Vec<Faces>,
    pub(crate) tree: Vec<Fork>,
}

impl Locator {
    pub(super) fn new(
        boxes: Boxes,
        rank: Rank,
        precision: ValueType,
    ) -> Result<Self, MigrationError> {
        let faces = (0..boxes.dimensions).map(|axis| match precision {
            ValueType::F64 => Faces::new::<f64>(&boxes, rank, axis),
            ValueType::F32 => Faces::new::<f32>(&boxes, rank, axis),
        });
        Ok(Self {
            rank,
            ranks: boxes.all.len(),
            faces: faces.collect::<Result<_, _>>()?,
            tree: boxes.tree,
        })
    }

    #[inline(always)]
    pub(super) fn owner(&self, position: &[f64; 3]) -> Rank {
        tree::owner(&self.tree, position)
    }
}

impl MigrationError {
    /// Why a coordinate has no image in the domain.
    #[cold]
    pub(crate) fn astray(particle: usize, axis: usize, coordinate: f64) -> Self {
        let (axis, value) = (AXIS_NAMES[axis], format!("{coordinate:?}"));
        match coordinate.is_finite() {
            true => Self::Outside { particle, axis, value },
            false => Self::NotFinite { particle, axis, value },
        }
    }
}
