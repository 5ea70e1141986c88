//! Sizes in a `.re2` file, for its reader and its writer.

pub const HEADER_BYTES: usize = 80;

/// From this many elements on, a single-precision file stores a periodic partner as an integer
/// (`buf_to_bc` in Nek5000's `core/reader_re2.f`).
pub const INTEGER_PARTNER_ELEMENTS: usize = 1_000_000;
