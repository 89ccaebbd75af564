//! What SIGHUP does.

use std::sync::atomic::Ordering;

use super::{Options, plan};
use crate::{access::Access, config::Config, daemon::Daemon};

/// Changes everything that can be reloaded. If any of it is wrong, nothing changes.
pub fn reload(daemon: &Daemon, options: &Options, access: &Access) {
    let result = (options.configure)().and_then(|new| {
        let plan = plan(&new, &options.alerts)?;
        access.reload(&new.access)?;
        let waiting = changes_that_need_a_restart(&daemon.config, &new);
        if !waiting.is_empty() {
            tracing::warn!("a change to these settings needs a restart: {}", waiting.join(", "));
        }
        daemon.notifier.reload(plan);
        let Config { detection, contexts, monitor, mut usage, .. } = new;
        usage.team_label = daemon.config.usage.team_label.clone();
        daemon.reconfigure(&Config { detection, contexts, monitor, usage, ..Config::clone(&daemon.config) });
        Ok(())
    });
    daemon.counters.reload_failed.store(result.is_err(), Ordering::Relaxed);
    match result {
        Ok(()) => tracing::info!("reloaded the configuration"),
        Err(error) => tracing::error!("kept the old configuration: {error:#}"),
    }
}

/// The keys that differ and cannot be reloaded.
fn changes_that_need_a_restart(running: &Config, new: &Config) -> Vec<&'static str> {
    let changed = [
        ("listen", running.listen != new.listen),
        ("stateDir", running.state_dir != new.state_dir),
        ("cluster", running.cluster != new.cluster),
        ("tail", running.tail != new.tail),
        ("limits", running.limits != new.limits),
        ("retention", running.retention != new.retention),
        ("ownerKinds", running.owner_kinds != new.owner_kinds),
        ("usage.teamLabel", running.usage.team_label != new.usage.team_label),
        ("watch", running.watch != new.watch),
        ("kafka", running.kafka != new.kafka),
    ];
    changed.into_iter().filter_map(|(key, changed)| changed.then_some(key)).collect()
}
