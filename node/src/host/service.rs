//! Tells the service manager, if there is one, when the node is ready and when it begins to stop.

use sd_notify::NotifyState;
use tracing::warn;

/// The listeners take clients. In a cluster that needs a quorum, which may take any time to
/// gather, so `tuning/corelog.service` puts no limit on a start.
pub fn ready() {
    tell(NotifyState::Ready);
}

/// The handover begins.
pub fn stopping() {
    tell(NotifyState::Stopping);
}

/// Does nothing without `NOTIFY_SOCKET`. A node that cannot reach its manager can still serve.
fn tell(state: NotifyState<'_>) {
    let states = [state];
    if let Err(error) = sd_notify::notify(&states) {
        warn!("cannot send {} to the service manager at NOTIFY_SOCKET: {error}", states[0]);
    }
}
