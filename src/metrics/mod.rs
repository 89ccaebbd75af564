//! `/metrics`. Each scrape is made from the published views, so a series ends with what it describes.

mod catalog;
mod quota;
mod samples;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
};

use catalog::*;
use samples::Samples;

use crate::{
    daemon::{ClusterView, Daemon, Measures, Overview, Patience, SourceProblem},
    engine::Milestone,
    model::{BlindSpot, CAUSES, Confidence, Finding, Severity, State, Time, gpus},
    telemetry::{ReasonCounts, logging},
};

pub async fn scrape(daemon: &Arc<Daemon>, in_flight: usize, refused: ReasonCounts) -> anyhow::Result<String> {
    let overview = daemon.overview(None, Patience::Monitoring).await?;
    let measures = futures_util::future::join_all(overview.clusters.iter().map(ClusterView::measures)).await;
    let (daemon, measures) = (daemon.clone(), measures.into_iter().collect::<Result<Vec<_>, _>>()?);
    let text = tokio::task::spawn_blocking(move || {
        let mut samples = Samples::default();
        for (cluster, measures) in overview.clusters.iter().zip(&measures) {
            findings(&mut samples, cluster, measures);
            quota::add(&mut samples, cluster, measures);
            workloads(&mut samples, cluster);
            samples.add(&CLUSTER_BEHIND, &[&cluster.name], cluster.behind);
            samples.add(&CLUSTER_BACKLOG, &[&cluster.name], cluster.backlog.as_secs_f64());
        }
        single_findings(&mut samples, &overview, daemon.config.limits.finding_series);
        blind_spots(&mut samples, &overview);
        sources(&mut samples, &daemon, &refused);
        samples.add(&IN_FLIGHT, &[], in_flight as f64);
        itself(&mut samples, &daemon);
        samples.text()
    });
    Ok(text.await??)
}

fn seconds(time: Time) -> f64 {
    time.micros() as f64 / 1e6
}

/// To Prometheus an empty label is an absent one, so only the series that have the flag carry its label.
fn flag(is_set: bool) -> &'static str {
    if is_set { "true" } else { "" }
}

fn place(finding: &Finding) -> [&str; 3] {
    let (namespace, queue) = (finding.namespace.as_deref(), finding.cluster_queue.as_deref());
    [&finding.cluster, namespace.unwrap_or_default(), queue.unwrap_or_default()]
}

fn findings(samples: &mut Samples, ClusterView { name, view, .. }: &ClusterView, measures: &Measures) {
    for (kind, cause) in CAUSES {
        let fired = measures.fired.get(&(kind, cause)).copied().unwrap_or(0);
        let (kind, cause) = (kind.as_str(), cause.as_str());
        samples.add(&FINDINGS_FIRED, &[name, kind, cause], fired as f64);
        let (severity, confidence) = (Severity::Warning.as_str(), Confidence::Confirmed.as_str());
        samples.add(&FINDINGS, &[name, "", "", kind, cause, severity, confidence, State::Firing.as_str(), ""], 0);
    }
    for finding in view.report.findings.iter().filter(|finding| finding.state != State::Resolved) {
        let Finding { kind, cause, severity, confidence, state, .. } = finding;
        let rest = [
            kind.as_str(),
            cause.as_str(),
            severity.as_str(),
            confidence.as_str(),
            state.as_str(),
            flag(finding.ignored.is_some()),
        ];
        samples.add(&FINDINGS, &[&place(finding)[..], &rest].concat(), 1);
    }
    samples.distribute(&DETECTION_DELAY, &[name], &measures.detection_delay, 1e3);
}

fn single_findings(samples: &mut Samples, overview: &Overview, limit: usize) {
    let all = overview.clusters.iter().flat_map(|cluster| &cluster.view.report.findings);
    let mut firing: Vec<_> = all.filter(|finding| finding.state == State::Firing).collect();
    // By what does not change from one scrape to the next, so that the same findings keep their series.
    firing.sort_by_cached_key(|finding| {
        (
            std::cmp::Reverse((
                finding.ignored.is_none(),
                finding.confidence,
                finding.severity,
                gpus(&finding.held) as u64,
            )),
            finding.since,
            &finding.id,
        )
    });
    samples.add(&FINDING_SERIES_OMITTED, &[], firing.len().saturating_sub(limit) as f64);
    for finding in firing.into_iter().take(limit) {
        let Finding { id, owner, kind, cause, severity, confidence, .. } = finding;
        let shared = [&place(finding)[..], &[&owner.kind, &owner.name, kind.as_str(), cause.as_str()]].concat();
        let (ignored, explained) = (flag(finding.ignored.is_some()), flag(finding.explained_by.is_some()));
        samples.add(
            &FINDING_INFO,
            &[&shared[..], &[severity.as_str(), confidence.as_str(), id, ignored, explained]].concat(),
            1,
        );
        for (resource, wasted) in &finding.wasted_seconds {
            samples.add(&FINDING_WASTED, &[&shared[..], &[id, resource]].concat(), *wasted);
        }
    }
}

fn blind_spots(samples: &mut Samples, overview: &Overview) {
    let mut by_cluster: BTreeMap<&str, Vec<&BlindSpot>> = BTreeMap::new();
    for cluster in &overview.clusters {
        by_cluster.insert(&cluster.name, cluster.view.report.blind_spots.iter().collect());
    }
    for spot in &overview.blind_spots {
        by_cluster.entry(&spot.cluster).or_default().push(spot);
    }
    let causes: BTreeSet<_> = CAUSES.iter().map(|(_, cause)| cause).collect();
    for (cluster, spots) in by_cluster {
        samples.add(&BLIND_SPOTS, &[cluster], spots.len() as f64);
        for &cause in &causes {
            samples.add(
                &BLIND_CAUSES,
                &[cluster, cause.as_str()],
                spots.iter().any(|spot| spot.causes.contains(cause)),
            );
        }
    }
}

fn workloads(samples: &mut Samples, ClusterView { name, view, .. }: &ClusterView) {
    let stats = &view.stats;
    for ((transition, owner_kind, actor), count) in &stats.workloads {
        let metric = match transition {
            Milestone::Created => &CREATED,
            Milestone::Admitted => &ADMITTED,
            Milestone::Evicted => &EVICTED,
            Milestone::Deleted => &DELETED,
        };
        samples.add(metric, &[name, owner_kind, actor.as_str()], *count as f64);
    }
    samples.distribute(&TIME_TO_ADMIT, &[name], &stats.time_to_admit, 1e3);
    samples.distribute(&LIFETIME, &[name], &stats.lifetime, 1e3);
    samples.distribute(&TIME_TO_UNGATE, &[name], &stats.time_to_ungate, 1e3);
    samples.add(&OBJECTS, &[name], stats.objects as f64);
    if let Some(clock) = view.clock {
        samples.add(&CLOCK, &[name], seconds(clock));
    }
    for (reason, count) in &stats.dropped {
        samples.add(&DROPPED, &[reason], *count as f64);
    }
}

fn sources(samples: &mut Samples, daemon: &Daemon, refused: &ReasonCounts) {
    for status in daemon.sources.status() {
        let labels = [&status.cluster, status.source.as_str()];
        samples.add(&RECORDS, &labels, status.records as f64);
        samples.add(&UNREADABLE, &labels, status.unreadable as f64);
        status.lag_seconds.into_iter().for_each(|lag| samples.add(&LAG, &labels, lag));
        status.last_record_at.into_iter().for_each(|time| samples.add(&LAST_RECORD, &labels, seconds(time)));
        for problem in SourceProblem::ALL {
            samples.add(&PROBLEM, &[labels[0], labels[1], problem.as_str()], status.problems.contains_key(&problem));
        }
    }
    for server in daemon.sources.api_servers() {
        samples.add(&API_SERVER_SILENT, &[&server.cluster, &server.lease], server.silent);
    }
    for ((topic, partition), messages) in daemon.kafka_lag.all() {
        samples.add(&KAFKA_LAG, &[&topic, &partition.to_string()], messages as f64);
    }
    let counters = &daemon.counters;
    for (metric, by_reason) in [(&DROPPED, &counters.dropped), (&REFUSED, refused)] {
        for (reason, count) in by_reason.counts() {
            samples.add(metric, &[reason], count as f64);
        }
    }
    let acknowledgement = counters.acknowledgement.lock().unwrap().clone();
    samples.distribute(&ACKNOWLEDGEMENT, &[], &acknowledgement, 1e6);
}

fn itself(samples: &mut Samples, daemon: &Daemon) {
    for receiver in daemon.notifier.status() {
        let results = [("delivered", receiver.delivered), ("failed", receiver.failed), ("dropped", receiver.dropped)];
        for (result, count) in results {
            samples.add(&DELIVERIES, &[&receiver.name, result], count as f64);
        }
        samples.add(&DELIVERIES_PENDING, &[&receiver.name], receiver.pending as f64);
        samples.add(&RECEIVER_FAILING, &[&receiver.name], receiver.failing);
        samples.add(&RECEIVER_BEHIND, &[&receiver.name], receiver.behind);
    }
    samples.add(&BUILD_INFO, &[env!("CARGO_PKG_VERSION")], 1);
    samples.add(&LOG_LINES_DROPPED, &[], logging::dropped_lines() as f64);
    samples.add(&STORE_SIZE, &[], daemon.store.size() as f64);
    samples.add(&STORE_FAILING, &[], daemon.store.failure().is_some());
    samples.add(&STORE_CORRUPTIONS, &[], daemon.counters.found_damage);
    samples.add(&RELOAD_SUCCESSFUL, &[], !daemon.counters.reload_failed.load(Ordering::Relaxed));
    if let Some(bytes) = resident_memory() {
        samples.add(&RESIDENT_MEMORY, &[], bytes);
    }
}

fn resident_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    line.split_whitespace().next()?.parse::<f64>().ok().map(|kibibytes| kibibytes * 1024.0)
}
