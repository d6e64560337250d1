//! Holds the two brokers' transcripts against each other, and against the manual.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::ApiKey;

use crate::fields::Fields;
use crate::session::{Excuse, Step, Transcript};

#[derive(Default)]
pub struct Verdict {
    /// Each problem, with the versions that have it.
    problems: BTreeMap<String, BTreeSet<i16>>,
    /// Each excuse, by its step, with whether any version needed it.
    excuses: BTreeMap<(String, Excuse), bool>,
    plays: usize,
    answers: usize,
}

impl Verdict {
    pub fn compare(&mut self, api: ApiKey, version: i16, transcripts: [Transcript; 2]) {
        self.plays += 1;
        let problems = match transcripts {
            [Err(why), _] => vec![format!("{api:?}: against corelog, the script {why}")],
            [_, Err(why)] => vec![format!("{api:?}: against Kafka, the script {why}")],
            [Ok(ours), Ok(theirs)] if ours.len() != theirs.len() => {
                vec![format!("{api:?}: the script took other steps against Kafka")]
            }
            [Ok(ours), Ok(theirs)] => {
                let steps = ours.iter().zip(&theirs);
                steps.flat_map(|(ours, theirs)| self.compare_step(api, ours, theirs)).collect()
            }
        };
        for problem in problems {
            self.problems.entry(problem).or_default().insert(version);
        }
    }

    fn compare_step(&mut self, api: ApiKey, ours: &Step, theirs: &Step) -> Vec<String> {
        self.answers += 1;
        let step = format!("{api:?}, {}", ours.label);
        let mut differing = differing_paths(&ours.answer, &theirs.answer);
        for excuse in &ours.excuses {
            let before = differing.len();
            differing.retain(|path| !path.contains(excuse.path));
            *self.excuses.entry((step.clone(), *excuse)).or_default() |= differing.len() < before;
        }
        let describe = |path: &str| {
            let [ours, theirs] =
                [ours, theirs].map(|step| step.answer.get(path).map_or("absent", String::as_str));
            format!("{step}: {path} is {ours} here and {theirs} in Kafka")
        };
        differing.into_iter().map(describe).collect()
    }

    pub fn summary(&self) -> String {
        format!("compared {} answers in {} plays", self.answers, self.plays)
    }

    pub fn problems(&self, manual: &str) -> Vec<String> {
        let mut problems = Vec::from_iter(
            self.problems.iter().map(|(problem, versions)| format!("{problem}, in {versions:?}")),
        );
        for ((step, Excuse { row, path }), was_needed) in &self.excuses {
            if !was_needed {
                problems
                    .push(format!("{step}: {path:?} no longer differs, though `{row}` says so"));
            }
            if !manual.contains(&format!("\n| `{row}` |")) {
                problems.push(format!("{step}: docs/compatibility.md has no row `{row}`"));
            }
        }
        problems
    }
}

/// Leaves out the fields of something that only one side has.
fn differing_paths<'a>(ours: &'a Fields, theirs: &'a Fields) -> Vec<&'a str> {
    let mut differing: Vec<&str> = Vec::new();
    for path in BTreeSet::from_iter(ours.keys().chain(theirs.keys())) {
        let is_inside = |outer: &&str| {
            path.strip_prefix(outer).is_some_and(|rest| rest.starts_with(['.', '[']))
        };
        if ours.get(path) != theirs.get(path) && !differing.iter().any(is_inside) {
            differing.push(path);
        }
    }
    differing
}

#[test]
fn a_difference_needs_a_row_and_a_row_needs_a_difference() {
    let problems = |kafkas_code: &str, excuses: &[Excuse], manual: &str| {
        let transcripts = ["0", kafkas_code].map(|code| {
            let answer = Fields::from([(".error_code".to_owned(), code.to_owned())]);
            Ok(vec![Step { label: "step".to_owned(), answer, excuses: excuses.to_vec() }])
        });
        let mut verdict = Verdict::default();
        verdict.compare(ApiKey::Fetch, 4, transcripts);
        verdict.problems(manual).concat()
    };
    let (excuses, manual) = ([Excuse { row: "known", path: "error_code" }], "\n| `known` | why |");
    assert_eq!(problems("0", &[], manual), "");
    assert_eq!(problems("3", &excuses, manual), "");
    assert!(problems("3", &[], manual).contains("is 0 here and 3 in Kafka"));
    assert!(problems("3", &excuses, "").contains("has no row"));
    assert!(problems("0", &excuses, manual).contains("no longer differs"));
}
