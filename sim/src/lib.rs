//! Predictions, placements and advice from a plan and a machine.
