//! The signals that stop a long-running command.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Starts listening at once, and gives a future that ends on SIGTERM or SIGINT.
pub fn terminated() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
