//! Users' names and bytes as text, JSON or hex.
//!
//! Whatever a browser would hide, or would let reorder its neighbours, is shown as a marked escape.
//! The mark tells it from the same characters in the data.

use std::fmt::Write;

use maud::{Markup, html};
use serde::de::IgnoredAny;

use crate::admin::console::scan::Excerpt;
use crate::limits::{CONSOLE_TEXT_BYTES, MAX_CONSOLE_INDENTS};

const HEX_LINE_BYTES: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Text,
    /// What is not JSON is shown as text.
    Json,
    Hex,
}

/// A name or a message, on one line.
pub fn text(text: &str) -> Markup {
    let excerpt = Excerpt::new(text.as_bytes(), CONSOLE_TEXT_BYTES);
    html! { bdi { (visible(whole_characters(&excerpt), &[])) } (cut_note(&excerpt)) }
}

/// A key, a value, or a part of a header.
pub fn field(excerpt: Option<&Excerpt>, view: View) -> Markup {
    let Some(excerpt) = excerpt else { return html! { span.tag { "null" } } };
    if excerpt.whole_bytes == 0 {
        return html! { span.tag { "empty" } };
    }
    let shown = match view {
        View::Hex => html! { (hex(&excerpt.start)) },
        View::Json if is_json(excerpt) => visible(&indented(whole_characters(excerpt)), &['\n']),
        View::Json | View::Text => visible(whole_characters(excerpt), &['\n', '\t']),
    };
    html! { div.data.hex[view == View::Hex] { (shown) } (cut_note(excerpt)) }
}

fn cut_note(excerpt: &Excerpt) -> Markup {
    html! {
        @if excerpt.is_cut() {
            " " span.tag { "cut: " (excerpt.start.len()) " of " (excerpt.whole_bytes) " bytes" }
        }
    }
}

/// Without a character that the cut went through.
fn whole_characters(excerpt: &Excerpt) -> &[u8] {
    match str::from_utf8(&excerpt.start) {
        Err(error) if excerpt.is_cut() && error.error_len().is_none() => {
            &excerpt.start[..error.valid_up_to()]
        }
        _ => &excerpt.start,
    }
}

fn visible(bytes: &[u8], kept: &[char]) -> Markup {
    html! {
        @for chunk in bytes.utf8_chunks() {
            @for character in chunk.valid().chars() {
                @if is_hidden(character) && !kept.contains(&character) {
                    mark { (character.escape_default().to_string()) }
                } @else {
                    (character)
                }
            }
            @for byte in chunk.invalid() {
                mark { (format!("\\x{byte:02x}")) }
            }
        }
    }
}

/// The two joiners are left alone, since scripts and emoji need them.
fn is_hidden(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{ad}'
                | '\u{61c}'
                | '\u{200b}'
                | '\u{200e}'
                | '\u{200f}'
                | '\u{2028}'..='\u{202e}'
                | '\u{2060}'..='\u{206f}'
                | '\u{feff}'
                | '\u{fff9}'..='\u{fffb}'
                | '\u{e0000}'..='\u{e007f}'
        )
}

/// An excerpt that is cut need only begin as JSON does.
fn is_json(excerpt: &Excerpt) -> bool {
    match serde_json::from_slice::<IgnoredAny>(&excerpt.start) {
        Ok(_) => true,
        Err(error) => excerpt.is_cut() && error.is_eof(),
    }
}

/// Changes only the spaces between tokens. Parsing and printing would sort the keys, drop repeated
/// ones and round long numbers, and could not show a value that is cut.
fn indented(json: &[u8]) -> Vec<u8> {
    let (mut shown, mut depth) = (Vec::<u8>::new(), 0_usize);
    let (mut is_in_string, mut is_escaped) = (false, false);
    for &byte in json {
        if is_in_string {
            shown.push(byte);
            is_in_string = is_escaped || byte != b'"';
            is_escaped = !is_escaped && byte == b'\\';
            continue;
        }
        if byte.is_ascii_whitespace() {
            continue;
        }
        let closes = matches!(byte, b'}' | b']');
        depth = depth.saturating_sub(usize::from(closes));
        let begins_line = match shown.last().copied() {
            Some(b'{' | b'[') => !closes,
            Some(b',') => true,
            _ => closes,
        };
        if begins_line {
            shown.push(b'\n');
            shown.resize(shown.len() + 2 * depth.min(MAX_CONSOLE_INDENTS), b' ');
        }
        shown.push(byte);
        match byte {
            b'{' | b'[' => depth += 1,
            b':' => shown.push(b' '),
            b'"' => is_in_string = true,
            _ => {}
        }
    }
    shown
}

/// Each line has its position, its bytes, and those of them that are printable. What fits one line
/// has only the bytes.
fn hex(bytes: &[u8]) -> String {
    let pairs = |line: &[u8]| Vec::from_iter(line.iter().map(|it| format!("{it:02x}"))).join(" ");
    if bytes.len() <= HEX_LINE_BYTES {
        return pairs(bytes);
    }
    let mut dump = String::new();
    for (index, line) in bytes.chunks(HEX_LINE_BYTES).enumerate() {
        let printable = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { '.' };
        let (position, width) = (index * HEX_LINE_BYTES, 3 * HEX_LINE_BYTES);
        let characters = String::from_iter(line.iter().map(printable));
        _ = writeln!(dump, "{position:04x}  {:width$} {characters}", pairs(line));
    }
    dump
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_keeps_its_order_its_numbers_and_its_strings() {
        let json = br#" {"b":1.00000000000000000001,"a":[ ],"b":["\\",", \"{"]}"#;
        let expected = r#"{
  "b": 1.00000000000000000001,
  "a": [],
  "b": [
    "\\",
    ", \"{"
  ]
}"#;
        assert_eq!(String::from_utf8(indented(json)).unwrap(), expected);
        assert!(is_json(&Excerpt::new(json, 12)) && !is_json(&Excerpt::new(&json[..12], 12)));
        assert!(indented(&[b'['; 1000]).len() < 1000 * (2 * MAX_CONSOLE_INDENTS + 2));
    }

    #[test]
    fn a_cut_does_not_make_a_character_look_like_damage() {
        assert_eq!(whole_characters(&Excerpt::new("aé".as_bytes(), 2)), b"a");
        assert_eq!(whole_characters(&Excerpt::new(b"a\xc3", 2)), b"a\xc3");
    }
}
