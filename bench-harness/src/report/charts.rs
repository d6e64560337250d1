//! The charts, as SVG. An outcome has the same pen in each.

use plotters::prelude::*;

use super::axis::{Axis, GREATEST, Scale};
use super::printable;
use crate::limits::MAX_RESULTS;
use crate::outcome::{Latency, Outcome, Percentiles, Sample};

/// The first seven stay apart under the common kinds of colour blindness.
const COLOURS: [RGBColor; MAX_RESULTS / 2] = [
    RGBColor(0x00, 0x72, 0xb2),
    RGBColor(0xd5, 0x5e, 0x00),
    RGBColor(0x00, 0x9e, 0x73),
    RGBColor(0xcc, 0x79, 0xa7),
    RGBColor(0x22, 0x22, 0x22),
    RGBColor(0xf0, 0xb4, 0x00),
    RGBColor(0x56, 0xb4, 0xe9),
    RGBColor(0x6a, 0x2c, 0xb8),
    RGBColor(0x99, 0x99, 0x99),
    RGBColor(0x8c, 0x1c, 0x2c),
];

const SIZE: (u32, u32) = (560, 300);
/// Where the lines begin.
const LEFT: i32 = 68;
const LEGEND_ROW: u32 = 20;
/// About one for each pixel. A longer run is drawn by groups of samples.
const MAX_POINTS: usize = 500;
/// The labels of more nines would overlap.
const MAX_NINES: f64 = 6.0;
const INK: RGBColor = RGBColor(0x44, 0x4b, 0x55);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xeb);

type Point = (f64, f64);

pub(super) struct Chart {
    pub(super) title: String,
    pub(super) svg: String,
}

pub(super) struct Pen {
    pub(super) colour: RGBColor,
    pub(super) is_dashed: bool,
}

pub(super) fn pen(index: usize) -> Pen {
    Pen { colour: COLOURS[index % COLOURS.len()], is_dashed: index >= COLOURS.len() }
}

/// An axis' scale and its caption.
type Dimension = (Scale, &'static str);
const PERCENTILE: Dimension = (Scale::Nines, "percentile");
const TIME: Dimension = (Scale::Linear, "seconds");
const LATENCY: Dimension = (Scale::Logarithmic, "ms (log scale)");
const RATE: Dimension = (Scale::Linear, "MB/s");

/// In pairs, of the producers' side and the consumers'. A chart with no line is left out.
pub(super) fn charts(outcomes: &[Outcome]) -> Vec<Chart> {
    let mut charts = Vec::new();
    let mut add = |title: &str, x, y, line: &dyn Fn(&Outcome) -> Vec<Point>| {
        if let Some(svg) = chart(outcomes, x, y, line, &[]) {
            charts.push(Chart { title: title.to_owned(), svg });
        }
    };

    add("Produce latency by percentile", PERCENTILE, LATENCY, &|it| by_nines(&it.produce_latency));
    add("End-to-end latency by percentile", PERCENTILE, LATENCY, &end_to_end);
    add("Produced over time", TIME, RATE, &|it| {
        over_time(it, mean, |it| Some(it.produced.megabytes_per_second))
    });
    add("Consumed over time", TIME, RATE, &|outcome| {
        over_time(outcome, mean, |it| {
            (outcome.consumed.records > 0).then_some(it.consumed.megabytes_per_second)
        })
    });
    let p99: fn(Percentiles) -> f64 = |it| it.p99_ms;
    for (name, pick) in [("p99", p99), ("p99.9", |it| it.p999_ms)] {
        add(&format!("Produce {name} over time"), TIME, LATENCY, &|it| {
            over_time(it, worst, |it| it.produce_latency.map(pick))
        });
        add(&format!("End-to-end {name} over time"), TIME, LATENCY, &|it| {
            over_time(it, worst, |it| it.end_to_end_latency.map(pick))
        });
    }
    charts
}

/// End-to-end latency by percentile, with a legend. `None` if no run had consumers.
pub(super) fn latency_plot(outcomes: &[Outcome]) -> Option<String> {
    let legend: Vec<_> = outcomes.iter().map(|it| printable(&it.label)).collect();
    let latency = (Scale::Logarithmic, "end-to-end latency, ms (log scale)");
    chart(outcomes, PERCENTILE, latency, &end_to_end, &legend)
}

fn chart(
    outcomes: &[Outcome],
    x: Dimension,
    y: Dimension,
    line: &dyn Fn(&Outcome) -> Vec<Point>,
    legend: &[String],
) -> Option<String> {
    let bounded = |(x, y): Point| (x.clamp(0.0, GREATEST), y.clamp(0.0, GREATEST));
    let lines: Vec<Vec<_>> =
        outcomes.iter().map(|it| line(it).into_iter().map(bounded).collect()).collect();
    let is_blank = lines.iter().all(Vec::is_empty);
    (!is_blank).then(|| draw(&lines, x, y, legend).expect("drawing into a string does no I/O"))
}

fn end_to_end(outcome: &Outcome) -> Vec<Point> {
    outcome.end_to_end_latency.as_ref().map(by_nines).unwrap_or_default()
}

/// Ends at the percentile that one record stands for, since none beyond it was measured.
fn by_nines(latency: &Latency) -> Vec<Point> {
    let known = (latency.records as f64).log10();
    let mut line = Vec::new();
    for point in latency.curve.iter().filter(|_| latency.records > 0) {
        let nines = (-(1.0 - point.percentile / 100.0).log10()).min(known);
        line.push((nines.min(MAX_NINES), point.ms));
        if nines >= MAX_NINES {
            break;
        }
    }
    line
}

fn over_time(
    outcome: &Outcome,
    merge: fn(&[f64]) -> f64,
    value: impl Fn(&Sample) -> Option<f64>,
) -> Vec<Point> {
    let groups = outcome.samples.chunks(outcome.samples.len().div_ceil(MAX_POINTS).max(1));
    groups
        .filter_map(|group| {
            let values: Vec<_> = group.iter().filter_map(&value).collect();
            // To a tenth, so that a last sample that is a moment late does not lengthen the axis.
            let seconds = (group.last()?.elapsed_seconds * 10.0).floor() / 10.0;
            (!values.is_empty()).then(|| (seconds, merge(&values)))
        })
        .collect()
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn worst(values: &[f64]) -> f64 {
    values.iter().copied().fold(0.0, f64::max)
}

fn draw(
    lines: &[Vec<Point>],
    x: Dimension,
    y: Dimension,
    legend: &[String],
) -> Result<String, DrawingAreaErrorKind<std::io::Error>> {
    let across = Axis::new(x.0, lines.iter().flatten().map(|point| point.0));
    let up = Axis::new(y.0, lines.iter().flatten().map(|point| point.1));
    let mut svg = String::new();
    {
        let size = (SIZE.0, SIZE.1 + LEGEND_ROW * legend.len() as u32);
        let whole = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        // Whatever shows the file may have a dark background.
        whole.fill(&WHITE)?;
        let (area, below) = whole.split_vertically(SIZE.1);
        let mut chart = ChartBuilder::on(&area)
            .margin_top(10)
            .margin_right(28)
            .x_label_area_size(44)
            .y_label_area_size(LEFT)
            .build_cartesian_2d(across.clone(), up.clone())?;
        let font = ("sans-serif", 15).into_font().color(&INK);
        chart
            .configure_mesh()
            .light_line_style(TRANSPARENT)
            .bold_line_style(GRID)
            .axis_style(INK)
            .label_style(font.clone())
            .axis_desc_style(font.clone())
            .x_desc(x.1)
            .y_desc(y.1)
            .x_label_formatter(&|tick| across.label(*tick))
            .y_label_formatter(&|tick| up.label(*tick))
            .draw()?;
        for (index, line) in lines.iter().enumerate() {
            let Pen { colour, is_dashed } = pen(index);
            let (points, stroke) = (line.iter().copied(), colour.stroke_width(2));
            match line[..] {
                [] => continue,
                [only] => chart.draw_series([Circle::new(only, 4, colour.filled())])?,
                _ if is_dashed => chart.draw_series(DashedLineSeries::new(points, 6, 4, stroke))?,
                _ => chart.draw_series(LineSeries::new(points, stroke))?,
            };
        }
        for (index, label) in legend.iter().enumerate() {
            let Pen { colour, is_dashed } = pen(index);
            let top = LEGEND_ROW as i32 * index as i32;
            let dashes: &[_] = if is_dashed { &[(0, 6), (10, 16), (20, 26)] } else { &[(0, 26)] };
            for (from, to) in dashes {
                let ends = [(LEFT + from, top + 6), (LEFT + to, top + 6)];
                below.draw(&PathElement::new(ends, colour.stroke_width(2)))?;
            }
            below.draw_text(label, &font, (LEFT + 34, top + 1))?;
        }
        whole.present()?;
    }
    Ok(svg)
}
