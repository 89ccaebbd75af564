//! One task for each receiver, so that a slow or dead one holds up no other.

use std::{sync::Arc, time::Duration};

use tokio::{sync::Notify, task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Shared, plan::Receiver, receivers};
use crate::model::Time;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub(super) struct Courier {
    wake: Arc<Notify>,
    dismissed: CancellationToken,
    task: JoinHandle<()>,
}

impl Courier {
    /// Starts once `predecessor`, the same receiver's courier before a reload, has finished its request.
    pub fn start(shared: &Arc<Shared>, receiver: Arc<Receiver>, predecessor: Option<Self>) -> Self {
        let (wake, dismissed) = (Arc::new(Notify::new()), CancellationToken::new());
        let work = deliver(shared.clone(), receiver, wake.clone(), dismissed.clone());
        let predecessor = predecessor.map(Self::dismiss);
        let task = shared.runtime.spawn(async move {
            if let Some(predecessor) = predecessor {
                let _ = predecessor.await;
            }
            work.await;
        });
        Self { wake, dismissed, task }
    }

    pub fn wake(&self) {
        self.wake.notify_one();
    }

    /// Makes it stop after the request that it is making.
    pub fn dismiss(self) -> JoinHandle<()> {
        self.dismissed.cancel();
        self.task
    }

    /// Waits for it to stop by itself, which it does when the daemon is stopping.
    pub async fn finished(self) {
        let _ = self.task.await;
    }
}

async fn deliver(shared: Arc<Shared>, receiver: Arc<Receiver>, wake: Arc<Notify>, dismissed: CancellationToken) {
    let mut failures = 0;
    while !dismissed.is_cancelled() {
        let stopping = shared.stopping.is_cancelled();
        let messages = shared.tracker().next(&receiver.key, Time::wall());
        if messages.is_empty() {
            if stopping {
                return;
            }
            tokio::select! {
                () = wake.notified() => {}
                () = dismissed.cancelled() => {}
                () = shared.stopping.cancelled() => {}
            }
            continue;
        }
        shared.save_or_move_on().await;
        let result = receivers::send(&receiver, &messages).await;
        shared.change(|tracker, now| tracker.finish(&receiver.key, &messages, &result, now));
        let mut pause = receiver.protocol.spacing();
        let Err(failure) = result else {
            if std::mem::take(&mut failures) > 0 {
                info!(receiver = receiver.name, "alerts are delivered again");
            }
            dismissed.run_until_cancelled(sleep(pause)).await;
            continue;
        };
        if failure.refused {
            warn!(receiver = receiver.name, id = messages[0].alert.id, "an alert was refused: {}", failure.reason);
        }
        // A refusal says nothing about the next message, but Alertmanager is sent the refused one again.
        if !failure.refused || matches!(receiver.protocol, receivers::Protocol::Alertmanager(_)) {
            pause = pause.max(backoff(failures)).max(failure.retry_after.unwrap_or_default());
            failures += 1;
            warn!(receiver = receiver.name, "cannot deliver an alert, next try in {pause:.1?}: {}", failure.reason);
        }
        tokio::select! {
            () = sleep(pause) => {}
            () = dismissed.cancelled() => {}
            () = shared.stopping.cancelled() => return,
        }
    }
}

/// Doubles with each failure, with jitter so that the daemons of a fleet do not retry in step.
fn backoff(failures: u32) -> Duration {
    (FIRST_RETRY * (1 << failures.min(16))).min(LONGEST_RETRY).mul_f64(0.8 + 0.2 * fastrand::f64())
}
