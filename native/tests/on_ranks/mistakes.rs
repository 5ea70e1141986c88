//! One rank's mistake in an operation leaves no rank waiting, and none with a plausible wrong value.

use halocast_native::mpi::Communicator;
use halocast_native::{Algorithm, Choice, Error, GatherScatter, Options, Reduction};
use halocast_plan::choices::Buffers;
use halocast_plan::units::Rank;

use crate::flags::named;
use crate::on_ranks;

const SUM: Reduction = Reduction::Sum;

fn on_all(world: &Communicator<'_>, error: Error) -> Result<(), Error> {
    match world.rank() {
        Rank(1) => Err(error),
        _ => Err(Error::Elsewhere(Rank(1))),
    }
}

fn still_works(handle: &mut GatherScatter<'_>) {
    let mut values = [1.0];
    handle.apply(&mut values, SUM).unwrap();
    assert_eq!(values, [3.0]);
}

fn wrong_lengths(world: &Communicator<'_>, algorithm: Algorithm) {
    let at_fault = world.rank() == Rank(1);
    let length = 1 + usize::from(at_fault);
    let error = Error::FieldLength { given: 2, expected: 1 };
    let everywhere = on_all(world, error.clone());
    let mut handle = GatherScatter::new(world, &[1], named(algorithm)).unwrap();
    assert_eq!(handle.apply(&mut vec![1.0; length], SUM), everywhere);
    still_works(&mut handle);

    let mut values = vec![1.0f64; length];
    let result = handle.apply(&mut values, SUM);
    match at_fault {
        true => assert_eq!((result, values), (Err(error), vec![1.0; 2])),
        false => assert!(result.is_ok() && values[0].is_nan()),
    }
    assert_eq!(handle.check(), everywhere);
    assert_eq!(handle.check(), Ok(()));
    let mut values = vec![1.0f64; length];
    let result = handle.apply(&mut values, Reduction::Minimum);
    assert!(result.is_err() || values[0].is_nan());

    handle.apply(&mut [1i32], SUM).unwrap();
    assert_eq!(handle.apply(&mut vec![1i32; length], SUM), everywhere);

    let options = Options { check_every_call: true, ..named(algorithm) };
    let mut handle = GatherScatter::new(world, &[1], options).unwrap();
    still_works(&mut handle);
    assert_eq!(handle.apply(&mut vec![1.0; length], SUM), everywhere);
    let started = handle.start(&[1.0], SUM).unwrap();
    assert_eq!(started.finish(&mut vec![1.0; length]), everywhere);
    still_works(&mut handle);
}

fn unfinished_operations(world: &Communicator<'_>, algorithm: Algorithm) {
    let at_fault = world.rank() == Rank(1);
    let options = Options { check_every_call: true, ..named(algorithm) };
    let mut handle = GatherScatter::new(world, &[1], options).unwrap();
    assert_eq!(handle.finish(&mut [1.0]), Err(Error::NotStarted));
    let start = |handle: &mut GatherScatter<'_>, forget: bool| {
        let mut values = [2.0];
        let started = handle.start(&values, SUM).unwrap();
        match (at_fault, forget) {
            (true, true) => std::mem::forget(started),
            (true, false) => drop(started),
            (false, _) => started.finish(&mut values).unwrap(),
        }
        assert_eq!(values, [if at_fault { 2.0 } else { 6.0 }]);
    };
    start(&mut handle, false);
    still_works(&mut handle);
    start(&mut handle, true);
    let unfinished = on_all(world, Error::Unfinished);
    assert_eq!(handle.apply(&mut [1.0], SUM), unfinished);
    still_works(&mut handle);

    handle.start(&[1.0], SUM).unwrap().detach();
    let result = match at_fault {
        true => handle.finish(&mut [1i64]),
        false => handle.finish(&mut [1.0]),
    };
    assert_eq!(result, on_all(world, Error::OtherOperation));
    start(&mut handle, true);
}

#[test]
fn mistakes_in_operations_reach_every_rank() {
    on_ranks(3, |world| {
        for algorithm in [Algorithm::Pairwise, Algorithm::CrystalRouter, Algorithm::Allreduce] {
            wrong_lengths(world, algorithm);
            unfinished_operations(world, algorithm);
        }
        let options = Options {
            choice: Choice::Trial { allow_differing_copies: false },
            ..Options::default()
        };
        let handle = GatherScatter::new(world, &[1], options).unwrap();
        let pairwise = |algorithm| algorithm == Algorithm::Pairwise;
        assert!(handle.trials().iter().all(|trial| pairwise(trial.algorithm)));
        let more = handle.candidates(Buffers::Host, true).unwrap();
        assert!(more.iter().any(|choices| choices.algorithm == Algorithm::CrystalRouter));
    });
}
