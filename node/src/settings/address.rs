//! A host and a port, as an operator writes them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets. Empty stands for every IPv4 address.
    pub host: String,
    pub port: u16,
}

impl Address {
    /// A node's listeners as the metadata has them: `NAME://HOST:PORT,...`.
    pub fn list<'a>(named: impl Iterator<Item = (&'a str, &'a Address)>) -> String {
        Vec::from_iter(named.map(|(name, address)| format!("{name}://{address}"))).join(",")
    }

    /// That of one listener in such a list.
    pub fn find(list: &str, name: &str) -> Option<Address> {
        list.split(',').find_map(|it| it.strip_prefix(name)?.strip_prefix("://")?.parse().ok())
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.is_empty() || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }

    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Address, String> {
        let is_name = |host: &str| {
            host.len() <= crate::limits::MAX_HOST_NAME_BYTES
                && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        let parse = || {
            let (host, port) = text.rsplit_once(':')?;
            let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
                Some(inner) => inner.parse::<Ipv6Addr>().is_ok().then_some(inner)?,
                None => is_name(host).then_some(host)?,
            };
            Some(Address { host: host.to_owned(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| {
            format!("{text:?} is not HOST:PORT, such as localhost:9092 or [::1]:9092")
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Address { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
