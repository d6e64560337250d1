//! `corelog log recover-quorum`: shows how far a survivor's metadata goes, and on confirmation makes
//! that node the only voter.

use std::path::PathBuf;

use clap::Args;
use corelog_wire::peer::Role;
use serde_json::json;

use super::directory;
use crate::cli::failure::{Failure, complain, failed};
use crate::cli::report::{Report, Table, print};
use crate::control::{self, Standing};

const PREVIEW: &str = "nothing was changed. If the quorum is lost for good, stop every node, and \
    run this with --confirm on the one with the highest term, and among those the highest index";
const DONE: &str = "this node is now the only voter. Start it, then the other survivors, and then \
    an empty node in place of each lost one. Recover no other node";

#[derive(Debug, Args)]
pub struct Command {
    /// The data directory of a node that is not running
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// Do it, and give up whatever only the lost nodes had; without this, nothing is changed
    #[arg(long)]
    confirm: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Command {
    pub fn run(self) -> Result<(), Failure> {
        let _lock = directory::lock_alone(&self.directory).map_err(failed)?;
        if self.confirm {
            control::recover_quorum(&self.directory).map_err(failed)?;
        }
        let report = describe(control::read_standing(&self.directory).map_err(failed)?);
        let text = if self.json { report.into_json() } else { report.into_text() };
        let printed = print(text.as_bytes());
        complain("note", if self.confirm { DONE } else { PREVIEW });
        printed
    }
}

fn describe(Standing { cluster, node, last, members }: Standing) -> Report {
    let facts = vec![
        ("cluster", json!((!cluster.is_empty()).then_some(cluster))),
        ("node", json!(node.0)),
        ("term", json!(last.term)),
        ("index", json!(last.index)),
    ];
    let rows = members.iter().map(|member| {
        let role = if member.role == Role::Voter { "voter" } else { "observer" };
        [json!(member.node.0), json!(member.address), json!(role)]
    });
    Report::Description(facts, vec![("members", Table::new(["node", "address", "role"], rows))])
}
