//! Turns the gather-scatter times of solvers' logs into halocast's rows.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::data::{DataSet, MOST_FITTED_NODES, Record, Row};

/// One set for each in the table that has larger runs on a known mesh.
pub fn read(measurements: &Path) -> Result<Vec<DataSet>> {
    let records = Record::read_all(&measurements.join("gather-scatter/published.csv"))?;
    let mut sets = Vec::new();
    for name in BTreeSet::from_iter(records.iter().map(|record| record.text("set"))) {
        let own = records.iter().filter(|record| record.text("set") == name);
        let (known, unknown): (Vec<_>, Vec<_>) =
            own.partition(|one| !one.text("box_elements").is_empty());
        let Some(mut set) = DataSet::on(name)? else {
            let is_small = |one: &&Record| {
                one.number("nodes").is_ok_and(|nodes: u64| nodes <= MOST_FITTED_NODES)
            };
            anyhow::ensure!(known.iter().all(is_small), "machines/ has no {name}.toml");
            eprintln!("{name}: its {} larger rows are on an unknown mesh", unknown.len());
            continue;
        };
        set.rows = known.into_iter().map(|record| row(&set, record)).collect::<Result<_>>()?;
        set.left_out = unknown.len();
        sets.push(set);
    }
    Ok(sets)
}

fn row(set: &DataSet, record: &Record) -> Result<Row> {
    let (ranks, method): (u64, _) = (record.number("ranks")?, record.text("method"));
    let per_node = record.number("ranks_per_node").unwrap_or(set.count("node", "cores").min(ranks));
    let [elements, periodic, order, fields] =
        ["box_elements", "periodic", "order", "words_per_point"].map(|column| record.text(column));
    let value_type = if record.text("bytes_per_word") == "4" { "f32" } else { "f64" };
    let mut workload = format!(
        "gs --global-box {elements} --periodic {periodic} --order {order} --fields {fields} --type {value_type}"
    );
    if !record.text("block_ranks").is_empty() {
        workload += &format!(" --rank-grid {}", record.text("block_ranks"));
    }
    let is_gslib = method.starts_with("gslib_");
    let (algorithm, buffers) = match method.strip_prefix("gslib_") {
        Some(algorithm) => (algorithm.replace('_', "-"), "host"),
        None => {
            ("pairwise".to_owned(), if method.contains("device") { "device" } else { "staged" })
        }
    };
    let calls = if method.contains("neighbour") { "neighbor" } else { "" };
    Ok(Row {
        case: format!("{ranks} ranks, {elements} elements, order {order}, {fields} x {value_type}"),
        way: format!("{algorithm} {buffers} {calls}").trim_end().to_owned(),
        group: format!("gs, {}", if is_gslib { &algorithm } else { buffers }),
        workload,
        algorithm,
        buffers,
        calls,
        nodes: ranks / per_node,
        ranks_per_node: per_node,
        // gslib chooses by its slowest rank, and nekRS printed its fastest.
        seconds: record.number(if is_gslib { "seconds_max" } else { "seconds" })?,
        statistic: if is_gslib { "mean_max" } else { "min_min" }.to_owned(),
        includes: if is_gslib { "exchange" } else { "all" },
        // A job on a torus gets a block of its own.
        allocation: match set.machine["fabric"]["topology"].as_str() {
            Some("torus") => "contiguous",
            _ => "scattered",
        }
        .to_owned(),
        shared_points: record.number("shared_ids").ok(),
        ..Row::default()
    })
}
