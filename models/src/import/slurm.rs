//! Slurm's `topology.conf`, and the output of `scontrol show topology`.

use super::listing::Listing;
use super::{FabricReading, slurm_yaml};
use crate::MachineError;
use crate::file::Document;

const KINDS: [&str; 5] = ["switchname", "blockname", "ringname", "blocksizes", "aggregatedblock"];
const DETAILS: [&str; 8] =
    ["nodes", "switches", "linkspeed", "level", "blockindex", "blocksize", "ringindex", "ringsize"];

const EXPECTED: &str = "a line starts with SwitchName=, BlockName=, BlockSizes= or RingName=";

/// Reads `topology.conf`, `topology.yaml` or the output of `scontrol show topology`. `file` names
/// it in errors, and `topology` picks one of those in a YAML file.
pub fn read(text: &str, file: &str, topology: Option<&str>) -> Result<FabricReading, MachineError> {
    let document = Document::new(file, text);
    let starts_topology = |(_, line): (usize, &str)| {
        line.trim_start_matches([' ', '\t', '-', '[', '{', '"']).starts_with("topology")
            && line.contains(':')
    };
    if document.lines().any(starts_topology) {
        return slurm_yaml::read(document, topology);
    }
    if topology.is_some() {
        return Err(document
            .error(0, "only a topology.yaml names its topologies; leave out --topology".into()));
    }
    let (mut listing, mut is_open) = (Listing::default(), false);
    let (mut record, mut start) = (String::new(), 0);
    for (offset, line) in document.lines() {
        start = if record.is_empty() { offset } else { start };
        let line = line.split('#').next().unwrap_or_default().trim();
        record += line.trim_end_matches('\\');
        if line.ends_with('\\') {
            continue;
        }
        let includes = record.get(..8).is_some_and(|word| word.eq_ignore_ascii_case("include "));
        if includes {
            let fix = "join the included files into one, or import the output of `scontrol show topology`";
            return Err(document.error(start, fix.into()));
        }
        // Above the first record there may be a title, or the command that printed the file.
        is_open |= record.contains('=');
        if is_open && !record.is_empty() {
            add(&mut listing, &record, start).map_err(|problem| document.error(start, problem))?;
        }
        record.clear();
    }
    if !record.is_empty() {
        return Err(document.error(start, "the file ends within a line that is continued".into()));
    }
    if !is_open {
        return Err(document.error(0, format!("this is no Slurm topology in UTF-8; {EXPECTED}")));
    }
    listing.finish().map_err(|(offset, problem)| document.error(offset, problem))
}

/// The keys in lower case, and their values. A value runs up to the next key.
fn fields(record: &str) -> Vec<(String, &str)> {
    let mut pieces = record.split('=').map(str::trim).peekable();
    let (mut key, mut fields) = (pieces.next().unwrap_or_default(), Vec::new());
    while let Some(piece) = pieces.next() {
        let (value, next_key) = match pieces.peek() {
            Some(_) => piece.rsplit_once(char::is_whitespace).unwrap_or(("", piece)),
            None => (piece, ""),
        };
        let value = value.trim().trim_matches('"');
        fields.push((key.to_ascii_lowercase(), if value == "(null)" { "" } else { value }));
        key = next_key;
    }
    fields
}

fn add(listing: &mut Listing, record: &str, offset: usize) -> Result<(), String> {
    let fields = fields(record);
    let Some((kind, name)) = fields.first().filter(|(kind, _)| KINDS.contains(&&**kind)) else {
        return Err(format!("found `{:.80}`; {EXPECTED}", record.escape_debug().to_string()));
    };
    for (index, (key, _)) in fields.iter().enumerate().skip(1) {
        if !DETAILS.contains(&&**key) || fields[..index].iter().any(|(other, _)| other == key) {
            return Err(format!(
                "the key `{key:.40}` is unknown or given twice; hosts follow Nodes=, and children Switches="
            ));
        }
    }
    let value = |key| fields.iter().find(|(name, _)| name == key).map_or("", |(_, value)| *value);
    let sizes = if kind == "blocksizes" { name } else { value("blocksize") };
    for size in sizes.split(',').filter(|size| !size.is_empty()) {
        let fix = |_| format!("`{size:.40}` is not a block size; write whole numbers");
        listing.block_sizes.push(size.trim().parse().map_err(fix)?);
    }
    match &**kind {
        "switchname" => listing.add_switch(name, value("nodes"), value("switches"), offset),
        "blockname" => listing.add_block(name, value("nodes")),
        "ringname" => listing.add_ring(name, value("nodes")),
        _ => Ok(()),
    }
}
