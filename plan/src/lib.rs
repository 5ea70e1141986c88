//! What is sent: workloads, algorithms and plans.

pub mod mesh;
pub mod sharing;
pub mod traffic;
pub mod units;
