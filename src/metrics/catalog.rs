//! Every metric, with its labels and meaning. `docs/metrics.md` is generated from this.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Counter,
    Gauge,
    /// With the buckets' upper bounds, in seconds.
    Histogram(&'static [f64]),
}

#[derive(Debug)]
pub struct Metric {
    /// Without a counter's `_total`.
    pub name: &'static str,
    pub kind: Type,
    pub labels: &'static [&'static str],
    pub help: &'static str,
}

const QUICK: &[f64] = &[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
const SHORT: &[f64] = &[0.01, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0];
const LONG: &[f64] =
    &[0.1, 0.5, 1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 1800.0, 3600.0, 10_800.0, 21_600.0, 86_400.0, 604_800.0];

macro_rules! catalog {
    ($($title:literal { $($id:ident: $kind:expr, $name:literal, [$($label:ident),*], $help:literal;)+ })+) => {
        $($(pub static $id: Metric =
            Metric { name: $name, kind: $kind, labels: &[$(stringify!($label)),*], help: $help };)+)+

        pub static SECTIONS: &[(&str, &[&Metric])] = &[$(($title, &[$(&$id),+])),+];
    };
}

use Type::{Counter, Gauge, Histogram};

use crate::engine::ADMISSION_BOUNDS;

catalog! {
    "Findings" {
        FINDINGS: Gauge, "kueuewatch_findings", [cluster, namespace, queue, kind, cause, severity, confidence, state, ignored],
            "Findings that are pending or firing.";
        FINDINGS_FIRED: Counter, "kueuewatch_findings_fired", [cluster, kind, cause],
            "Findings that have fired, suspected ones included.";
        FINDING_INFO: Gauge, "kueuewatch_finding_info",
            [cluster, namespace, queue, owner_kind, owner_name, kind, cause, severity, confidence, id, ignored, explained],
            "1 for each firing finding, the worst first, up to limits.findingSeries.";
        FINDING_WASTED: Gauge, "kueuewatch_finding_wasted_resource_seconds",
            [cluster, namespace, queue, owner_kind, owner_name, kind, cause, id, resource],
            "The resource time that each of those findings has wasted so far.";
        FINDING_SERIES_OMITTED: Gauge, "kueuewatch_finding_series_omitted", [],
            "Firing findings that have no series of their own, because of limits.findingSeries.";
        DETECTION_DELAY: Histogram(SHORT), "kueuewatch_detection_delay_seconds", [cluster],
            "From the moment at which a finding was due to fire until the daemon found that out.";
        BLIND_SPOTS: Gauge, "kueuewatch_blind_spots", [cluster],
            "Blind spots in the report.";
        BLIND_CAUSES: Gauge, "kueuewatch_blind_causes", [cluster, cause],
            "1 if a blind spot names the cause, else 0.";
    }
    "Quota" {
        QUOTA_HELD: Gauge, "kueuewatch_quota_held", [cluster, queue, namespace, flavor, resource],
            "Quota that Workloads hold, in cores, bytes or devices.";
        QUOTA_LEAKED: Gauge, "kueuewatch_quota_leaked", [cluster, queue, namespace, flavor, resource],
            "The part of the held quota that firing leaks hold.";
        QUOTA_NOMINAL: Gauge, "kueuewatch_quota_nominal", [cluster, queue, resource],
            "A ClusterQueue's nominal quota over all flavors, if its body was seen.";
        FLAVOR_NOMINAL: Gauge, "kueuewatch_flavor_nominal", [cluster, cohort, queue, flavor, resource],
            "Nominal quota by flavor. A Cohort's own quota has no queue.";
        FLAVOR_HELD: Gauge, "kueuewatch_flavor_held", [cluster, cohort, queue, flavor, resource],
            "What a ClusterQueue's Workloads hold of a flavor.";
        FLAVOR_BORROWED: Gauge, "kueuewatch_flavor_borrowed", [cluster, cohort, queue, flavor, resource],
            "What it holds beyond its nominal quota.";
        FLAVOR_LENT: Gauge, "kueuewatch_flavor_lent", [cluster, cohort, queue, flavor, resource],
            "The part of its unused quota that other queues use.";
        FLAVOR_USAGE: Gauge, "kueuewatch_flavor_usage", [cluster, cohort, queue, flavor, resource, state],
            "What it holds, by what the pods are doing.";
        RECENT_WASTE: Gauge, "kueuewatch_recent_waste_resource_seconds", [cluster, queue, namespace, resource, cause, period],
            "What `kueuewatch waste --since PERIOD` gives, for the periods 1d, 7d and 30d.";
        WASTED: Counter, "kueuewatch_wasted_resource_seconds", [cluster, queue, namespace, flavor, resource, cause],
            "Resource time lost to leaks and churn, in cores, bytes or devices times seconds.";
    }
    "Workloads" {
        WAITING: Gauge, "kueuewatch_workloads_waiting", [cluster, queue],
            "Workloads that wait for quota.";
        WAITS: Gauge, "kueuewatch_waiting_workloads", [cluster, queue, reason],
            "The same Workloads, by why they wait.";
        WAITING_REQUESTS: Gauge, "kueuewatch_waiting_requests", [cluster, queue, reason, resource],
            "What they ask for, in cores, bytes or devices.";
        OLDEST_WAIT: Gauge, "kueuewatch_oldest_wait_seconds", [cluster, queue, reason],
            "How long the first of them has waited.";
        QUEUE_TIME_TO_ADMIT: Histogram(&ADMISSION_BOUNDS), "kueuewatch_queue_time_to_admit_seconds", [cluster, queue],
            "How long a ClusterQueue's Workloads waited for their admission.";
        QUEUE_EVICTIONS: Counter, "kueuewatch_queue_evictions", [cluster, queue, reason],
            "Evictions of a ClusterQueue's Workloads, by Kueue's reason.";
        QUEUE_PREEMPTIONS: Counter, "kueuewatch_queue_preemptions", [cluster, queue],
            "Workloads of any queue that this ClusterQueue's Workloads have preempted.";
        CREATED: Counter, "kueuewatch_workloads_created", [cluster, owner_kind, actor_class],
            "Workloads that were created.";
        ADMITTED: Counter, "kueuewatch_workloads_admitted", [cluster, owner_kind, actor_class],
            "Admissions of Workloads.";
        EVICTED: Counter, "kueuewatch_workloads_evicted", [cluster, owner_kind, actor_class],
            "Evictions of Workloads.";
        DELETED: Counter, "kueuewatch_workloads_deleted", [cluster, owner_kind, actor_class],
            "Workloads that were deleted.";
        TIME_TO_ADMIT: Histogram(LONG), "kueuewatch_time_to_admit_seconds", [cluster],
            "How long Workloads waited for their admission.";
        LIFETIME: Histogram(LONG), "kueuewatch_workload_lifetime_seconds", [cluster],
            "How long Workloads lived.";
        TIME_TO_UNGATE: Histogram(SHORT), "kueuewatch_time_to_ungate_seconds", [cluster],
            "How long pods waited for Kueue to lift their gates.";
    }
    "Sources" {
        RECORDS: Counter, "kueuewatch_source_records", [cluster, source],
            "Records that were read, relevant or not.";
        UNREADABLE: Counter, "kueuewatch_source_unreadable_records", [cluster, source],
            "Records that were skipped as broken or past a limit.";
        LAG: Gauge, "kueuewatch_source_lag_seconds", [cluster, source],
            "The age of the last batch's newest record when it arrived.";
        LAST_RECORD: Gauge, "kueuewatch_source_last_record_timestamp_seconds", [cluster, source],
            "When the last record arrived.";
        PROBLEM: Gauge, "kueuewatch_source_problem", [cluster, source, problem],
            "1 while the source is failing, silent, unreadable or behind, else 0.";
        API_SERVER_SILENT: Gauge, "kueuewatch_api_server_silent", [cluster, lease],
            "1 while this API server's heartbeats are missing and another's arrive, else 0.";
        KAFKA_LAG: Gauge, "kueuewatch_kafka_lag_messages", [topic, partition],
            "Messages still to be read from each partition that this analyzer holds.";
        CLOCK: Gauge, "kueuewatch_cluster_clock_timestamp_seconds", [cluster],
            "The cluster's clock, which its records move.";
        DROPPED: Counter, "kueuewatch_dropped", [reason],
            "Records and observations that were read and not used.";
        REFUSED: Counter, "kueuewatch_requests_refused", [reason],
            "Requests and connections that were turned down.";
        ACKNOWLEDGEMENT: Histogram(QUICK), "kueuewatch_acknowledgement_seconds", [],
            "From a batch's request headers to its 200.";
        IN_FLIGHT: Gauge, "kueuewatch_in_flight_bytes", [],
            "The bodies of the requests that are not answered yet.";
    }
    "Receivers" {
        DELIVERIES: Counter, "kueuewatch_deliveries", [receiver, result],
            "Messages that were delivered or dropped, and attempts that failed.";
        DELIVERIES_PENDING: Gauge, "kueuewatch_deliveries_pending", [receiver],
            "Alerts that wait to be delivered.";
        RECEIVER_FAILING: Gauge, "kueuewatch_receiver_failing", [receiver],
            "1 while the receiver keeps failing, else 0.";
        RECEIVER_BEHIND: Gauge, "kueuewatch_receiver_behind", [receiver],
            "1 while the receiver takes alerts too slowly for its queue to empty, else 0.";
    }
    "The daemon" {
        BUILD_INFO: Gauge, "kueuewatch_build_info", [version],
            "Always 1.";
        OBJECTS: Gauge, "kueuewatch_tracked_objects", [cluster],
            "The objects that count against limits.objects.";
        CLUSTER_BEHIND: Gauge, "kueuewatch_cluster_behind", [cluster],
            "1 while the daemon does not keep up with the cluster's records, else 0.";
        CLUSTER_BACKLOG: Gauge, "kueuewatch_cluster_backlog_seconds", [cluster],
            "The age of the oldest work that waits for the cluster's engine.";
        LOG_LINES_DROPPED: Counter, "kueuewatch_log_lines_dropped", [],
            "Lines of the daemon's log that were dropped because standard error was not read fast enough.";
        STORE_SIZE: Gauge, "kueuewatch_store_size_bytes", [],
            "The disk space that the state folder's database and log take.";
        STORE_FAILING: Gauge, "kueuewatch_store_failing", [],
            "1 while the state folder cannot be written, else 0.";
        STORE_CORRUPTIONS: Counter, "kueuewatch_store_corruptions", [],
            "1 if this process found the state folder damaged when it started, else 0.";
        RELOAD_SUCCESSFUL: Gauge, "kueuewatch_config_last_reload_successful", [],
            "0 if the last SIGHUP found a wrong configuration, else 1.";
        RESIDENT_MEMORY: Gauge, "process_resident_memory_bytes", [],
            "The memory that the process holds, on Linux.";
    }
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    const MARK: &str =
        "<!-- What follows is generated from src/metrics/catalog.rs: UPDATE_DOCS=1 cargo test --lib catalog -->\n";

    #[test]
    fn the_reference_page_is_fresh() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/metrics.md");
        let page = std::fs::read_to_string(path).unwrap();
        let mut fresh = format!("{}{MARK}", page.split_once(MARK).unwrap().0);
        for (title, metrics) in SECTIONS {
            write!(fresh, "\n## {title}\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n").unwrap();
            for Metric { name, kind, labels, help } in *metrics {
                let (suffix, kind) = match kind {
                    Counter => ("_total", "counter"),
                    Gauge => ("", "gauge"),
                    Histogram(_) => ("", "histogram"),
                };
                writeln!(fresh, "| `{name}{suffix}` | {kind} | {} | {help} |", labels.join(", ")).unwrap();
            }
        }
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &fresh).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == fresh, "run UPDATE_DOCS=1 cargo test --lib catalog");
    }
}
