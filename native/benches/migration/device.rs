//! A migration on a GPU, against one kernel that reads the positions. Each is timed with its wait.

use anyhow::Result;
use halocast_native::cuda::{
    BLOCK_THREADS, DeviceArray, DeviceColumn, DeviceMigration, Gpu, Module,
};
use halocast_plan::units::Seconds;

use crate::Case;
use crate::cloud::Cloud;

/// The values that each thread of the streaming pass takes.
const PASS_VALUES: usize = 4;

/// The times of the migration and of the pass.
pub fn race(case: &Case<'_>, gpu: &Gpu) -> Result<[Seconds; 2]> {
    let (boxes, format, options) = case.set_up()?;
    let mut migration =
        DeviceMigration::new(case.world, gpu, boxes, format, case.arguments.buffers, options)?;
    let module = Module::new(gpu, include_str!("baselines.cu"))?;
    let (pass, push) = (module.kernel("streaming_pass")?, module.kernel("push")?);
    let mut cloud = Cloud::new(case.world, case.particles);
    let arrays =
        cloud.columns().into_iter().map(|column| DeviceArray::from_host(gpu, column.bytes()));
    let mut arrays = arrays.collect::<Result<Vec<_>, _>>()?;
    let sink = DeviceArray::<f64>::zeroed(gpu, 1)?;
    let (mut count, mut seed) = (case.particles, u64::from(case.world.rank().0) << 20);
    let times = case.in_turns(|contender| {
        seed += 1;
        let share = if contender == 0 { case.percent / 100.0 } else { 0.0 };
        let (positions, threshold) = (arrays[0].address(), (share * 2f64.powi(32)) as u64);
        // SAFETY: each argument is its kernel's structure, and the positions have `count` particles.
        unsafe {
            module.launch(
                push,
                count.div_ceil(BLOCK_THREADS),
                &[positions, count as u64, seed, threshold],
            )?
        };
        gpu.synchronize()?;
        case.time(|| {
            if contender == 0 {
                let columns = arrays.iter_mut().map(|array| array as &mut dyn DeviceColumn);
                count = migration.migrate(count, &mut Vec::from_iter(columns))?.count;
                return Ok(());
            }
            let blocks = (3 * count).div_ceil(PASS_VALUES * BLOCK_THREADS);
            // SAFETY: as above.
            unsafe { module.launch(pass, blocks, &[positions, 3 * count as u64, sink.address()])? };
            Ok(gpu.synchronize()?)
        })
    })?;
    for ((column, array), item) in cloud.columns().into_iter().zip(&arrays).zip([24, 8, 24, 24]) {
        let mut bytes = vec![0; array.len()];
        array.download(&mut bytes)?;
        column.resize_to(count * item);
        column.bytes().copy_from_slice(&bytes[..count * item]);
    }
    cloud.check(case.world, case.particles).map(|()| times)
}
