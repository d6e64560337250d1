use std::fs;
use std::path::PathBuf;

use plotters::coord::ranged1d::Ranged;

use super::axis::{Axis, Scale};
use super::charts::latency_plot;
use super::rows::number;
use super::{Arguments, command, html, table};
use crate::limits::MAX_RESULTS;
use crate::outcome::{CurvePoint, FORMAT, Latency, Outcome, Percentiles, Sample, Traffic};

fn outcome(label: &str, p99_ms: f64, seconds: u32) -> Outcome {
    let percentiles =
        Percentiles { p50_ms: 0.5, p99_ms, p999_ms: 2.0 * p99_ms, max_ms: 3.0 * p99_ms };
    let curve = [(0.0, 0.0), (99.0, p99_ms), (100.0, percentiles.max_ms)];
    let produced = Traffic { records: 1000, megabytes_per_second: 1234.5, ..Traffic::default() };
    Outcome {
        format: FORMAT,
        label: label.to_owned(),
        name: "bulk".to_owned(),
        workload: [("acks", "all"), ("partitions", "16")]
            .map(|(key, value)| (key.into(), value.into()))
            .into(),
        produced,
        produce_latency: Latency {
            records: 1000,
            percentiles,
            curve: curve.map(|(percentile, ms)| CurvePoint { percentile, ms }).into(),
            ..Latency::default()
        },
        samples: (1..=seconds)
            .map(|second| Sample {
                elapsed_seconds: second.into(),
                produced,
                produce_latency: Some(percentiles),
                ..Sample::default()
            })
            .collect(),
        ..Outcome::default()
    }
}

/// The words of each line that begins with `title`.
fn lines<'a>(table: &'a str, title: &str) -> Vec<Vec<&'a str>> {
    let rests = table.lines().filter_map(|line| line.trim_start().strip_prefix(title));
    rests.map(|rest| rest.split_whitespace().collect()).collect()
}

#[test]
fn the_table_has_what_any_result_has_and_the_keys_that_differ() {
    let (one, mut other) = (outcome("one", 4.0, 3), outcome("other", 25.0, 3));
    other.workload.insert("partitions".into(), "288".into());
    other.end_to_end_latency = Some(other.produce_latency.clone());
    let text = table(&[one, other]);
    assert_eq!(lines(&text, "p99 "), [["4.00", "25.0"], ["-", "25.0"]]);
    assert_eq!(lines(&text, "partitions"), [["16", "288"]]);
    assert!(!text.contains("acks") && !text.contains("Backlog") && !text.contains("NaN"), "{text}");
}

#[test]
fn users_text_stays_text() {
    let text = "</svg><script>\"&\u{1b}[2J\r\n\u{202e}é";
    let mut result = outcome(text, 4.0, 3);
    result.name = text.to_owned();
    result.workload.insert(text.to_owned(), text.to_owned());
    result.warnings.push(text.to_owned());
    let results = [result, outcome("plain", 5.0, 3)];

    let page = html(&results);
    assert!(page.contains("&lt;/svg&gt;&lt;script&gt;&quot;&amp;") && !page.contains("<script"));
    assert_eq!(page.matches("</svg>").count(), page.matches("<svg").count());
    let shown = table(&results);
    assert!(shown.contains(r#"warning: </svg><script>"&\u{1b}[2J\r\n\u{202e}é: "#), "{shown}");
    assert!(!shown.contains(['\u{1b}', '\r', '\u{202e}']));
}

#[test]
fn a_page_has_only_the_charts_that_have_a_line() {
    let page = html(&[outcome("one", 4.0, 3), Outcome::default()]);
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(!page.contains("End-to-end") && !page.contains("NaN"));
    assert!(!html(&[Outcome::default()]).contains("<svg"));
}

#[test]
fn the_plot_has_a_line_and_a_label_for_each_result() {
    let mut results = [outcome("one", 4.0, 3), outcome("</svg>&\u{1b}", 25.0, 3)];
    assert_eq!(latency_plot(&results), None);
    for result in &mut results {
        result.end_to_end_latency = Some(result.produce_latency.clone());
    }
    let plot = latency_plot(&results).unwrap();
    assert!(plot.contains("\none\n") && plot.contains(r"&lt;/svg&gt;&amp;\u{1b}"), "{plot}");
    // Each colour is in a curve and in the legend.
    assert_eq!(["#0072B2", "#D55E00"].map(|colour| plot.matches(colour).count()), [2, 2]);
}

#[test]
fn a_long_run_makes_a_small_page_that_keeps_its_worst_second() {
    let mut day = outcome("day", 4.0, 86_400);
    day.samples[40_001].produce_latency.as_mut().unwrap().p99_ms = 700.0;
    let page = html(&[day]);
    assert!(page.len() < 100_000, "{} bytes", page.len());
    assert!(page.contains("\n500\n"), "no axis reaches the worst second");
}

#[test]
fn any_numbers_can_be_drawn() {
    let results = [0.0, -1.0, 1e-300, 1e300].map(|p99_ms| outcome("odd", p99_ms, 1));
    for results in results.chunks(1).chain([&results[..]]) {
        assert_eq!(html(results).matches("<svg").count(), 4);
    }
}

#[test]
fn axes_end_on_round_numbers_around_their_values() {
    let labels = |scale, values: [f64; 2]| {
        let axis = Axis::new(scale, values.into_iter());
        axis.key_points(0).into_iter().map(|tick| axis.label(tick)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(labels(Scale::Linear, [900.0, 1700.0]), "0 500 1,000 1,500 2,000");
    assert_eq!(labels(Scale::Logarithmic, [0.3, 12.0]), "0.2 0.5 1 2 5 10 20");
    assert_eq!(labels(Scale::Logarithmic, [0.3, 1200.0]), "0.1 1 10 100 1,000 10,000");
    assert_eq!(labels(Scale::Nines, [0.0, 3.5]), "0 90 99 99.9 99.99");
    assert_eq!([-123_456.0, 0.0126].map(number), ["-123,456", "0.013"]);
}

#[test]
fn a_file_that_is_not_a_result_is_named_and_nothing_is_written() {
    let directory = tempfile::tempdir().unwrap();
    let file = |name: &str, contents: &[u8]| {
        fs::write(directory.path().join(name), contents).unwrap();
        directory.path().join(name)
    };
    let json = serde_json::to_string_pretty(&outcome("one", 4.0, 3)).unwrap();
    let good = file("good.json", json.as_bytes());
    let page = directory.path().join("page.html");
    let report = |results: Vec<PathBuf>, page: &PathBuf| {
        command(&Arguments { results, html: Some(page.clone()), svg: None })
            .map_err(|error| error.to_string())
    };

    for (bad, cause) in [
        (file("empty.json", b""), "is not a result"),
        (file("binary.json", b"\xff\x00"), "is not a result"),
        (file("cut.json", &json.as_bytes()[..200]), "is not a result"),
        (file("recovery.json", br#"{"format": 1, "partitions": 3}"#), "is not a result"),
        (file("later.json", br#"{"format": 99}"#), "format 99"),
        (directory.path().join("missing.json"), "cannot read"),
    ] {
        let message = report(vec![good.clone(), bad.clone()], &page).unwrap_err();
        assert!(message.contains(bad.to_str().unwrap()) && message.contains(cause), "{message}");
    }
    assert!(report(vec![good.clone(); MAX_RESULTS + 1], &page).unwrap_err().contains("at most 20"));
    assert!(report(vec![good.clone()], &good).unwrap_err().contains("is one of the results"));
    assert!(!page.exists());

    let resaved =
        file("resaved.json", format!("\u{feff}{}", json.replace('\n', "\r\n")).as_bytes());
    assert_eq!(report(vec![resaved], &page).unwrap(), report(vec![good], &page).unwrap());
    assert!(fs::read_to_string(page).unwrap().contains("<svg"));
}
