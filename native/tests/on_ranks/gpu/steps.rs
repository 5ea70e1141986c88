//! The driver sees the launches, copies and waits that the simulator costs.

use std::ffi::{CStr, c_char};

use halocast_native::cuda::{DeviceArray, DeviceGatherScatter, Gpu};
use halocast_native::mpi::Communicator;
use halocast_native::{Calls, Method, Options, Reduction};
use halocast_plan::boxes::BoxMesh;
use halocast_plan::choices::Choices;
use halocast_plan::plan::{Plan, Step};
use halocast_plan::units::Bytes;
use halocast_plan::work::Local;
use halocast_plan::workload::Workload;

use crate::{shuffled_layout, simulated};

/// What the stand-in has been asked since the last call, in the letters of [`letter`].
pub fn take_calls() -> String {
    // SAFETY: the stand-in declares the function like this, and keeps the text until the next call.
    unsafe {
        let driver = cudarc::driver::sys::culib();
        let take = driver.get::<extern "C" fn() -> *const c_char>("stand_in_take_calls");
        CStr::from_ptr(take.unwrap()()).to_str().unwrap().into()
    }
}

fn letter(step: &Step) -> Option<char> {
    match step {
        Step::Local(Local::Kernel(_)) => Some('K'),
        Step::Local(Local::Background(_)) => Some('B'),
        Step::Local(Local::Download) => Some('D'),
        Step::Local(Local::Upload) => Some('U'),
        Step::Local(Local::Synchronize) => Some('S'),
        _ => None,
    }
}

pub fn are_those_of_the_plan(world: &Communicator<'_>, gpu: &Gpu, methods: &[Choices]) {
    let (rank, layout) = (world.rank(), shuffled_layout(world.size(), 2));
    let mesh = BoxMesh::per_rank(&[2; 3], world.size(), [false; 3], 2).unwrap();
    let (ids, grid) = (mesh.ids(rank), Some(mesh.grid()));
    let workload = Workload::on_box(mesh, Bytes(8)).unwrap();
    let options = Options { layout: Some(layout.clone()), grid, ..Options::default() };
    let mut handle =
        DeviceGatherScatter::new(world, gpu, &ids, methods[0].buffers, options).unwrap();
    let mut values = DeviceArray::<f64>::zeroed(gpu, ids.len()).unwrap();
    for &choices in methods {
        handle.set_method(choices.algorithm, choices.calls).unwrap();
        handle.apply(&mut values, Reduction::Sum).unwrap();
        take_calls();
        handle.apply(&mut values, Reduction::Sum).unwrap();
        let calls = take_calls();
        let steps = Plan::new(&workload, choices, &layout).unwrap().steps(rank);
        let planned: String = steps.iter().filter_map(letter).collect();
        assert_eq!(calls.replace('N', ""), planned, "{choices:?}");
        let uses_nccl = choices.calls == Calls::Nccl && world.size() > 1;
        assert_eq!(calls.contains('N'), uses_nccl, "{choices:?}");
        let layout = &layout;
        let method = Method { choices, layout, grid };
        assert_eq!(handle.transfers(), simulated(&workload, method, rank));
    }
}
