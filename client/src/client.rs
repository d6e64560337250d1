//! The entry point: a handle on one cluster.

use std::fmt;
use std::time::Duration;

use crate::cluster::{Cluster, Options};
use crate::limits::{DEFAULT_CONNECT_TIMEOUT, DEFAULT_REQUEST_TIMEOUT, MAX_TIMEOUT};
use crate::{Error, Sasl};

/// A handle on one cluster, from which producers, consumers and admin clients are made. It is cheap
/// to clone, and needs a tokio runtime with I/O and time enabled.
#[derive(Clone)]
pub struct Client {
    pub(crate) cluster: Cluster,
}

impl Client {
    /// Connects with the default settings. `bootstrap` is `HOST:PORT`, or several with commas between.
    pub async fn connect(bootstrap: &str) -> Result<Client, Error> {
        Client::builder(bootstrap).connect().await
    }

    /// As [`connect`](Self::connect), with other settings.
    pub fn builder(bootstrap: &str) -> ClientBuilder {
        let options = Options {
            client_id: env!("CARGO_PKG_NAME").into(),
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            request_timeout: DEFAULT_REQUEST_TIMEOUT,
            sasl: None,
            #[cfg(feature = "tls")]
            tls: None,
        };
        ClientBuilder {
            bootstrap: bootstrap.to_owned(),
            options,
            #[cfg(feature = "tls")]
            tls: None,
        }
    }

    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    bootstrap: String,
    options: Options,
    #[cfg(feature = "tls")]
    tls: Option<crate::Tls>,
}

impl ClientBuilder {
    /// The name that brokers show for this client. The default is `corelog-client`.
    pub fn client_id(mut self, id: &str) -> ClientBuilder {
        self.options.client_id = id.into();
        self
    }

    /// How long one attempt to connect to a broker may take. The default is 5 s.
    pub fn connect_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.options.connect_timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// How long a broker may take to answer before its connection is given up. It also bounds each
    /// step of an admin call and each commit, retries included. The default is 30 s.
    pub fn request_timeout(mut self, timeout: Duration) -> ClientBuilder {
        self.options.request_timeout = timeout.min(MAX_TIMEOUT);
        self
    }

    /// Logs every connection in.
    pub fn sasl(mut self, sasl: Sasl) -> ClientBuilder {
        self.options.sasl = Some(sasl);
        self
    }

    /// Encrypts every connection. It needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::Tls) -> ClientBuilder {
        self.tls = Some(tls);
        self
    }

    /// Tries each bootstrap address once, and learns the brokers from the first that answers. From
    /// then on, broken connections are opened again with back-off.
    pub async fn connect(self) -> Result<Client, Error> {
        let options = self.options;
        #[cfg(feature = "tls")]
        let options = {
            let tls = self.tls.as_ref().map(crate::Tls::config).transpose();
            let invalid = |problem| Error::new(crate::ErrorKind::InvalidInput, problem);
            Options { tls: tls.map_err(invalid)?, ..options }
        };
        Ok(Client { cluster: Cluster::connect(&self.bootstrap, options).await? })
    }
}
