//! `corelog user`. No password is ever an argument, where the process list would show it.

use std::io::{self, IsTerminal};

use clap::Subcommand;
use corelog_client::internals::{properties, stores};
use serde_json::json;

use super::failure::Failure;
use super::remote::Remote;
use super::report::Table;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// List the users
    List,
    /// Create a user, or change its password
    Set {
        user: String,
        /// A file with the password on one line [default: standard input]
        #[arg(long, value_name = "FILE")]
        password_file: Option<String>,
    },
    /// Delete users. Their ACLs and their open connections stay
    Delete {
        #[arg(required = true, value_name = "USER")]
        users: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, remote: &Remote) -> Result<(), Failure> {
        match self {
            Command::List => {
                let users = remote.connect().await?.admin().list_users().await?;
                let rows = users.iter().map(|(user, mechanisms)| {
                    [json!(user), mechanisms.iter().map(ToString::to_string).collect()]
                });
                remote.print(Table::new(["user", "mechanisms"], rows))
            }
            Command::Set { user, password_file } => {
                let password = read_password(password_file.as_deref()).map_err(Failure::Usage)?;
                let admin = remote.connect().await?.admin();
                let set =
                    async |user: &str| admin.set_password(user, &password).await.map(|()| "set");
                remote.for_each("user", &[user], set).await
            }
            Command::Delete { users } => {
                let admin = remote.connect().await?.admin();
                let delete = async |user: &str| admin.delete_user(user).await.map(|()| "deleted");
                remote.for_each("user", &users, delete).await
            }
        }
    }
}

fn read_password(file: Option<&str>) -> Result<String, String> {
    if file.is_none() && io::stdin().is_terminal() {
        return Err(
            "give --password-file, or pipe the password in: a terminal would show it".into()
        );
    }
    let path = file.unwrap_or("/dev/stdin");
    properties::secret_in(&stores::read(path)?)
        .map_err(|problem| format!("cannot use {path} for a password: {problem}"))
}
