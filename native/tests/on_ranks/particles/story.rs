//! A hundred steps of a few particles, which every rank can tell in full without the library.
//!
//! Each position is made from its image in the domain, so the wrap that is expected is never computed.

use halocast_native::particles::{Bounds, Boxes, Coordinate, Format, Real};
use halocast_plan::choices::ValueType;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const LOWER: [f64; 3] = [0.0, -1.0, 2.0];
const UPPER: [f64; 3] = [4.0, 3.0, 4.0];

/// How particles are kept, and in what domain. The first two bytes that are no coordinate hold a
/// particle's number.
#[derive(Clone, Debug)]
pub struct Setting {
    pub format: Format,
    pub periodic: [bool; 3],
}

impl Setting {
    pub const COUNT: usize = 7;

    pub fn numbered(number: usize) -> Self {
        let scattered = [(2, 1), (0, 9)].map(|(array, offset)| Coordinate { array, offset });
        let (format, periodic) = match number % Self::COUNT {
            0 => (Format::interleaved::<f64>(3, &[8, 24, 24]), [true; 3]),
            1 => (Format::interleaved::<f32>(3, &[2, 1, 130]), [true; 3]),
            2 => (Format::structs::<f64>(3, 80, 16), [true, false, true]),
            3 => (Format::apart::<f64>(3, &[4, 12, 40]), [false; 3]),
            4 => (Format::apart::<f32>(2, &[4, 100]), [false, true, false]),
            5 => (Format::new(&[17, 5, 9], ValueType::F64, &scattered), [true; 3]),
            _ => (Format::interleaved::<f32>(2, &[8]), [true; 3]),
        };
        Self { format: format.unwrap(), periodic }
    }

    fn dimensions(&self) -> usize {
        self.format.coordinates().len()
    }

    /// The first byte of each coordinate in a record.
    fn places(&self) -> Vec<usize> {
        let before = |array| self.format.item_bytes()[..array].iter().sum::<usize>();
        self.format.coordinates().iter().map(|at| before(at.array) + at.offset).collect()
    }

    pub fn set_position(&self, record: &mut [u8], position: [f64; 3]) {
        for (place, value) in self.places().into_iter().zip(position) {
            match self.format.precision() {
                ValueType::F64 => record[place..][..8].copy_from_slice(&value.to_ne_bytes()),
                ValueType::F32 => {
                    record[place..][..4].copy_from_slice(&(value as f32).to_ne_bytes())
                }
            }
        }
    }

    /// The bytes of a record that are not its position.
    fn attribute_bytes(&self) -> impl Iterator<Item = usize> {
        let (places, size) = (self.places(), self.format.precision().size().0 as usize);
        (0..self.format.particle_bytes())
            .filter(move |byte| !places.iter().any(|&place| (place..place + size).contains(byte)))
    }

    pub fn record(&self, number: usize, position: [f64; 3]) -> Vec<u8> {
        let mut record = vec![0; self.format.particle_bytes()];
        for (index, byte) in self.attribute_bytes().enumerate() {
            record[byte] =
                if index < 2 { number >> (8 * index) } else { number * 31 + index * 7 } as u8;
        }
        self.set_position(&mut record, position);
        record
    }

    pub fn number(&self, record: &[u8]) -> usize {
        self.attribute_bytes()
            .take(2)
            .enumerate()
            .map(|(index, byte)| usize::from(record[byte]) << (8 * index))
            .sum()
    }

    pub fn arrays(&self, records: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let mut end = 0;
        let array = |item: &usize| {
            end += item;
            records.iter().flat_map(|record| &record[end - item..end]).copied().collect()
        };
        self.format.item_bytes().iter().map(array).collect()
    }

    pub fn records(&self, arrays: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let items = || arrays.iter().zip(self.format.item_bytes());
        let count = arrays[0].len() / self.format.item_bytes()[0];
        assert!(items().all(|(array, item)| array.len() == count * item));
        let record = |index| {
            items().flat_map(|(array, &item)| &array[index * item..][..item]).copied().collect()
        };
        (0..count).map(record).collect()
    }

    pub fn grid(&self, ranks: usize) -> [usize; 3] {
        let rows = (1..=3).rfind(|rows| ranks.is_multiple_of(*rows)).unwrap();
        let layers = if self.dimensions() == 3 && ranks.is_multiple_of(2 * rows) { 2 } else { 1 };
        [ranks / rows / layers, rows, layers]
    }

    /// Bricks, or boxes cut at random with every fifth rank left empty. Few faces are values of `f32`.
    pub fn cut(&self, ranks: usize, bricks: bool, random: &mut ChaCha8Rng) -> Vec<Bounds> {
        let whole = Bounds { lower: LOWER, upper: UPPER };
        if bricks {
            let grid @ [_, rows, _] = self.grid(ranks);
            let brick = |rank: usize| {
                let at = [rank % grid[0], rank / grid[0] % rows, rank / grid[0] / rows];
                let corner = |past| {
                    [0, 1, 2].map(|axis| {
                        LOWER[axis]
                            + (UPPER[axis] - LOWER[axis]) * (at[axis] + past) as f64
                                / grid[axis] as f64
                    })
                };
                Bounds { lower: corner(0), upper: corner(1) }
            };
            return (0..ranks).map(brick).collect();
        }
        let mut boxes = vec![whole];
        while boxes.len() < ranks {
            let (index, axis) =
                (random.random_range(0..boxes.len()), random.random_range(0..self.dimensions()));
            let mut part = boxes[index];
            let share = if boxes.len() % 5 == 2 { 1.0 } else { random.random_range(0.3..0.7) };
            part.lower[axis] =
                part.upper[axis] - (1.0 - share) * (part.upper[axis] - part.lower[axis]);
            boxes[index].upper[axis] = part.lower[axis];
            boxes.push(part);
        }
        boxes
    }

    pub fn boxes(&self, all: &[Bounds]) -> Boxes {
        let flat = |Bounds { lower: [a, b, _], upper: [c, d, _] }: &Bounds| Bounds {
            lower: [*a, *b],
            upper: [*c, *d],
        };
        match self.dimensions() {
            2 => Boxes::new(
                &Vec::from_iter(all.iter().map(flat)),
                [self.periodic[0], self.periodic[1]],
            ),
            _ => Boxes::new(all, self.periodic),
        }
        .unwrap()
    }

    /// By looking at every box.
    pub fn owner(&self, boxes: &[Bounds], image: [f64; 3]) -> usize {
        let holds = |Bounds { lower, upper }: &Bounds| {
            (0..self.dimensions()).all(|axis| {
                let on_wall = image[axis] == UPPER[axis]
                    && upper[axis] == UPPER[axis]
                    && lower[axis] < upper[axis];
                on_wall || (lower[axis]..upper[axis]).contains(&image[axis])
            })
        };
        assert_eq!(boxes.iter().filter(|bounds| holds(bounds)).count(), 1);
        boxes.iter().position(holds).unwrap()
    }
}

/// Where all particles go, step by step.
pub struct Story {
    pub setting: Setting,
    pub random: ChaCha8Rng,
    /// Where each is put.
    pub positions: Vec<[f64; 3]>,
    /// Where it is afterwards.
    pub images: Vec<[f64; 3]>,
}

impl Story {
    pub fn new(setting: Setting, particles: usize, seed: u64) -> Self {
        let (positions, random) = (vec![LOWER; particles], ChaCha8Rng::seed_from_u64(seed));
        Self { setting, random, images: positions.clone(), positions }
    }

    pub fn advance(&mut self, step: usize, boxes: &[Bounds]) {
        let meeting = [0, 1, 2].map(|axis| self.anywhere(axis));
        for particle in 0..self.positions.len() {
            for axis in 0..3 {
                let (old, period) = (self.images[particle][axis], UPPER[axis] - LOWER[axis]);
                let (periodic, is_chosen) =
                    (self.setting.periodic[axis], self.random.random_bool(0.3));
                let turns = if periodic {
                    *[-1000.0, -2.0, -1.0, 0.0, 1.0, 3.0].choose(&mut self.random).unwrap()
                } else {
                    0.0
                };
                let anywhere = self.anywhere(axis);
                let near = old + *[-0.125, 0.125].choose(&mut self.random).unwrap();
                let (position, image) = match step % 10 {
                    0 | 5 => (anywhere + turns * period, anywhere),
                    4 => (meeting[axis], meeting[axis]),
                    8 | 9 if self.setting.format.precision() == ValueType::F32 => {
                        self.at_a_face::<f32>(axis, boxes)
                    }
                    8 | 9 => self.at_a_face::<f64>(axis, boxes),
                    1 | 2 | 6 | 7 if is_chosen => match near {
                        _ if (LOWER[axis]..UPPER[axis]).contains(&near) => (near, near),
                        _ if !periodic => (old, old),
                        _ => (near, near + if near < old { period } else { -period }),
                    },
                    _ => (old, old),
                };
                (self.positions[particle][axis], self.images[particle][axis]) = (position, image);
            }
        }
    }

    /// A multiple of 1/64, to which adding periods rounds nothing.
    fn anywhere(&mut self, axis: usize) -> f64 {
        let steps = ((UPPER[axis] - LOWER[axis]) * 64.0) as u32;
        LOWER[axis] + f64::from(self.random.random_range(0..steps)) / 64.0
    }

    fn at_a_face<T: Real>(&mut self, axis: usize, boxes: &[Bounds]) -> (f64, f64) {
        let bounds = boxes.choose(&mut self.random).unwrap();
        let face =
            T::nearest(*[bounds.lower[axis], bounds.upper[axis]].choose(&mut self.random).unwrap());
        let position: f64 =
            (*[face.below(), face, face.above()].choose(&mut self.random).unwrap()).into();
        let (lower, upper) = (LOWER[axis], UPPER[axis]);
        match position {
            _ if !self.setting.periodic[axis] => {
                (position.clamp(lower, upper), position.clamp(lower, upper))
            }
            // No value lies nearer to the upper face than the lower face's neighbour does to that.
            _ if position < lower => (position, T::nearest(upper).below().into()),
            _ if position >= upper => (position, lower + (position - upper)),
            _ => (position, position),
        }
    }
}
