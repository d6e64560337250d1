//! Turns an answer into paths and values, with whatever no two brokers share masked.
//!
//! It reads the answer's `{:#?}` form, so a new API needs no code here. An item of a list is named
//! by what it is about, and not by its place: Kafka's order is often that of a hash table.

use std::collections::BTreeMap;

use uuid::Uuid;

pub type Fields = BTreeMap<String, String>;

/// The fields that say what an item of a list is about.
const IDENTIFYING: [&str; 25] = [
    "api_key",
    "batch_index",
    "entity_name",
    "entity_type",
    "group_id",
    "host",
    "index",
    "key",
    "mechanism",
    "member_id",
    "name",
    "operation",
    "partition",
    "partition_index",
    "pattern_type",
    "permission_type",
    "principal",
    "resource_name",
    "resource_type",
    "source",
    "topic",
    "topic_id",
    "topic_name",
    "transactional_id",
    "user",
];

/// Messages for people. Clients go by the code.
const FREE_TEXT: [&str; 2] = ["batch_index_error_message", "error_message"];

/// Ids, times, addresses and the like. Only whether they are set is compared.
const UNSHARED: [&str; 10] = [
    "cluster_id",
    "documentation",
    "log_append_time_ms",
    "log_dir",
    "port",
    "producer_id",
    "session_id",
    "total_bytes",
    "transaction_start_time_ms",
    "usable_bytes",
];

const UUID_CHARS: usize = uuid::fmt::Hyphenated::LENGTH;

struct Node<'a> {
    name: &'a str,
    /// A value, or the line that opens the children.
    text: &'a str,
    children: Vec<Node<'a>>,
}

pub fn of(pretty: &str) -> Fields {
    let (masked, mut fields) = (mask_uuids(pretty), Fields::new());
    for root in parse(&mut masked.lines()) {
        flatten(&root, String::new(), &mut fields);
    }
    fields
}

fn mask_uuids(mut text: &str) -> String {
    let mut masked = String::new();
    while let Some(first) = text.chars().next() {
        if text.get(..UUID_CHARS).is_some_and(|id| Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()))
        {
            masked += "<id>";
            text = &text[UUID_CHARS..];
        } else {
            masked.push(first);
            text = &text[first.len_utf8()..];
        }
    }
    masked
}

/// Reads nodes up to the bracket that closes their parent.
fn parse<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Vec<Node<'a>> {
    let mut nodes = Vec::new();
    while let Some(line) = lines.next().map(|line| line.trim().trim_end_matches(',')) {
        if matches!(line, "}" | "]" | ")") {
            break;
        }
        let field = line.split_once(": ").filter(|(name, _)| !name.contains('"'));
        let (name, text) = field.unwrap_or(("", line));
        let mut children = if text.ends_with(['{', '[', '(']) { parse(lines) } else { Vec::new() };
        nodes.push(match text.ends_with('(') && children.len() == 1 {
            // `Some` and newtypes add nothing.
            true => Node { name, ..children.remove(0) },
            false => Node { name, text, children },
        });
    }
    nodes
}

fn flatten(node: &Node, path: String, fields: &mut Fields) {
    let is_unset = matches!(node.text, "None" | "\"\"" | "-1")
        || (node.name, node.text) == ("session_id", "0");
    let value = match node.text {
        _ if FREE_TEXT.contains(&node.name) => return,
        // Kafka verifies many transactions at once, and one request's version then chooses between
        // TRANSACTION_ABORTABLE and INVALID_TXN_STATE for all of them.
        "120" if node.name == "error_code" => "48".to_owned(),
        _ if UNSHARED.contains(&node.name) && !is_unset => "<set>".to_owned(),
        "[" if node.children.iter().all(|item| item.children.is_empty()) => {
            let mut items = Vec::from_iter(node.children.iter().map(|item| item.text));
            items.sort_unstable();
            format!("[{}]", items.join(", "))
        }
        "[" => {
            for item in &node.children {
                let mut item_path = format!("{path}[{}]", identity(item));
                while fields.contains_key(&item_path) {
                    item_path.push('\'');
                }
                flatten(item, item_path, fields);
            }
            "[]".to_owned()
        }
        text if node.children.is_empty() => text.to_owned(),
        _ => {
            for (place, child) in node.children.iter().enumerate() {
                let name = if child.name.is_empty() { &place.to_string() } else { child.name };
                flatten(child, format!("{path}.{name}"), fields);
            }
            "present".to_owned()
        }
    };
    fields.insert(path, value);
}

fn identity(item: &Node) -> String {
    let parts = item.children.iter().filter(|field| IDENTIFYING.contains(&field.name));
    let mut parts = Vec::from_iter(parts.filter(|field| !matches!(field.text, "None" | "\"\"")));
    if parts.len() > 1 {
        parts.retain(|field| field.name != "topic_id");
    }
    Vec::from_iter(parts.iter().map(|field| field.text.trim_matches('"'))).join(" ")
}

#[test]
fn order_ids_and_messages_are_masked_and_nothing_else() {
    use kafka_protocol::messages::DeleteTopicsResponse;
    use kafka_protocol::messages::delete_topics_response::DeletableTopicResult;

    let fields = |rows: [(&str, i16); 2]| {
        let rows = rows.map(|(name, code)| {
            DeletableTopicResult::default()
                .with_name(Some(crate::support::text(name)))
                .with_topic_id(Uuid::new_v4())
                .with_error_code(code)
                .with_error_message(Some(fastrand::u64(..).to_string().into()))
        });
        of(&format!("{:#?}", DeleteTopicsResponse::default().with_responses(rows.to_vec())))
    };
    let reference = fields([("a", 0), ("b", 3)]);
    assert_eq!(reference[".responses[b].error_code"], "3");
    assert_eq!(reference, fields([("b", 3), ("a", 0)]));
    assert_ne!(reference, fields([("a", 3), ("b", 0)]));
}
