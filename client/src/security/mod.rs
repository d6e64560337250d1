//! How a connection is encrypted, and how it logs in.

#[cfg(feature = "internals")]
pub mod http;
#[cfg(feature = "internals")]
pub mod properties;
mod sasl;
#[cfg(feature = "tls")]
pub mod stores;
#[cfg(feature = "tls")]
mod tls;

pub use sasl::{Sasl, Scram};
#[cfg(feature = "tls")]
pub use tls::Tls;
#[cfg(feature = "tls")]
pub(crate) use tls::is_about_certificates;
#[cfg(feature = "internals")]
pub use tls::{client_config, server_name};

pub(crate) use sasl::{Secret, random_text};
