//! Both solvers against finish times from SimGrid 3.32 (CM02, no cross traffic, precision 1e-13).

use std::fs;

use halocast_sim::sharing::{ExactSolver, Flow, Paths, SlicedSolver, Solver};
use serde::Deserialize;

#[derive(Deserialize)]
struct Case {
    name: String,
    link_capacities: Vec<f64>,
    flows: Vec<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    route: Vec<u32>,
    bytes: f64,
    start: f64,
    finish: f64,
}

impl Paths for Case {
    type Tag = usize;

    fn capacities(&self) -> &[f64] {
        &self.link_capacities
    }

    fn route(&self, flow: &usize, visit: impl FnMut(u32)) {
        self.flows[*flow].route.iter().copied().for_each(visit);
    }
}

impl Case {
    fn last_finish(&self) -> f64 {
        self.flows.iter().map(|flow| flow.finish).fold(0.0, f64::max)
    }

    fn solve(&self, mut solver: impl Solver<usize>) -> Vec<(usize, f64)> {
        for (tag, flow) in self.flows.iter().enumerate() {
            solver.add(Flow { start: flow.start, bytes: flow.bytes, tag });
        }
        let mut ended = Vec::new();
        while solver.advance(self.last_finish() / 32.0, &mut ended) {}
        assert_eq!(ended.len(), self.flows.len(), "{}", self.name);
        ended
    }
}

fn cases() -> Vec<Case> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/maxmin")).unwrap();
    let read =
        |file: fs::DirEntry| serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
    let cases: Vec<Case> = files.map(Result::unwrap).map(read).collect();
    assert_eq!(cases.len(), 26);
    cases
}

#[test]
fn the_exact_solver_meets_every_finish_time() {
    let mut worst = 0.0f64;
    for case in cases() {
        for (flow, end) in case.solve(ExactSolver::new(&case)) {
            let error = (end / case.flows[flow].finish - 1.0).abs();
            assert!(error < 1e-9, "flow {flow} of {} is off by {error:e}", case.name);
            worst = worst.max(error);
        }
    }
    println!("worst relative error {worst:e}");
}

#[test]
fn the_sliced_solver_meets_the_last_finish_time() {
    for case in cases() {
        let last =
            case.solve(SlicedSolver::new(&case)).iter().map(|ended| ended.1).fold(0.0, f64::max);
        let error = last / case.last_finish() - 1.0;
        assert!(error.abs() < 0.02, "{} is off by {error}", case.name);
    }
}
