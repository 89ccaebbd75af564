//! Joins the tail, the watch and the replay to the intake.

use std::{
    collections::BTreeSet,
    ops::ControlFlow,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use tokio::sync::{mpsc, watch};

use crate::{
    daemon::{Batch, Health, Intake},
    decode,
    engine::ReadRequest,
    model::{Observation, Time, What},
    notify::Timeliness,
    source::{
        replay,
        tail::{self, Block, Tail},
        watch::Watch,
    },
    stored,
    telemetry::Throttle,
};

const TAIL_POSITION: &str = "tail";

/// How many of the watch's deliveries may wait, and how long small ones are gathered. Each batch costs a sync.
const WATCH_PARTS: usize = 32;
const WATCH_GATHERING: Duration = Duration::from_millis(50);
const SMALL_BATCH: u64 = 400;

const CLOCK_CHECK: Duration = Duration::from_secs(10);

/// What `--replay` plays, and how.
pub struct Replay {
    pub paths: Vec<PathBuf>,
    pub pace: replay::Playback,
}

/// Blocks until the log has ended.
pub fn replay(intake: &Intake, Replay { paths, pace }: &Replay) -> anyhow::Result<()> {
    let alerting = if pace.speed.is_max() { Timeliness::Backlog } else { Timeliness::Replay };
    let (mut clusters, mut records) = (BTreeSet::new(), 0);
    replay::play(paths, &intake.config().decoder(), *pace, intake.shutdown(), |decoded| {
        records += decoded.records();
        let mut batches = vec![];
        for group in decoded.groups {
            let cluster = group.cluster.clone().unwrap_or_else(|| intake.cluster().clone());
            if clusters.insert(cluster.clone()) {
                intake.set_timeliness(&cluster, alerting);
            }
            batches.push(Batch::of(cluster, group));
        }
        intake.submit_blocking(batches).map_or(ControlFlow::Break(()), ControlFlow::Continue)
    })?;
    if intake.shutdown().is_cancelled() {
        return Ok(());
    }
    for cluster in &clusters {
        intake.finish(cluster);
    }
    tracing::info!(records, "the replay has ended; still serving");
    Ok(())
}

pub fn open_tail(intake: &Intake, path: &Path) -> anyhow::Result<Tail> {
    let bytes = intake.position(intake.cluster(), TAIL_POSITION);
    let position = bytes.map(|bytes| stored::decode(&bytes)).transpose().context("the stored position of --tail")?;
    Tail::open(path, position)
}

/// Blocks until the daemon stops, and says in `backlog` whether more is waiting to be read.
pub fn tail(intake: &Intake, mut tail: Tail, backlog: &watch::Sender<bool>) -> anyhow::Result<()> {
    let decoder = intake.config().decoder();
    if intake.position(intake.cluster(), TAIL_POSITION).is_none() {
        let positions = vec![(TAIL_POSITION.into(), stored::encode(tail.position()))];
        // This fails only if the daemon is stopping.
        let _ =
            intake.submit_blocking(vec![Batch { cluster: intake.cluster().clone(), positions, ..Batch::default() }]);
    }
    let (mut behind, mut gap) = (false, false);
    while !intake.shutdown().is_cancelled() {
        let polled = tail.poll();
        let more = matches!(&polled, Ok(Some(block)) if block.behind);
        intake.set_health(match &polled {
            Ok(_) if more => Health::Behind,
            Ok(_) => Health::Healthy,
            Err(error) => Health::Failing(format!("{error:#}")),
        });
        if more && !behind {
            intake.set_timeliness(intake.cluster(), Timeliness::Backlog);
        }
        if let Ok(Some(block)) = polled {
            let mut batch = decode_block(intake, &decoder, &block);
            gap |= block.gap;
            if let Some(first) = batch.observations.iter().map(|observation| observation.time).min().filter(|_| gap) {
                batch.observations.insert(0, Observation::new(first, What::Gap));
                gap = false;
            }
            batch.positions.push((TAIL_POSITION.into(), stored::encode(&block.end)));
            if intake.submit_blocking(vec![batch]).is_err() {
                break;
            }
        }
        if behind && !more {
            intake.set_timeliness(intake.cluster(), Timeliness::Live);
        }
        behind = more;
        backlog.send_replace(more);
        if !more {
            std::thread::sleep(tail::POLL);
        }
    }
    Ok(())
}

/// One file is one cluster's, whatever its envelopes say.
fn decode_block(intake: &Intake, decoder: &decode::Decoder, block: &Block) -> Batch {
    static WARNINGS: Throttle = Throttle::new();
    let mut batch = Batch { cluster: intake.cluster().clone(), ..Batch::default() };
    let warn = |line: u64, cause: &str| {
        if WARNINGS.allows() {
            tracing::warn!("skipped {}:{}: {cause}", block.file.display(), block.first_line + line.saturating_sub(1));
        }
    };
    match decoder.body(&block.bytes) {
        Ok(decoded) => {
            decoded.problems.iter().for_each(|problem| warn(problem.line, &problem.cause));
            intake.count_dropped("record-too-large", decoded.over_limit);
            for group in decoded.groups {
                batch.observations.extend(group.observations);
                batch.records += group.records;
                batch.unreadable += group.unreadable;
            }
        }
        Err(rejection) => {
            warn(1, &rejection.to_string());
            batch.unreadable = memchr::memchr_iter(b'\n', &block.bytes).count() as u64;
        }
    }
    batch
}

/// The watch waits while the tail has a `backlog`: it would move the clock to the present, and make the rest too late.
pub async fn watch(
    intake: Intake,
    watch: Watch,
    reads: mpsc::Receiver<ReadRequest>,
    backlog: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    let caught_up = async || drop(backlog.clone().wait_for(|behind| !behind).await);
    let (out, mut incoming) = mpsc::channel::<Vec<Observation>>(WATCH_PARTS);
    let mut health = watch.health();
    let report = async {
        loop {
            intake.set_health(health.borrow_and_update().clone().map_or_else(Health::Failing, |()| Health::Healthy));
            if health.changed().await.is_err() {
                return;
            }
        }
    };
    let (server, skew) = watch.clock();
    let judge_clock = async {
        loop {
            tokio::time::sleep(CLOCK_CHECK).await;
            intake.judge_watched_clock(&server, skew.lead(Time::wall()));
        }
    };
    let pass_on = async {
        let mut parts = vec![];
        while incoming.recv_many(&mut parts, WATCH_PARTS).await > 0 {
            caught_up().await;
            let was_full = parts.len() == WATCH_PARTS;
            let observations: Vec<_> = parts.drain(..).flatten().collect();
            let records = observations.iter().filter(|seen| matches!(seen.what, What::Change(_) | What::Event(_)));
            let (cluster, records) = (intake.cluster().clone(), records.count() as u64);
            if intake.submit(vec![Batch { cluster, observations, records, ..Batch::default() }]).await.is_err() {
                return;
            }
            if records < SMALL_BATCH && !was_full {
                tokio::time::sleep(WATCH_GATHERING).await;
            }
        }
    };
    let all = async {
        caught_up().await;
        tokio::select! {
            _ = async { tokio::join!(watch.run(out, reads), report, pass_on) } => {}
            () = judge_clock => {}
        }
    };
    intake.shutdown().run_until_cancelled(all).await;
    anyhow::ensure!(intake.shutdown().is_cancelled(), "the watch has ended");
    Ok(())
}
