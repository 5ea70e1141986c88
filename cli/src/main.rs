//! The `halocast` program.

fn main() {}
