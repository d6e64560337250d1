//! `corelog serve`. Each flag is a short way to give one setting.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::syntax::parse_pair;
use crate::settings::{self, Given, Origin, Settings, SettingsError};

#[derive(Debug, Args)]
#[command(
    after_help = "Flags beat --set, which beats the file. docs/settings.md lists every setting."
)]
pub struct ServeArguments {
    #[command(flatten)]
    host: HostArguments,
    /// The listeners for clients, plaintext unless named [default: 127.0.0.1:9092]
    #[arg(long, value_name = "[NAME://]HOST:PORT,...")]
    listen: Option<String>,
    /// The address that clients are told [default: the listen address]
    #[arg(long, value_name = "[NAME://]HOST:PORT,...")]
    advertise: Option<String>,
    /// This node's id [default: 1]
    #[arg(long, value_name = "N")]
    node_id: Option<String>,
    /// The address for other nodes [default: this node's entry in --voters, or none]
    #[arg(long, value_name = "HOST:PORT")]
    peer_listen: Option<String>,
    /// The nodes that found the cluster, or through which to join it [default: this node alone]
    #[arg(long, value_name = "ID@HOST:PORT,...")]
    voters: Option<String>,
    /// The HTTP listener for health probes, metrics and the console [default: 127.0.0.1:9644]
    #[arg(long, value_name = "HOST:PORT")]
    admin_listen: Option<String>,
}

// The flags that say what a node uses of its host. `doctor` takes them too.
#[derive(Debug, Args)]
pub struct HostArguments {
    /// A Java properties file, such as Kafka's server.properties
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_pair)]
    set: Vec<(String, String)>,
    /// Where the data is kept [default: ./corelog-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,
    /// The CPU of each shard, such as 0-3,8 [default: every CPU that is allowed]
    #[arg(long, value_name = "LIST")]
    cores: Option<String>,
}

/// A flag, its setting, and its value if it was given.
type Flag = (&'static str, &'static str, Option<String>);

impl ServeArguments {
    pub fn into_settings(self) -> Result<Settings, SettingsError> {
        self.host.into_settings([
            ("--listen", "listeners", self.listen.as_deref().map(with_names)),
            ("--advertise", "advertised.listeners", self.advertise.as_deref().map(with_names)),
            ("--node-id", "node.id", self.node_id),
            ("--peer-listen", "peer.listen", self.peer_listen),
            ("--voters", "controller.quorum.voters", self.voters),
            ("--admin-listen", "admin.listen", self.admin_listen),
        ])
    }
}

/// A listener without a name is the plaintext one, wherever in the list it stands.
fn with_names(listeners: &str) -> String {
    let named = |it: &str| match it.trim() {
        address if address.is_empty() || address.contains("://") => address.to_owned(),
        address => format!("PLAINTEXT://{address}"),
    };
    Vec::from_iter(listeners.split(',').map(named)).join(",")
}

impl HostArguments {
    pub fn into_settings(
        self,
        other_flags: impl IntoIterator<Item = Flag>,
    ) -> Result<Settings, SettingsError> {
        let mut given = match &self.config {
            Some(path) => settings::read_file(path)?,
            None => Vec::new(),
        };
        let set = |(name, value)| Given { name, value, origin: Origin::Set };
        given.extend(self.set.into_iter().map(set));
        let flags = [("--data-dir", "log.dirs", self.data_dir), ("--cores", "cores", self.cores)];
        given.extend(flags.into_iter().chain(other_flags).filter_map(|(flag, name, value)| {
            Some(Given { name: name.to_owned(), value: value?, origin: Origin::Flag(flag) })
        }));
        Settings::new(given)
    }
}

pub fn run(arguments: ServeArguments) -> ExitCode {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        // Reporting a failed write would panic, and a log on a full disk must not stop the node.
        .log_internal_errors(false)
        .init();
    match crate::serve::run(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::cli::{Cli, Command};
    use crate::settings::AdminListen;

    #[test]
    fn each_flag_reaches_its_setting() {
        let line = "corelog serve --node-id 7 --set node.id=2 --set num.partitions=3 --data-dir d \
                    --listen [::]:1 --advertise a:2 --cores 1,1 --peer-listen p:3 --voters 7@p:3 \
                    --admin-listen h:4";
        let Command::Serve(arguments) = Cli::parse_from(line.split(' ')).command else {
            panic!("it is not `serve`")
        };
        let settings = arguments.into_settings().unwrap();
        assert_eq!((settings.node_id.0, settings.num_partitions), (7, 3));
        assert_eq!(settings.data_dir, PathBuf::from("d"));
        assert_eq!(settings.listeners[0].address.to_string(), "[::]:1");
        assert_eq!(settings.listeners[0].advertise.as_ref().unwrap().to_string(), "a:2");
        assert_eq!(settings.cores, Some(vec![1, 1]));
        assert_eq!(settings.admin_listen, AdminListen::Chosen("h:4".parse().unwrap()));
    }

    #[test]
    fn a_listener_without_a_name_may_stand_beside_named_ones() {
        assert_eq!(with_names("SSL://a:1, b:2"), "SSL://a:1,PLAINTEXT://b:2");
    }
}
