//! Counts the clients' connections, in all and by address.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_lite::future::block_on;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::warn;

use crate::limits::REPEAT_WARNING_AFTER;
use crate::settings::AccessSettings;

pub struct Places {
    total: usize,
    free: Arc<Semaphore>,
    per_address: usize,
    overrides: HashMap<IpAddr, usize>,
    taken: Mutex<HashMap<IpAddr, usize>>,
    warned_at: [Mutex<Option<Instant>>; 2],
}

pub struct Place {
    places: Arc<Places>,
    address: IpAddr,
    permit: Option<OwnedSemaphorePermit>,
}

impl Places {
    pub fn new(total: usize, access: &AccessSettings) -> Result<Places, String> {
        let mut overrides = HashMap::new();
        for (host, limit) in &access.max_per_host {
            let addresses = (host.as_str(), 0).to_socket_addrs().map_err(|error| {
                format!("cannot look up {host}, of max.connections.per.ip.overrides: {error}")
            })?;
            overrides.extend(addresses.map(|it| (it.ip().to_canonical(), *limit)));
        }
        let (free, per_address) = (Arc::new(Semaphore::new(total)), access.max_per_address);
        let (taken, warned_at) = Default::default();
        Ok(Places { total, free, per_address, overrides, taken, warned_at })
    }

    /// `None` if the address has all that it may. It blocks while the node has all that it may.
    pub fn take(self: &Arc<Self>, address: IpAddr) -> Option<Place> {
        let address = address.to_canonical();
        let limit = self.overrides.get(&address).copied().unwrap_or(self.per_address);
        let mut place = Place { places: self.clone(), address, permit: None };
        let count = *self.taken().entry(address).and_modify(|it| *it += 1).or_insert(1);
        if count > limit {
            if is_due(&self.warned_at[0]) {
                warn!(
                    "closing new connections from {address}: max.connections.per.ip allows it {limit}"
                );
            }
            return None;
        }
        if self.free.available_permits() == 0 && is_due(&self.warned_at[1]) {
            warn!(
                "new clients wait, since {} are connected: raise max.connections or the limit on \
                 open files (ulimit -n)",
                self.total
            );
        }
        place.permit = block_on(self.free.clone().acquire_owned()).ok();
        Some(place)
    }

    fn taken(&self) -> std::sync::MutexGuard<'_, HashMap<IpAddr, usize>> {
        self.taken.lock().expect("nobody panics")
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.places.taken();
        match taken.get_mut(&self.address) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(taken.remove(&self.address)),
        }
    }
}

fn is_due(warned_at: &Mutex<Option<Instant>>) -> bool {
    let mut warned_at = warned_at.lock().expect("nobody panics");
    warned_at.take_if(|at| at.elapsed() > REPEAT_WARNING_AFTER);
    warned_at.is_none() && warned_at.replace(Instant::now()).is_none()
}
