//! Opens a listening socket, and works out the address that clients are told.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};

use nix::sys::socket::{Backlog, listen};
use nix::unistd::gethostname;

use crate::settings::Address;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {error}; {} with {flag}", self.advice())]
pub struct BindError {
    address: Address,
    flag: &'static str,
    error: io::Error,
}

impl BindError {
    fn advice(&self) -> &'static str {
        match self.error.kind() {
            ErrorKind::AddrInUse => "stop the process that has the port, or choose another",
            ErrorKind::PermissionDenied => "choose a port above 1023",
            _ => "choose an address of this machine",
        }
    }
}

/// A blocking listener with SO_REUSEADDR, so that a restart need not wait for old connections.
/// `flag` is what an operator changes if it fails.
pub fn bind(address: &Address, flag: &'static str) -> Result<TcpListener, BindError> {
    let host = if address.host.is_empty() { "0.0.0.0" } else { &address.host };
    let open = || {
        let listener = TcpListener::bind((host, address.port))?;
        // Every client comes back at once after a restart.
        listen(&listener, Backlog::MAXALLOWABLE)?;
        Ok(listener)
    };
    open().map_err(|error| BindError { address: address.clone(), flag, error })
}

/// Fills in whatever `advertise` leaves open from the bound address and the host name.
pub fn advertised_address(advertise: Option<&Address>, bound: SocketAddr) -> io::Result<Address> {
    let mut address =
        advertise.cloned().unwrap_or_else(|| Address { host: bound.ip().to_string(), port: 0 });
    if address.is_wildcard() {
        address.host = gethostname()?.to_string_lossy().into_owned();
    }
    if address.port == 0 {
        address.port = bound.port();
    }
    Ok(address)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_in_use_is_named_with_the_flag_to_change() {
        let first = bind(&"127.0.0.1:0".parse().unwrap(), "--listen").unwrap();
        let taken = first.local_addr().unwrap().to_string();
        let message = bind(&taken.parse().unwrap(), "--listen").unwrap_err().to_string();
        assert!(
            message.contains(&taken) && message.ends_with("another with --listen"),
            "{message}"
        );
    }

    #[test]
    fn clients_are_never_told_a_wildcard_or_port_zero() {
        let told = |advertise: Option<&str>, bound: &str| {
            let advertise = advertise.map(|text| text.parse().unwrap());
            advertised_address(advertise.as_ref(), bound.parse().unwrap()).unwrap().to_string()
        };
        assert_eq!(told(None, "[::1]:7"), "[::1]:7");
        assert_eq!(told(None, "0.0.0.0:7"), format!("{}:7", gethostname().unwrap().display()));
        assert_eq!(told(Some("outside:0"), "0.0.0.0:7"), "outside:7");
        assert_eq!(told(Some("outside:9"), "0.0.0.0:7"), "outside:9");
    }
}
