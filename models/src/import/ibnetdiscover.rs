//! The output of `ibnetdiscover`, in its default layout or as a list of ports (`-p`).

use rustc_hash::FxHashMap;

use super::{FabricReading, infiniband};
use crate::MachineError;
use crate::file::Document;

/// The data rate of one lane, in bits per second, after its encoding.
const LANE_RATES: [(&str, u64); 9] = [
    ("SDR", 2_000_000_000),
    ("DDR", 4_000_000_000),
    ("QDR", 8_000_000_000),
    ("FDR10", 10_000_000_000),
    ("FDR", 13_640_000_000),
    ("EDR", 25_000_000_000),
    ("HDR", 50_000_000_000),
    ("NDR", 100_000_000_000),
    ("XDR", 200_000_000_000),
];

/// One end of a cable.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub(super) is_switch: bool,
    pub(super) guid: u64,
    pub(super) port: u32,
    pub(super) description: &'a str,
}

/// A cable, as one of its ends reports it.
#[derive(Clone, Copy)]
pub(super) struct Cable<'a> {
    pub(super) near: End<'a>,
    pub(super) far: End<'a>,
    /// In bits per second.
    pub(super) rate: u64,
}

/// Reads either layout. `file` names it in errors.
pub fn read(text: &str, file: &str) -> Result<FabricReading, MachineError> {
    let document = Document::new(file, text);
    let (mut cables, mut offsets, mut record) = (Vec::new(), Vec::new(), None);
    for (offset, line) in document.lines() {
        let line = line.trim();
        let unreadable = || {
            let problem = "is not a line of ibnetdiscover with a known rate such as 4xHDR; \
                           save its output again, whole and unchanged";
            document.error(offset, format!("`{:.100}` {problem}", line.escape_debug().to_string()))
        };
        let cable = match line.split_whitespace().next().unwrap_or_default() {
            "Switch" | "Ca" | "Rt" if line.contains('"') => {
                record = Some(heading(line).ok_or_else(unreadable)?);
                continue;
            }
            "SW" | "CA" | "RT" if !line.contains(" - ") && line.ends_with('\'') => continue,
            "SW" | "CA" | "RT" => listed_port(line),
            word if word.starts_with('[') => record.and_then(|near| port_of_record(line, near)),
            // Skipping a port's line that is damaged would lose a host without a word.
            word if !word.starts_with('#')
                && ["( '", "\"S-", "\"H-"].iter().any(|mark| line.contains(mark)) =>
            {
                None
            }
            _ => continue,
        };
        let cable = cable.ok_or_else(unreadable)?;
        // An adapter's own lines repeat what its switch says.
        if cable.near.is_switch {
            cables.push(cable);
            offsets.push(offset);
        }
    }
    if cables.is_empty() {
        let problem = "no switch has a cable here; give the output of `ibnetdiscover`, in UTF-8";
        return Err(document.error(0, problem.into()));
    }
    let mut peers = FxHashMap::default();
    for (Cable { near, far, .. }, &offset) in cables.iter().zip(&offsets) {
        if peers.insert((near.guid, near.port), far.guid).is_some() {
            return Err(
                document.error(offset, "this port is listed twice; give one run's output".into())
            );
        }
    }
    for (Cable { near, far, .. }, &offset) in cables.iter().zip(&offsets) {
        if far.is_switch && peers.get(&(far.guid, far.port)) != Some(&near.guid) {
            let problem = "the switch at this cable's other end does not list it; \
                           the file is cut short or damaged, so save it again";
            return Err(document.error(offset, problem.into()));
        }
    }
    Ok(infiniband::fabric(&cables))
}

/// The text between the first and the last `quote`.
fn quoted(text: &str, quote: char) -> Option<&str> {
    Some(text.split_once(quote)?.1.rsplit_once(quote)?.0)
}

/// A switch or adapter from an id such as `S-2c5eab0300b87b40`.
fn end<'a>(id: &str, port: u32, description: &'a str) -> Option<End<'a>> {
    let (kind, guid) = id.split_once('-')?;
    Some(End {
        is_switch: kind == "S",
        guid: u64::from_str_radix(guid, 16).ok()?,
        port,
        description,
    })
}

/// `Switch 65 "S-2c5e" # "description" enhanced port 0`
fn heading(line: &str) -> Option<End<'_>> {
    let (fields, comment) = line.split_once('#')?;
    end(quoted(fields, '"')?, 0, quoted(comment, '"')?)
}

fn bracketed_number(text: &str) -> Option<u32> {
    text.trim_start().strip_prefix('[')?.split_once(']')?.0.parse().ok()
}

fn rate(width: &str, speed: &str) -> Option<u64> {
    let (_, lane) = LANE_RATES.iter().find(|(name, _)| name.eq_ignore_ascii_case(speed))?;
    Some(lane * width.parse::<u64>().ok().filter(|width| (1..=12).contains(width))?)
}

/// `[1] "H-e09d"[1](e09d) # "host mlx5_5" lid 647 4xNDR`
fn port_of_record<'a>(line: &'a str, near: End<'a>) -> Option<Cable<'a>> {
    let (fields, comment) = line.split_once('#')?;
    let far_port = bracketed_number(fields.rsplit_once('"')?.1)?;
    let mut words = comment.rsplit_once('"')?.1.split_whitespace();
    Some(Cable {
        near: End { port: bracketed_number(fields)?, ..near },
        far: end(quoted(fields, '"')?, far_port, quoted(comment, '"')?)?,
        rate: words
            .find_map(|word| word.split_once('x').and_then(|(width, speed)| rate(width, speed)))?,
    })
}

/// `SW 18 36 0x0006 4x QDR - CA 2 1 0x0011 ( 'switch' - 'host HCA-1' )`
fn listed_port(line: &str) -> Option<Cable<'_>> {
    let (fields, descriptions) = line.split_once('(')?;
    let (near_text, far_text) = quoted(descriptions, '\'')?.split_once("' - '")?;
    let words: Vec<_> = fields.split_whitespace().collect();
    let [kind, _, port, guid, width, speed, "-", far_kind, _, far_port, far_guid] = words[..]
    else {
        return None;
    };
    let end = |kind, port: &str, guid: &str, description| {
        let guid = u64::from_str_radix(guid.strip_prefix("0x")?, 16).ok()?;
        Some(End { is_switch: kind == "SW", guid, port: port.parse().ok()?, description })
    };
    Some(Cable {
        near: end(kind, port, guid, near_text)?,
        far: end(far_kind, far_port, far_guid, far_text)?,
        rate: rate(width.strip_suffix('x')?, speed)?,
    })
}
