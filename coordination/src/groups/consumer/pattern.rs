//! Subscriptions by regular expression.
//!
//! An expression is compiled to a whole DFA of bounded size, so matching takes one step for each
//! byte of a topic's name, whatever the expression.

use regex_automata::dfa::{Automaton, StartKind, dense};
use regex_automata::nfa::thompson;
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use crate::limits::{MAX_REGEX_BUILD_BYTES, MAX_REGEX_BYTES, MAX_REGEX_TABLE_BYTES};

pub struct Pattern(dense::DFA<Vec<u32>>);

impl Pattern {
    /// The error is a sentence for the client.
    pub fn compile(regex: &str) -> Result<Pattern, String> {
        if regex.len() > MAX_REGEX_BYTES {
            return Err(format!("The regular expression is longer than {MAX_REGEX_BYTES} bytes."));
        }
        let limits = dense::Config::new()
            .match_kind(MatchKind::All)
            .start_kind(StartKind::Anchored)
            .accelerate(false)
            .determinize_size_limit(Some(MAX_REGEX_BUILD_BYTES))
            .dfa_size_limit(Some(MAX_REGEX_TABLE_BYTES));
        dense::Builder::new()
            .configure(limits)
            // Topic names are ASCII.
            .syntax(syntax::Config::new().unicode(false).utf8(false))
            .thompson(
                thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_REGEX_BUILD_BYTES)),
            )
            .build(&expand_quotes(regex))
            .map(Pattern)
            .map_err(|_| format!("The regular expression `{regex}` is malformed or too complex."))
    }

    /// Whether the whole name matches.
    pub fn matches(&self, name: &str) -> bool {
        let dfa = &self.0;
        let Ok(start) = dfa.start_state(&start::Config::new().anchored(Anchored::Yes)) else {
            return false;
        };
        let end = name.bytes().try_fold(start, |state, byte| {
            Some(dfa.next_state(state, byte)).filter(|&state| !dfa.is_dead_state(state))
        });
        end.is_some_and(|state| dfa.is_match_state(dfa.next_eoi_state(state)))
    }
}

/// Spells out RE2's `\Q...\E`, which Java's `Pattern.quote` makes and this engine lacks.
fn expand_quotes(regex: &str) -> String {
    let mut expanded = String::with_capacity(regex.len());
    let mut rest = regex;
    while let Some((before, escaped)) = rest.split_once('\\') {
        expanded.push_str(before);
        if let Some(quoted) = escaped.strip_prefix('Q') {
            let (literal, after) = quoted.split_once("\\E").unwrap_or((quoted, ""));
            expanded.extend(literal.bytes().map(|byte| format!("\\x{byte:02x}")));
            rest = after;
        } else {
            let (character, after) = escaped.split_at(escaped.ceil_char_boundary(1));
            expanded.extend(["\\", character]);
            rest = after;
        }
    }
    expanded + rest
}
