//! Runs and verifies a gather-scatter.

use anyhow::{Result, bail};
use halocast_native::mpi::{Reduction, Transfer};
use halocast_native::{Error, FieldsMut, GatherScatter, MAX_ENTRIES, Mode, Movement, Value};
use halocast_plan::boxes::BoxMesh;
use halocast_plan::mesh::{Numbering, point_entities};
use halocast_plan::sharing::Sharing;
use halocast_plan::units::Bytes;
use halocast_traces::handoff::{Copies, Entity, Report, Shape};
use halocast_traces::job::GatherScatterOptions;

use crate::serial::{Inputs, copies_in_box, scramble};
use crate::timing::{self, Operation};
use crate::{Context, together};

/// An entry's id, and about what the set-up needs for it.
const MEMORY_PER_ENTRY: Bytes = Bytes(24);

/// A type of values that can be compared with whole numbers.
pub trait Real: Value + Into<f64> {
    const DIGITS: u32;

    fn nearest(number: i64) -> Self;
}

impl Real for f32 {
    const DIGITS: u32 = Self::MANTISSA_DIGITS;

    fn nearest(number: i64) -> Self {
        number as Self
    }
}

impl Real for f64 {
    const DIGITS: u32 = Self::MANTISSA_DIGITS;

    fn nearest(number: i64) -> Self {
        number as Self
    }
}

/// One rank's elements, before each point has an id.
enum Part {
    Box(BoxMesh),
    Mesh(Numbering, Vec<Copies>),
}

/// One rank's points.
struct Points {
    ids: Vec<i64>,
    /// For each entity of each element.
    copies: Vec<Copies>,
    dimension: u32,
    order: u32,
}

impl Points {
    fn load(context: &Context<'_>, options: &GatherScatterOptions) -> Result<Self> {
        let (ranks, order) = (context.ranks, options.order);
        let (part, dimension, entries) = together(ranks, read_part(context, options))?;
        let memory = (options.word() + MEMORY_PER_ENTRY) * entries;
        together(ranks, context.hosts.check_memory(memory))?;
        let (ids, copies) = match part {
            Part::Box(mesh) => (mesh.ids(ranks.rank()), copies_in_box(&mesh, ranks.rank())),
            Part::Mesh(numbering, copies) => (numbering.ids(order)?, copies),
        };
        Ok(Self {
            ids,
            copies,
            dimension,
            order,
        })
    }

    /// Visits the id and the copies of each entry.
    fn for_each(&self, mut visit: impl FnMut(usize, i64, Copies)) {
        let entities = point_entities(self.dimension, self.order);
        let mut ids = self.ids.iter().enumerate();
        for copies in self.copies.chunks_exact(3usize.pow(self.dimension)) {
            for (&entity, (entry, &id)) in entities.iter().zip(&mut ids) {
                visit(entry, id, copies[usize::from(entity)]);
            }
        }
    }
}

/// This rank's part, with its dimension and its number of entries.
fn read_part(context: &Context<'_>, options: &GatherScatterOptions) -> Result<(Part, u32, u64)> {
    let rank = context.ranks.rank();
    let (part, dimension, entries) = match context.task.shape {
        Shape::Box { ref elements, grid } => {
            let periodic = options.periodic.unwrap_or_default().0;
            let mesh = BoxMesh::on_grid(elements, grid, periodic, options.order)?;
            let entries = mesh.points(rank).local;
            (Part::Box(mesh), elements.len() as u32, entries)
        }
        Shape::Mesh { dimension, counts } => {
            let part = context.handoff.read_part::<Entity>(rank)?.into_iter();
            let (entities, copies) = part.map(|entity| (entity.number, entity.copies)).unzip();
            let numbering = Numbering {
                dimension,
                counts,
                entities,
            };
            let entries = numbering.elements() as u64 * u64::from(options.order + 1).pow(dimension);
            (Part::Mesh(numbering, copies), dimension, entries)
        }
        Shape::Traffic => bail!("the task of a gather-scatter has neither a box nor a mesh"),
    };
    if entries > MAX_ENTRIES {
        bail!(Error::TooManyEntries(entries));
    }
    Ok((part, dimension, entries))
}

struct Fields<'a, T> {
    gather_scatter: GatherScatter<'a>,
    values: Vec<T>,
    count: usize,
}

impl<T: Real> Operation for Fields<'_, T> {
    /// Repeated sums would overflow. A solver, too, has just written the field that it sums.
    fn prepare(&mut self) {
        self.values.fill(T::nearest(1));
    }

    fn run(&mut self) -> Result<(), Error> {
        let values = FieldsMut::interleaved(&mut self.values[..], self.count);
        self.gather_scatter.apply(values, Reduction::Sum)
    }

    fn transfers(&self) -> &[Transfer] {
        self.gather_scatter.transfers()
    }
}

impl<T: Real> Fields<'_, T> {
    /// Runs once on `inputs`. Returns the first wrong value, and this rank's share of a checksum that
    /// is zero over all ranks if each point's copies have the same bits.
    fn verify(&mut self, points: &Points, inputs: Inputs) -> Result<(Option<String>, u64)> {
        let count = self.count;
        let key = |id: i64, field: usize| scramble([id as u64, field as u64]);
        points.for_each(|entry, id, copies| {
            for (field, value) in self.values[entry * count..][..count].iter_mut().enumerate() {
                *value = T::nearest(inputs.of(key(id, field), copies.own));
            }
        });
        self.run()?;
        let (mut fault, mut checksum) = (None, 0u64);
        points.for_each(|entry, id, copies| {
            for (field, &value) in self.values[entry * count..][..count].iter().enumerate() {
                let (key, value): (_, f64) = (key(id, field), value.into());
                let (sum, tolerance) = inputs.sum(key, copies.count, T::DIGITS);
                if fault.is_none() && !(sum - tolerance..=sum + tolerance).contains(&value) {
                    fault = Some(format!(
                        "field {field} of entry {entry} (id {id}) is {value:?}, not {sum:?}"
                    ));
                }
                // The weights of a point's copies sum to zero, and those of no smaller set of them do.
                let weight = if copies.own == 0 {
                    1 - i64::from(copies.count)
                } else {
                    1
                };
                let term = scramble([key, value.to_bits()]).wrapping_mul(weight as u64);
                checksum = checksum.wrapping_add(term);
            }
        });
        Ok((fault, checksum))
    }
}

/// Returns the measurements, and what this rank found wrong.
pub fn run<T: Real>(
    context: &Context<'_>,
    options: &GatherScatterOptions,
) -> Result<(Report, Option<String>)> {
    let ranks = context.ranks;
    let points = Points::load(context, options)?;
    let count = options.fields as usize;
    let set_up = || {
        let mut handle = GatherScatter::with_method(ranks, &points.ids, context.method)?;
        handle.prepare::<T>(Movement::GatherScatter, Mode::Plain, count)?;
        Ok(handle)
    };
    let (gather_scatter, setup_seconds) = timing::set_up(context, set_up)?;
    let memory = options.word() * points.ids.len() as u64 + gather_scatter.buffer_space();
    together(ranks, context.hosts.check_memory(memory))?;
    let values = vec![T::zeroed(); points.ids.len() * count];
    let mut fields = Fields {
        gather_scatter,
        values,
        count,
    };
    let mut report = timing::measure(context, &mut fields, setup_seconds)?;

    let (wrong_exact, _) = fields.verify(&points, Inputs::Exact)?;
    let (wrong_rounded, checksum) = fields.verify(&points, Inputs::Rounding)?;
    // In halves, because MPI does not say that a sum wraps round, and some libraries' saturate.
    let [low, high] = ranks.reduce(
        Reduction::Sum,
        [checksum & u64::from(u32::MAX), checksum >> 32],
    )?;
    let identical = low.wrapping_add(high << 32) == 0;
    report.identical_copies = Some(identical);
    report.points = Some(fields.gather_scatter.totals());

    let wrong = wrong_exact
        .or(wrong_rounded)
        .map(|fault| format!("on rank {}, {fault}", ranks.rank()));
    let all_right = ranks.first_where(wrong.is_some())?.is_none();
    let differ = all_right && !identical && fields.gather_scatter.promises_identical_copies();
    let differing = differ.then(|| "copies of a point differ in their last bits".into());
    Ok((report, wrong.or(differing)))
}
