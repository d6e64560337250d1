//! Writes `docs/settings.md` from the table, and checks that the committed page is current.

use std::path::Path;
use std::{env, fs};

use super::coordinator_table::FOR_COORDINATORS;
use super::foreign::{IGNORED, UNSUPPORTED};
use super::security_table::{FOR_LISTENERS, FOR_THE_NODE};
use super::setting::{Effect, Setting};
use super::table::GENERAL;
use super::topic_table::FOR_TOPICS;

const INTRODUCTION: &str = "\
# Settings

<!-- Generated from node/src/settings/table.rs by `UPDATE_DOCS=1 cargo test -p corelog manual`. -->

    corelog serve --config server.properties --set num.partitions=6 --listen 0.0.0.0:9092

A setting that Kafka has keeps its name and unit here. Flags beat `--set`, which beats the file. The
file is in Java's properties format, in UTF-8, so a single Kafka node's `server.properties` loads.

| what is given | what the node does |
|---|---|
| An invalid value | Stops, and names the setting, where it was given and what it must be. |
| A safety setting that is [not implemented](#settings-that-stop-the-start) | Stops, and names it. |
| A Kafka setting with [no effect here](#kafka-settings-with-no-effect) | Starts, and names it once in the log. |
| A misspelt name of a security setting | Stops, and names the nearest. |
| Another unknown name | Starts, and logs it with the nearest known name. A topic with one is refused. |

| a default that differs from Kafka's | here |
|---|---|
| `flush.messages` | 1: every acknowledged record is synced |
| `default.replication.factor`, `min.insync.replicas` | 3 and 2, on a cluster of three nodes or more |
| `broker.session.timeout.ms` | 700 |
| `replica.selector.class` | Consumers that name a rack read from it |
| `sasl.enabled.mechanisms` | Both SCRAMs. There is no GSSAPI. |
| `sasl.server.max.receive.size` | 64 KiB |
| `listeners`, `log.dirs` | 127.0.0.1:9092, `./corelog-data` |
";

const TOPIC_SECTIONS: [(Effect, &str, &str); 3] = [
    (
        Effect::Applied,
        "Topic settings",
        "A topic may change these at any time. The name in the second column sets the node's \
         default for\nevery topic.",
    ),
    (Effect::Meaningless, "Topic settings with no effect", "These are checked and stored."),
    (
        Effect::DefaultOnly,
        "Topic settings that must keep their default",
        "Any other value is refused.",
    ),
];

fn page() -> String {
    let mut page = format!("{INTRODUCTION}\n## Node settings\n\n");
    page += &rows("older name", GENERAL.iter().chain(FOR_COORDINATORS));
    page += "\n## Listeners' security\n\n[Security](security.md) shows their use. One listener gets \
             its own as `listener.name.NAME.SETTING`, and the\npeer port as \
             `listener.name.peer.SETTING`.\n\n";
    page += &rows("older name", FOR_LISTENERS.iter());
    page += "\n## Rights and limits on clients\n\n";
    page += &rows("older name", FOR_THE_NODE.iter());
    for (effect, title, text) in TOPIC_SECTIONS {
        page += &format!("\n## {title}\n\n{text}\n\n");
        let chosen = FOR_TOPICS.iter().filter(|row| row.effect == effect);
        page += &rows("for the node", chosen);
    }
    page += "\n## Settings that stop the start\n\n\
             An empty value is accepted, as is the value in brackets. A family leaves out the \
             names that this page\nlists elsewhere.\n\n\
             | not implemented | settings |\n|---|---|\n";
    for group in UNSUPPORTED {
        let names = group.names.iter().map(|(name, off)| match off {
            Some(off) => format!("{} ({off})", code(name)),
            None => code(name),
        });
        page += &format!("| {} | {} |\n", group.feature, list(names));
    }
    let ignored = list(IGNORED.iter().copied().map(code));
    page + &format!("\n## Kafka settings with no effect\n\n{ignored}\n")
}

fn rows(synonyms_heading: &str, settings: impl Iterator<Item = &'static Setting>) -> String {
    let mut rows = format!(
        "| name | {synonyms_heading} | default | values | notes |\n|---|---|---|---|---|\n"
    );
    for Setting { name, synonyms, default, kind, help, .. } in settings {
        let synonyms = list(synonyms.iter().map(|name| code(name.text)));
        rows += &format!("| `{name}` | {synonyms} | {} | {kind} | {help} |\n", code(default));
    }
    rows
}

fn code(text: &str) -> String {
    match text {
        "" => String::new(),
        family if family.ends_with('.') => format!("`{family}*`"),
        text => format!("`{text}`"),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

#[test]
fn the_settings_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/settings.md");
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(
        fs::read_to_string(&path).unwrap() == page(),
        "docs/settings.md is stale: run `UPDATE_DOCS=1 cargo test -p corelog manual`"
    );
}
