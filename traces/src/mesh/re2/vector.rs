//! Arithmetic on points and directions. In 2D, z is zero.

use std::array::from_fn;

pub(super) type Vector = [f64; 3];

#[inline]
pub(super) fn difference(to: Vector, from: Vector) -> Vector {
    from_fn(|axis| to[axis] - from[axis])
}

#[inline]
pub(super) fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub(super) fn cross(a: Vector, b: Vector) -> Vector {
    from_fn(|axis| a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3])
}

pub(super) fn length(a: Vector) -> f64 {
    dot(a, a).sqrt()
}

pub(super) fn distance(a: Vector, b: Vector) -> f64 {
    length(difference(a, b))
}

pub(super) fn unit(a: Vector) -> Vector {
    let length = length(a);
    a.map(|part| part / length)
}

pub(super) fn sum(vectors: impl IntoIterator<Item = Vector>) -> Vector {
    let add = |a: Vector, b: Vector| from_fn(|axis| a[axis] + b[axis]);
    vectors.into_iter().fold([0.0; 3], add)
}
