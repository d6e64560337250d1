//! What the doctor prints. JSON has every finding; for people, an item's like findings share a row.

use std::path::Path;

use serde_json::{Value, json};

use crate::cli::report::{Report, Table, printable};
use crate::doctor::{
    Checked, Figures, Finding, Host, Item, Outcome, Profile, Status, Tree, Unmeasured, ranges,
};
use crate::limits::MAX_LISTED_KNOBS;

pub struct Examination<'a> {
    pub tree: &'a Tree,
    pub host: Host<'a>,
    pub profile: Profile,
    pub disk: Result<Figures, Unmeasured>,
    pub checked: Vec<Checked>,
}

impl Examination<'_> {
    fn facts(&self) -> Vec<(&'static str, Value)> {
        let figure = |of: fn(&Figures) -> u64| json!(self.disk.as_ref().ok().map(of));
        vec![
            ("profile", json!(self.profile)),
            ("cores", json!(ranges(&self.host.cpus))),
            ("data_dir", json!(self.host.data_dir.to_string_lossy())),
            ("mount", json!(self.host.mount_point())),
            ("disks", json!(self.host.disks())),
            ("sync_p50_us", figure(|disk| disk.sync_p50_us)),
            ("sync_p99_us", figure(|disk| disk.sync_p99_us)),
            ("write_megabytes_per_second", figure(|disk| disk.write_megabytes_per_second)),
            ("read_megabytes_per_second", figure(|disk| disk.read_megabytes_per_second)),
            ("disk_not_measured", json!(self.disk.as_ref().err().map(Unmeasured::to_string))),
        ]
    }

    pub fn json(&self) -> String {
        let rows = self.checked.iter().flat_map(|(item, findings)| {
            findings.iter().map(move |finding| {
                [
                    json!(item.name),
                    json!(finding.status),
                    json!(finding.subject),
                    json!(finding.found),
                    json!(finding.wanted),
                    json!(item.advice.as_ref().filter(|_| finding.status.needs_action())),
                    json!(item.reason),
                    json!(item.measured),
                ]
            })
        });
        let columns =
            ["item", "status", "subject", "found", "wanted", "advice", "reason", "effect_measured"];
        Report::Description(self.facts(), vec![("findings", Table::new(columns, rows))]).into_json()
    }

    pub fn text(&self) -> String {
        let mut rows = Vec::new();
        let mut remedies = String::new();
        for (item, findings) in &self.checked {
            let mut findings = Vec::from_iter(findings);
            findings.sort_by_key(|finding| finding.status);
            for alike in findings.chunk_by(|a, b| a.status == b.status) {
                rows.push(row(item, alike, findings.len()));
                if alike[0].status.needs_action() {
                    remedies += &self.remedy(item, alike);
                }
            }
        }
        let mut facts = self.facts();
        facts.retain(|(_, fact)| !fact.is_null());
        let table = Table::new(["item", "status", "wanted", "found"], rows);
        let text = Report::Description(facts, vec![("findings", table)]).into_text();
        let mut findings = self.checked.iter().flat_map(|(_, findings)| findings);
        let end = if findings.any(|finding| finding.status == Status::Change) {
            "\nAs root, --apply runs the `echo` lines, and --undo takes them back.\n"
        } else if remedies.is_empty() {
            "\nNothing to change was found.\n"
        } else {
            ""
        };
        text + &remedies + end
    }

    fn remedy(&self, item: &Item, findings: &[&Finding]) -> String {
        let mark = if item.measured { "" } else { " (effect not measured)" };
        let mark = if findings[0].status == Status::Fail { " (required)" } else { mark };
        let mut lines = vec![item.reason.clone()];
        match &item.advice {
            Some(advice) => lines.push(advice.clone()),
            None => {
                lines.extend(findings.iter().take(MAX_LISTED_KNOBS).filter_map(|finding| {
                    let path = self.tree.locate(finding.subject.as_ref()?);
                    Some(format!("echo {} > {}", finding.wanted.as_ref()?, path.display()))
                }));
                if let more @ 1.. = findings.len().saturating_sub(MAX_LISTED_KNOBS) {
                    lines.push(format!("and {more} more, which --json lists"));
                }
            }
        }
        let heading = format!("\n{}{mark}\n", item.name);
        lines.iter().fold(heading, |text, line| text + "    " + &printable(line) + "\n")
    }
}

fn row(item: &Item, alike: &[&Finding], of_all: usize) -> [Value; 4] {
    let summary = |value: fn(&Finding) -> Option<&str>| {
        let first = value(alike[0])?;
        let others = if alike.iter().all(|it| value(it) == Some(first)) { "" } else { ", ..." };
        Some(format!("{first}{others}"))
    };
    let count = if of_all > 1 { format!(" ({} of {of_all})", alike.len()) } else { String::new() };
    let found = summary(|finding| Some(&finding.found)).map(|found| found + &count);
    let wanted = summary(|finding| finding.wanted.as_deref());
    [json!(item.name), json!(alike[0].status), json!(wanted), json!(found)]
}

pub fn outcomes(outcomes: &[Outcome], undo_file: &Path, as_json: bool) -> String {
    let rows = outcomes.iter().map(|Outcome { path, from, to, error }| {
        let status = match (error, from) {
            (Some(_), _) => "failed",
            (None, Some(_)) => "set",
            (None, None) => "gone",
        };
        [json!(path), json!(from), json!(to), json!(status), json!(error)]
    });
    let table = Table::new(["knob", "from", "to", "status", "error"], rows);
    let kept = undo_file.exists().then(|| undo_file.to_string_lossy());
    let report = Report::Description(vec![("undo_file", json!(kept))], vec![("knobs", table)]);
    match outcomes {
        _ if as_json => report.into_json(),
        [] => "There is no knob to set.\n".to_owned(),
        _ => report.into_text(),
    }
}
