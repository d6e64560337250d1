//! A user's shell command, which runs beside the load.

use std::io;
use std::process::{Child, Command, Stdio};

use crate::failure::Failure;

pub struct Shell {
    /// The flag that gave the command.
    flag: &'static str,
    child: Child,
}

impl Shell {
    pub fn start(flag: &'static str, command: &str) -> Result<Shell, Failure> {
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).stdin(Stdio::null()).stdout(io::stderr());
        Ok(Shell { flag, child: shell.spawn().map_err(|cause| Failure::fatal(flag, cause))? })
    }

    /// Fails if the command has.
    pub fn has_ended(&mut self) -> Result<bool, Failure> {
        match self.child.try_wait().map_err(|cause| Failure::fatal(self.flag, cause))? {
            Some(status) if !status.success() => {
                Err(Failure::fatal(self.flag, format_args!("the command ended with {status}")))
            }
            status => Ok(status.is_some()),
        }
    }
}
