//! Solves -Δu = f on the unit cube, with u = 0 on its boundary, by spectral elements and conjugate
//! gradients. The program starts MPI itself, as an existing solver would.
//!
//! ```sh
//! cargo build --release -p halocast-native --example poisson
//! mpiexec -n 3 target/release/examples/poisson
//! ```

use std::f64::consts::PI;

use anyhow::{Context, Result, bail};
use halocast_native::mpi::Communicator;
use halocast_native::{GatherScatter, Options, Reduction};

/// The residual's norm falls by this factor.
const TOLERANCE: f64 = 1e-12;
const MOST_ITERATIONS: usize = 10_000;

fn main() -> Result<()> {
    let universe = mpi::initialize().context("MPI was started before")?;
    let world = Communicator::duplicate(&universe, &universe.world())?;
    for order in [3, 5, 7] {
        let (iterations, error) = solve(&world, 4, order)?;
        if world.rank().0 == 0 {
            println!("order {order}: {iterations} iterations, largest error {error:.1e}");
        }
    }
    Ok(())
}

/// An element of width `width` along one axis, on the Gauss-Lobatto-Legendre points.
struct Interval {
    points: Vec<f64>,
    /// The diagonal of the mass matrix.
    mass: Vec<f64>,
    stiffness: Vec<Vec<f64>>,
}

impl Interval {
    fn new(order: usize, width: f64) -> Self {
        let n = order as f64;
        // The Legendre polynomials of degree `order` - 1 and `order`.
        let legendre = |x: f64| {
            (1..order).map(|k| k as f64).fold((1.0, x), |(lower, upper), k| {
                (upper, ((2.0 * k + 1.0) * x * upper - k * lower) / (k + 1.0))
            })
        };
        let newton = |x: f64, _| {
            let (lower, upper) = legendre(x);
            x - (x * upper - lower) / ((n + 1.0) * upper)
        };
        let node = |i: usize| (0..20).fold(-(PI * i as f64 / n).cos(), newton);
        let x: Vec<f64> = (0..=order).map(node).collect();
        let height: Vec<f64> = x.iter().map(|&x| legendre(x).1).collect();
        let mass: Vec<f64> = height.iter().map(|p| width / (n * (n + 1.0) * p * p)).collect();
        // The derivative of basis function j at point i.
        let slope = |i: usize, j: usize| match i {
            _ if i != j => 2.0 / width * height[i] / height[j] / (x[i] - x[j]),
            _ if i == 0 || i == order => x[i] * n * (n + 1.0) / (2.0 * width),
            _ => 0.0,
        };
        let product = |i, j| (0..=order).map(|k| mass[k] * slope(k, i) * slope(k, j)).sum();
        let row = |i| (0..=order).map(|j| product(i, j)).collect();
        Self {
            stiffness: (0..=order).map(row).collect(),
            points: x.iter().map(|x| (x + 1.0) * width / 2.0).collect(),
            mass,
        }
    }

    /// Applies one cubic element's stiffness matrix.
    fn laplacian(&self, u: &[f64], result: &mut [f64]) {
        let side = self.points.len();
        for (at, result) in result.iter_mut().enumerate() {
            let index = digits(at, side);
            let along = |axis: usize| {
                let step = side.pow(axis as u32);
                let line = u[at - index[axis] * step..].iter().step_by(step);
                let row = self.stiffness[index[axis]].iter();
                let sum: f64 = row.zip(line).map(|(entry, u)| entry * u).sum();
                sum * self.mass[index[(axis + 1) % 3]] * self.mass[index[(axis + 2) % 3]]
            };
            *result = (0..3).map(along).sum();
        }
    }
}

fn digits(number: usize, base: usize) -> [usize; 3] {
    [number % base, number / base % base, number / base / base]
}

/// Solves on `across`^3 elements for u = sin πx sin 2πy sin πz. Returns the iterations and the largest
/// error.
pub fn solve(world: &Communicator<'_>, across: usize, order: usize) -> Result<(usize, f64)> {
    let (rank, ranks) = (world.rank().index(), world.size() as usize);
    let (side, elements, width) = (order + 1, across.pow(3), 1.0 / across as f64);
    let (volume, interval) = (side.pow(3), Interval::new(order, width));

    // Points on the boundary are known, so they get the id 0, and take no part.
    let (mut ids, mut exact, mut residual) = (Vec::new(), Vec::new(), Vec::new());
    for element in rank * elements / ranks..(rank + 1) * elements / ranks {
        for point in 0..volume {
            let (element, point) = (digits(element, across), digits(point, side));
            let line = across * order;
            let [i, j, k] = [0, 1, 2].map(|axis| element[axis] * order + point[axis]);
            let inside = [i, j, k].iter().all(|index| (1..line).contains(index));
            ids.push(if inside { (i + line * (j + line * k)) as i64 } else { 0 });
            let [x, y, z] =
                [0, 1, 2].map(|axis| element[axis] as f64 * width + interval.points[point[axis]]);
            let u = (PI * x).sin() * (2.0 * PI * y).sin() * (PI * z).sin();
            let mass: f64 = point.iter().map(|&index| interval.mass[index]).product();
            exact.push(u);
            residual.push(if inside { 6.0 * PI * PI * u * mass } else { 0.0 });
        }
    }
    let mut handle = GatherScatter::new(world, &ids, Options::default())?;
    handle.apply(&mut residual, Reduction::Sum)?;

    // A scalar product counts each point once.
    let owned = handle.owned_entries().to_vec();
    let dot = |one: &[f64], other: &[f64]| -> Result<f64> {
        let terms = owned.iter().map(|&entry| one[entry as usize] * other[entry as usize]);
        Ok(world.reduce(Reduction::Sum, [terms.sum()])?[0])
    };
    let mut touches_halo = vec![false; ids.len() / volume];
    for &entry in handle.halo_entries() {
        touches_halo[entry as usize / volume] = true;
    }
    let on_elements = |halo: bool, u: &[f64], result: &mut [f64]| {
        let elements = u.chunks(volume).zip(result.chunks_mut(volume)).zip(&touches_halo);
        for ((u, result), _) in elements.filter(|(_, touches)| **touches == halo) {
            interval.laplacian(u, result);
        }
    };

    let (mut u, mut image, mut direction) =
        (vec![0.0; ids.len()], vec![0.0; ids.len()], residual.clone());
    let mut square = dot(&residual, &residual)?;
    let goal = square * TOLERANCE * TOLERANCE;
    for iteration in 1..=MOST_ITERATIONS {
        // The messages travel while the elements that share nothing are computed.
        on_elements(true, &direction, &mut image);
        let started = handle.start(&image, Reduction::Sum)?;
        on_elements(false, &direction, &mut image);
        started.finish(&mut image)?;

        let step = square / dot(&direction, &image)?;
        for entry in (0..ids.len()).filter(|&entry| ids[entry] != 0) {
            u[entry] += step * direction[entry];
            residual[entry] -= step * image[entry];
        }
        let previous = std::mem::replace(&mut square, dot(&residual, &residual)?);
        if square <= goal {
            let errors = u.iter().zip(&exact).map(|(u, exact)| (u - exact).abs());
            let [error] = world.reduce(Reduction::Maximum, [errors.fold(0.0, f64::max)])?;
            return Ok((iteration, error));
        }
        for (direction, residual) in direction.iter_mut().zip(&residual) {
            *direction = residual + square / previous * *direction;
        }
    }
    bail!("no convergence in {MOST_ITERATIONS} iterations")
}
