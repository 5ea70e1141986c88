//! The reports of `machine list`, `machine show` and `machine import`.

use std::path::Path;

use anyhow::Result;
use halocast_models::import::spanning_nodes;
use halocast_models::{Entry, Machine};
use serde::Serialize;

use super::{counted, grouped, table};

#[derive(Serialize)]
struct Summary<'a> {
    name: &'a str,
    description: &'a str,
    nodes: u32,
    switches: u32,
    cores: u32,
    gpus: u32,
    nics: u32,
    topology: &'a str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    values: Vec<Value>,
}

#[derive(Serialize)]
struct Value {
    key: String,
    value: String,
    basis: Option<&'static str>,
    spread: f64,
    source: Option<String>,
}

impl<'a> Summary<'a> {
    fn new(name: &'a str, machine: &'a Machine) -> Result<Self> {
        Ok(Self {
            name,
            description: &machine.description,
            nodes: machine.nodes,
            switches: machine.network()?.switches(),
            cores: machine.node.cores,
            gpus: machine.node.gpus,
            nics: machine.node.nics,
            topology: machine.fabric.topology.name(),
            values: Vec::new(),
        })
    }
}

/// One line for each preset.
pub fn list(presets: &[(&str, Machine)], json: bool) -> Result<String> {
    let summaries = presets.iter().map(|(name, machine)| Summary::new(name, machine));
    let summaries = summaries.collect::<Result<Vec<_>>>()?;
    if json {
        return Ok(serde_json::to_string_pretty(&summaries)?);
    }
    let row = |summary: &Summary<'_>| {
        let counts = [summary.nodes, summary.cores, summary.gpus, summary.nics]
            .map(|count| grouped(count.into()));
        [&[summary.name.to_owned()], &counts[..], &[summary.description.to_owned()]].concat()
    };
    Ok(table(&["name", ">nodes", ">cores", ">GPUs", ">NICs", ""], summaries.iter().map(row)))
}

/// Every value of `machine`, and how well it is known.
pub fn show(machine: &Machine, json: bool) -> Result<String> {
    let value = |Entry { key, text, basis, spread, source, .. }| Value {
        key,
        value: text,
        basis: basis.map(|basis| basis.name()),
        spread,
        source,
    };
    let values = machine.entries().into_iter().map(value).collect();
    let summary = Summary { values, ..Summary::new(&machine.name, machine)? };
    if json {
        return Ok(serde_json::to_string_pretty(&summary)?);
    }
    let Summary { name, description, nodes, switches, topology, values, .. } = summary;
    let row = |Value { key, value, basis, spread, source }| {
        let spread = if spread > 1.0 { format!("x{spread}") } else { String::new() };
        vec![key, value, basis.unwrap_or_default().to_owned(), spread, source.unwrap_or_default()]
    };
    let (nodes, switches) = (counted(nodes.into(), "node"), grouped(switches.into()));
    let heading = [name, description, &format!("{nodes}, {topology} fabric, switches: {switches}")]
        .join("\n");
    let rows = table(&["key", "value", "basis", "spread", "source"], values.into_iter().map(row));
    Ok(format!("{}\n\n{rows}", heading.replace("\n\n", "\n")))
}

#[derive(Serialize)]
struct Imported<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    calibration_hosts: Vec<String>,
    notes: &'a [String],
}

/// What an import wrote to `file`, what it had to assume, and where to calibrate.
pub fn imported(machine: &Machine, file: &Path, notes: &[String], json: bool) -> Result<String> {
    let (summary, names) = (Summary::new(&machine.name, machine)?, machine.hosts.names());
    let spanning = spanning_nodes(&machine.network()?, machine.nodes).into_iter();
    let calibration_hosts: Vec<_> =
        spanning.map(|node| names.get(node.index()).cloned().unwrap_or(node.to_string())).collect();
    if json {
        return Ok(serde_json::to_string_pretty(&Imported { summary, calibration_hosts, notes })?);
    }
    let [nodes, cores, gpus, nics] = [
        (summary.nodes, "node"),
        (summary.cores, "core"),
        (summary.gpus, "GPU"),
        (summary.nics, "NIC"),
    ]
    .map(|(count, noun)| counted(count.into(), noun));
    let (file, switches) = (file.display(), grouped(summary.switches.into()));
    let (topology, which) = (summary.topology, if names.is_empty() { "nodes" } else { "hosts" });
    let parts = [
        format!(
            "Wrote {file}: {nodes}, {topology} fabric, switches: {switches}\nEach node has {cores}, {gpus} and {nics}."
        ),
        notes.join("\n"),
        format!(
            "Costs that no file gives are marked as assumed. To measure them, calibrate on these\n\
             {which}, which span the switch levels: {}",
            calibration_hosts.join(",")
        ),
    ];
    Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}
