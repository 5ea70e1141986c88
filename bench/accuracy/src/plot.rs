//! Predicted against measured, in a panel for each data set.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

use crate::study::Outcome;

const COLUMNS: usize = 4;
const PANEL: u32 = 280;

pub fn write(path: &Path, outcomes: &[Outcome<'_>]) -> Result<()> {
    let rows = outcomes.len().div_ceil(COLUMNS);
    let page =
        SVGBackend::new(path, (PANEL * COLUMNS as u32, PANEL * rows as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    for (outcome, panel) in outcomes.iter().zip(page.split_evenly((rows, COLUMNS))) {
        let times = || outcome.rows.iter().flat_map(|(_, one)| [one.measured, one.predicted]);
        let (least, most) = (times().fold(1.0, f64::min) / 1.5, times().fold(0.0, f64::max) * 1.5);
        let mut chart = ChartBuilder::on(&panel)
            .caption(&outcome.study.name, ("sans-serif", 16))
            .margin(8)
            .x_label_area_size(34)
            .y_label_area_size(48)
            .build_cartesian_2d((least..most).log_scale(), (least..most).log_scale())?;
        let label = |seconds: &f64| format!("{seconds:.0e}");
        chart
            .configure_mesh()
            .max_light_lines(0)
            .x_labels(6)
            .y_labels(6)
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .x_desc("measured, s")
            .y_desc("predicted, s")
            .draw()?;
        chart.draw_series(LineSeries::new([(least, least), (most, most)], BLACK))?;
        // Points that fall on one pixel are drawn once.
        let pixels: BTreeSet<_> = outcome
            .rows
            .iter()
            .map(|(_, one)| chart.backend_coord(&(one.measured, one.predicted)))
            .collect();
        for pixel in pixels {
            page.draw(&Circle::new(pixel, 2, BLUE.mix(0.4).filled()))?;
        }
    }
    Ok(page.present()?)
}
