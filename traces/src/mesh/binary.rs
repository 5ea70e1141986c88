//! What the binary formats share: a text header, a byte-order mark, and records with no padding.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use super::error::{MeshProblem, damaged};

/// The number after the header, whose bytes show the order of all later ones.
const BYTE_ORDER_MARK: f32 = 6.54321;
const BATCH_BYTES: usize = 1 << 20;

/// The order of the bytes of each number in a binary file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant first.
    #[default]
    Little,
    /// Most significant first.
    Big,
}

impl ByteOrder {
    /// Turns a number's bytes from this order to little-endian, or back.
    #[inline]
    pub(super) fn convert<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }

    /// The little-endian bytes of a record's word, where words have `N` bytes.
    #[inline]
    pub(super) fn word<const N: usize>(self, record: &[u8], index: usize) -> [u8; N] {
        self.convert(record.as_chunks().0[index])
    }

    pub(super) fn write_header(
        self,
        out: &mut impl Write,
        text: &str,
        width: usize,
    ) -> io::Result<()> {
        write!(out, "{text:width$}")?;
        out.write_all(&self.convert(BYTE_ORDER_MARK.to_le_bytes()))
    }
}

/// A binary file that knows how much of it is left, so that no count is trusted beyond that.
pub(super) struct BinaryFile {
    file: File,
    pub header: Vec<u8>,
    pub order: ByteOrder,
    pub remaining_bytes: u64,
}

impl BinaryFile {
    pub fn open(path: &Path, header_bytes: usize) -> Result<Self, MeshProblem> {
        let file = File::open(path)?;
        let mut opened = Self {
            remaining_bytes: file.metadata()?.len(),
            file,
            header: Vec::new(),
            order: ByteOrder::Little,
        };
        opened.header = opened.read(header_bytes, "the header")?;
        let mark = opened.read(4, "the byte-order mark")?;
        let reads_right = |order: &ByteOrder| {
            (f32::from_le_bytes(order.word(&mark, 0)) - BYTE_ORDER_MARK).abs() < 1e-3
        };
        let orders = [ByteOrder::Little, ByteOrder::Big];
        opened.order = orders.into_iter().find(reads_right).ok_or_else(|| {
            let expected = format!("the byte-order mark {BYTE_ORDER_MARK} of this kind of file");
            let found = format!("bytes {mark:02x?}");
            damaged(format!("byte {header_bytes}"), found, expected)
        })?;
        Ok(opened)
    }

    /// Fails unless `bytes` more are there.
    pub fn require(&self, bytes: u64, what: &str) -> Result<(), MeshProblem> {
        if bytes > self.remaining_bytes {
            return Err(MeshProblem::Truncated(format!(
                "{bytes} bytes are needed for {what}, and {} are left",
                self.remaining_bytes
            )));
        }
        Ok(())
    }

    fn consume(&mut self, bytes: u64, what: &str) -> Result<(), MeshProblem> {
        self.require(bytes, what)?;
        self.remaining_bytes -= bytes;
        Ok(())
    }

    pub fn read(&mut self, bytes: usize, what: &str) -> Result<Vec<u8>, MeshProblem> {
        self.consume(bytes as u64, what)?;
        let mut buffer = vec![0; bytes];
        self.file.read_exact(&mut buffer)?;
        Ok(buffer)
    }

    /// Hands `visit` batches of whole records, each with the index of its first.
    pub fn read_records(
        &mut self,
        count: usize,
        record_bytes: usize,
        what: &str,
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), MeshProblem>,
    ) -> Result<(), MeshProblem> {
        self.consume(count as u64 * record_bytes as u64, what)?;
        let batch_records = BATCH_BYTES / record_bytes;
        let mut buffer = vec![0; batch_records.min(count) * record_bytes];
        for first in (0..count).step_by(batch_records) {
            let batch = &mut buffer[..batch_records.min(count - first) * record_bytes];
            self.file.read_exact(batch)?;
            visit(first, batch)?;
        }
        Ok(())
    }

    /// Fails unless the whole file has been read.
    pub fn finish(mut self) -> Result<(), MeshProblem> {
        if self.remaining_bytes > 0 {
            let place = format!("byte {}", self.file.stream_position()?);
            let found = format!("{} more bytes", self.remaining_bytes);
            return Err(damaged(place, found, "the end that the header implies"));
        }
        Ok(())
    }
}
