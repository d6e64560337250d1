//! What the node's side and the controller's side both work with during one call.

use std::collections::VecDeque;
use std::time::Duration;

use corelog_wire::peer::ControlMessage;
use corelog_wire::{DirectoryId, FormatRange};

use super::{Config, Output};
use crate::metadata::Image;
use crate::quorum::Consensus;

pub struct Context<'a> {
    pub now: Duration,
    pub config: &'a Config,
    pub formats: FormatRange,
    pub image: &'a Image,
    pub quorum: &'a mut Consensus,
    pub mail: &'a mut Mail,
}

#[derive(Default)]
pub struct Mail {
    pub outputs: VecDeque<Output>,
    /// The controller's own node talks to it as any other does.
    pub to_self: VecDeque<ControlMessage>,
    /// The machine has halted.
    pub is_closed: bool,
}

impl Mail {
    pub fn refuse(&mut self, reason: String) {
        self.outputs.push_back(Output::Refused(reason));
        self.is_closed = true;
    }
}

impl Context<'_> {
    pub fn emit(&mut self, output: Output) {
        self.mail.outputs.push_back(output);
    }

    pub fn send(&mut self, to: DirectoryId, message: ControlMessage) {
        if to == self.config.directory {
            self.mail.to_self.push_back(message);
        } else if let Some((to, address)) = self.quorum.contact(to) {
            self.emit(Output::Send { to, address, message });
        }
    }
}
