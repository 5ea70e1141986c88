//! Particles on a GPU follow the same stories as those on the host, to the bit.

use clap::ValueEnum;
use halocast_native::cuda::{self, CudaError, DeviceArray, DeviceColumn, DeviceMigration, Gpu};
use halocast_native::mpi::{Communicator, Transfer};
use halocast_native::particles::{Bounds, Boxes, Discovery, Format, MigrationOptions, Moved};
use halocast_native::{Algorithm, Error};
use halocast_plan::choices::{Buffers, Choices, ValueType};

use super::steps::take_calls;
use crate::particles::{Mover, Setting, Trial};

struct OnGpu<'a>(&'a Gpu, &'a Format, DeviceMigration<'a>);

impl Mover for OnGpu<'_> {
    fn migrate(&mut self, arrays: &mut [Vec<u8>]) -> Result<Moved, Error> {
        let (gpu, items) = (self.0, self.1.item_bytes());
        let count = arrays[0].len() / items[0];
        let mut copies =
            Vec::from_iter(arrays.iter().map(|array| DeviceArray::from_host(gpu, array).unwrap()));
        let columns = copies.iter_mut().map(|copy| copy as &mut dyn DeviceColumn);
        let moved = self.2.migrate(count, &mut Vec::from_iter(columns));
        for ((array, copy), item) in arrays.iter_mut().zip(copies).zip(items) {
            array.resize(copy.len(), 0);
            copy.download(array).unwrap();
            array.truncate(item * moved.as_ref().map_or(count, |moved| moved.count));
        }
        moved
    }

    fn set_boxes(&mut self, boxes: Boxes) {
        self.2.set_boxes(boxes).unwrap();
    }

    fn transfers(&self) -> &[Transfer] {
        self.2.transfers()
    }
}

pub fn arrive(world: &Communicator<'_>, gpu: &Gpu, methods: &[Choices]) {
    let routed = methods.iter().filter(|choices| choices.algorithm != Algorithm::Allreduce);
    for (number, (&choices, &discovery)) in
        routed.zip(Discovery::value_variants().iter().cycle()).enumerate()
    {
        let setting = Setting::numbered(number + number / Setting::COUNT);
        let trial = Trial { choices, discovery, setting, steps: 16, seed: number as u64 };
        let format = &trial.setting.format;
        trial.follow(world, |boxes, options| {
            Ok(OnGpu(
                gpu,
                format,
                DeviceMigration::new(world, gpu, boxes, format.clone(), choices.buffers, options)?,
            ))
        });
    }
}

/// Each rank sends a particle to every other, and has five attributes.
pub fn take_a_fixed_number_of_kernels(world: &Communicator<'_>, gpu: &Gpu, buffers: Buffers) {
    let (left, ranks) = (f64::from(world.rank().0), world.size() as usize);
    let boxes =
        Boxes::from_own(world, Bounds { lower: [left, 0.0], upper: [left + 1.0, 1.0] }, [true; 2])
            .unwrap();
    let format = Format::interleaved::<f64>(2, &[16; 4]).unwrap();
    let mut migration =
        DeviceMigration::new(world, gpu, boxes, format, buffers, MigrationOptions::default())
            .unwrap();
    let positions = Vec::from_iter((0..ranks).map(|to| [to as f64, 0.5]));
    // The first migration allocates the buffers.
    let calls = [(); 2].map(|()| {
        let mut arrays = [(); 5].map(|()| DeviceArray::from_host(gpu, &positions).unwrap());
        take_calls();
        migration
            .migrate(ranks, &mut arrays.each_mut().map(|array| array as &mut dyn DeviceColumn))
            .unwrap();
        take_calls()
    });
    let expected = match buffers {
        _ if ranks == 1 => "MKDSS",
        Buffers::Staged => "MKDSUKDSUKS",
        _ => "MKDSUKSKS",
    };
    assert_eq!(calls[1], expected);
}

#[test]
fn nvrtc_compiles_the_kernels() {
    if let Err(error @ CudaError::NoCompiler) = cuda::compile("", 90) {
        return eprintln!("skipped: {error}");
    }
    assert!(
        cuda::compile(&cuda::migration_source(ValueType::F32, 2), 90)
            .unwrap()
            .starts_with(b"\x7FELF")
    );
    let source = cuda::migration_source(ValueType::F64, 3);
    assert!(cuda::compile(&source, 90).unwrap().starts_with(b"\x7FELF"));
    let ptx = String::from_utf8(cuda::compile(&source, 999).unwrap()).unwrap();
    assert_eq!(ptx.matches(".entry").count(), 4);
    assert!(!ptx.contains(".local"), "arguments and positions stay in registers");
}
