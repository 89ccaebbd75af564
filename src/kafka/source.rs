//! The Kafka source: follows the group's assignment, merges the partitions, and submits records with their offsets.

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use rdkafka::Offset;
use tokio::runtime::Handle;

use super::{
    clusters::{self, HeldClusters},
    group::{Rebalance, Member, Offsets, Partition},
    reader::{KnownOffsets, PartitionReader},
    merge::{Merge, Output},
    message::{Piece, Unpacker},
    survey::Surveyor,
};
use crate::{
    daemon::{Batch, Health, Intake},
    model::{Sym, Time},
};

const IDLE_WAIT: Duration = Duration::from_millis(50);
/// Short enough that an engine which had no room does not run dry meanwhile.
const ROOM_WAIT: Duration = Duration::from_millis(10);
const COMMIT_INTERVAL: Duration = Duration::from_secs(1);
const RETRY_INTERVAL: Duration = Duration::from_secs(3);
/// How long a group takes to settle, and how long trouble must last before it counts.
const PATIENCE: Duration = Duration::from_secs(60);
/// Leaving the group saves the others a session timeout, but is not worth waiting out an outage for.
const LEAVE_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads until the daemon stops. An outage is waited out; an error means that the set-up is wrong.
pub async fn run(intake: Intake) -> Result<()> {
    let member = Member::join(&intake.config().kafka)?;
    let (runtime, shutdown) = (Handle::current(), intake.shutdown().clone());
    let reading = tokio::task::spawn_blocking(move || {
        let result = Source::new(intake, member.clone(), runtime).run();
        member.prepare_to_leave();
        let (left, wait) = std::sync::mpsc::channel();
        thread::spawn(move || {
            drop(member);
            left.send(())
        });
        let _ = wait.recv_timeout(LEAVE_TIMEOUT);
        result
    });
    // The intake turns batches down once the daemon is stopping.
    reading.await?.or_else(|error| if shutdown.is_cancelled() { Ok(()) } else { Err(error) })
}

/// Partitions that the group has offered, and for which we have yet to find out where to start.
struct Offer {
    partitions: Vec<Partition>,
    failure: Option<(Instant, String)>,
}

struct Source {
    intake: Intake,
    member: Member,
    runtime: Handle,
    unpacker: Unpacker,
    merge: Merge,
    surveyor: Surveyor,
    clusters: HeldClusters,
    readers: Vec<PartitionReader>,
    offer: Option<Offer>,
    /// The number of partitions of each topic.
    topics: BTreeMap<Sym, usize>,
    /// Other analyzers hold some of them.
    shared: bool,
    /// Since when we wait for an assignment.
    joining: Option<Instant>,
    /// When the clusters of partitions that we do not hold are given up.
    release_at: Option<Instant>,
    /// Since when we wait for a newcomer to refuse input that we were reading alone, and why it must.
    contested: Option<(Instant, String)>,
    committed: Instant,
}

impl Source {
    fn new(intake: Intake, member: Member, runtime: Handle) -> Self {
        let config = intake.config();
        Self {
            unpacker: Unpacker::new(&config.kafka, config.decoder(), intake.cluster().clone()),
            merge: Merge::default(),
            surveyor: Surveyor::new(member.clone()),
            clusters: HeldClusters::restore(&intake),
            readers: vec![],
            offer: None,
            topics: BTreeMap::new(),
            shared: false,
            joining: Some(Instant::now()),
            release_at: None,
            contested: None,
            committed: Instant::now(),
            intake,
            member,
            runtime,
        }
    }

    fn run(mut self) -> Result<()> {
        let mut wait = Duration::ZERO;
        while !self.intake.shutdown().is_cancelled() {
            for change in self.member.poll(wait)? {
                match change {
                    Rebalance::Offered(partitions) => self.offer = Some(Offer { partitions, failure: None }),
                    Rebalance::Revoked(partitions) => self.revoke(&partitions),
                }
            }
            self.answer_offer()?;
            wait = IDLE_WAIT;
            if let Some((since, refusal)) = &self.contested {
                if since.elapsed() > 2 * PATIENCE {
                    bail!("{refusal}");
                }
            } else {
                self.release()?;
                let resting = self.clusters.resting_partitions();
                if self.read(&resting)? {
                    wait = Duration::ZERO;
                } else if !resting.is_empty() {
                    wait = ROOM_WAIT;
                }
            }
            if self.committed.elapsed() > COMMIT_INTERVAL {
                self.commit();
            }
            self.intake.set_health(self.health());
        }
        self.commit();
        Ok(())
    }

    /// The state stays until the next assignment, which often returns the same partitions.
    fn revoke(&mut self, partitions: &[Partition]) {
        for reader in self.readers.extract_if(.., |reader| partitions.contains(&reader.partition)) {
            tracing::info!("Kafka: lost partition {}", reader.partition);
            self.clusters.hold(&reader.partition);
            self.intake.kafka_lag().set(&reader.partition.topic, reader.partition.number, None);
        }
        (self.offer, self.release_at, self.joining) = (None, None, Some(Instant::now()));
        self.surveyor.forget();
    }

    fn answer_offer(&mut self) -> Result<()> {
        let due = |offer: &mut Offer| offer.failure.as_ref().is_none_or(|(when, _)| when.elapsed() > RETRY_INTERVAL);
        let Some(Offer { partitions, .. }) = self.offer.take_if(due) else { return Ok(()) };
        let assigned_before = !self.topics.is_empty();
        let corrections = match self.accept(&partitions) {
            Ok(corrections) => corrections,
            Err(error) => {
                let failure = Some((Instant::now(), self.member.errors().with_reason(format!("{error:#}"))));
                self.offer = Some(Offer { partitions, failure });
                return Ok(());
            }
        };
        self.intake.submit_blocking(corrections)?;
        self.joining = None;
        self.surveyor.forget();
        let total: usize = self.topics.values().sum();
        self.shared = self.readers.len() < total;
        tracing::info!("Kafka: holding {} of {total} partitions", self.readers.len());
        // A member that has just joined gets its partitions in a second round, and its store may be good for them.
        let grace = if assigned_before || !self.shared { Duration::ZERO } else { PATIENCE };
        self.release_at = Some(Instant::now() + grace);
        match self.clusters.refusal(&self.topics, |_| self.shared) {
            None => self.contested = None,
            Some(refusal) if assigned_before => {
                tracing::error!("Kafka: {refusal}");
                self.readers.iter().for_each(|reader| self.clusters.hold(&reader.partition));
                self.contested.get_or_insert((Instant::now(), refusal));
            }
            Some(refusal) => bail!("{refusal}"),
        }
        if self.shared && self.contested.is_none() {
            self.readers.iter_mut().for_each(|reader| reader.independent = true);
        }
        Ok(())
    }

    /// Opens a reader for each partition. Gives the batches that replace stored offsets which no longer exist.
    fn accept(&mut self, partitions: &[Partition]) -> Result<Vec<Batch>> {
        let held: Vec<_> = self.readers.iter().map(|reader| &reader.partition).chain(partitions).cloned().collect();
        let topics = self.member.topic_sizes(&held)?;
        let mut starts = BTreeMap::new();
        if !partitions.is_empty() {
            let look_back = Time::wall() - self.intake.config().kafka.look_back;
            let stored = clusters::stored_offsets(&self.intake);
            let committed = self.member.committed(partitions).context("cannot read the group's offsets")?;
            let at_look_back = self.member.offsets_since(partitions, look_back);
            let beginnings = self.member.watermarks(partitions, Offset::Beginning)?;
            for (partition, end) in self.member.watermarks(partitions, Offset::End)? {
                let [stored, committed, at_look_back] =
                    [&stored, &committed, &at_look_back].map(|offsets| offsets.get(&partition).copied());
                let known = KnownOffsets { stored, committed, at_look_back, beginning: beginnings[&partition], end };
                starts.insert(partition, known.start(look_back));
            }
        }
        let queues = self.member.accept(&starts.iter().map(|(at, start)| (at.clone(), start.offset)).collect())?;
        self.topics = topics;
        let mut corrections = vec![];
        for ((partition, start), queue) in starts.into_iter().zip(queues) {
            tracing::info!("Kafka: reading partition {partition} from offset {} of {}", start.offset, start.end);
            self.clusters.hold(&partition);
            let reader = PartitionReader::new(partition, queue, &start);
            if start.gap {
                tracing::warn!("Kafka: the stored offset is no longer in {}, so records were missed", reader.partition);
                corrections.extend(self.clusters.in_partition(&reader.partition).map(|cluster| Batch {
                    cluster: cluster.clone(),
                    positions: vec![clusters::position(&reader.partition, start.offset)],
                    ..Batch::default()
                }));
                self.clusters.missed(&reader.partition);
            }
            self.readers.push(reader);
        }
        Ok(corrections)
    }

    fn release(&mut self) -> Result<()> {
        if self.release_at.take_if(|at| *at <= Instant::now()).is_some() {
            for cluster in self.clusters.retain(|partition| self.readers.iter().any(|reader| reader.partition == *partition))
            {
                tracing::info!(%cluster, "Kafka: no longer ours");
                self.runtime.block_on(self.intake.handover().release(&cluster))?;
            }
        }
        Ok(())
    }

    /// Submits what can be taken now. Gives whether more is at hand.
    fn read(&mut self, resting: &BTreeSet<Partition>) -> Result<bool> {
        let mut output = Output::new(self.intake.cluster().clone());
        let mut taken = vec![];
        let more = self.merge.take(&mut self.readers, resting, &self.unpacker, |reader, piece| {
            taken.push((reader.partition.clone(), reader.inherited, piece));
        });
        let mut beginnings = BTreeMap::new();
        for (partition, inherited, mut piece) in taken {
            if self.follows_loss(&partition, &piece, &mut beginnings) {
                tracing::warn!("Kafka: messages before offset {} of {partition} were deleted unread", piece.offset);
                self.clusters.missed(&partition);
            }
            self.clusters.note(&partition, inherited, self.shared, &mut piece);
            output.add(&partition, piece, &self.clusters);
        }
        if let Some(refusal) = self.clusters.refusal(&self.topics, |cluster| cluster.partial) {
            // What we have may lack the other analyzers' share, and must not be built on after a restart.
            for cluster in self.clusters.retain(|_| false) {
                self.runtime.block_on(self.intake.handover().release(&cluster))?;
            }
            bail!("{refusal}");
        }
        let batches = output.finish(&self.readers);
        if !batches.is_empty() {
            self.intake.submit_overflowing(batches)?;
        }
        if self.surveyor.step(&mut self.readers).is_some_and(|outage| outage > PATIENCE) {
            for reader in &mut self.readers {
                reader.target = Some(reader.end);
                self.clusters.hold(&reader.partition);
            }
        }
        for reader in &mut self.readers {
            if reader.target.is_some_and(|target| reader.offset() >= target) {
                reader.target = None;
            }
        }
        // A cluster in the merge may yet turn up in any other partition of it.
        let merged = self.readers.iter().all(|reader| reader.independent || reader.target.is_none());
        let has_caught_up = |reader: &PartitionReader| if reader.independent { reader.target.is_none() } else { merged };
        self.clusters.resume(|cluster| {
            let ready = |at: &Partition| self.readers.iter().any(|reader| reader.partition == *at && has_caught_up(reader));
            cluster.partitions.iter().all(ready)
        });
        Ok(more)
    }

    /// Whether messages were lost just before this piece. `beginnings` keeps the brokers' answers for one batch.
    ///
    /// When retention overtakes the client, it goes on from the partition's beginning without an error. Transactions
    /// and compaction skip offsets too, but those lie after the beginning.
    fn follows_loss(&self, partition: &Partition, piece: &Piece, beginnings: &mut Offsets) -> bool {
        let Some(skipped_from) = piece.skipped_from else { return false };
        let beginning = *beginnings.entry(partition.clone()).or_insert_with(|| {
            // Without an answer, a loss has to be assumed.
            let answer = self.member.watermarks(std::slice::from_ref(partition), Offset::Beginning);
            answer.map_or(i64::MAX, |offsets| offsets[partition])
        });
        let was_truncated = piece.offset < skipped_from;
        was_truncated || skipped_from < beginning
    }

    /// The group's offset tells the next holder how far alerts were sent, so it stays put while they are held back.
    fn commit(&mut self) {
        self.committed = Instant::now();
        let mut offsets = BTreeMap::new();
        for reader in &mut self.readers {
            self.intake.kafka_lag().set(&reader.partition.topic, reader.partition.number, Some(reader.lag()));
            if reader.target.is_none() && !self.clusters.any_held(&reader.partition) {
                reader.inherited = None;
                if reader.commit_due() {
                    offsets.insert(reader.partition.clone(), reader.offset());
                }
            }
        }
        if !offsets.is_empty()
            && let Err(error) = self.member.commit(&offsets)
        {
            tracing::warn!("Kafka: cannot commit offsets: {error}");
        }
    }

    fn health(&self) -> Health {
        let explained = |problem: &str| Health::Failing(self.member.errors().with_reason(problem));
        let refused = self.contested.as_ref().or(self.offer.as_ref().and_then(|offer| offer.failure.as_ref()));
        if let Some(why) = refused.map(|(_, why)| why.as_str()).or(self.surveyor.failure()) {
            Health::Failing(why.to_owned())
        } else if self.joining.is_some_and(|since| since.elapsed() > 2 * PATIENCE) {
            explained("cannot join the consumer group")
        } else if let Some(reader) = self.readers.iter().find(|reader| reader.stalled_for() > PATIENCE) {
            explained(&format!("the backlog of partition {} does not arrive", reader.partition))
        } else if self.joining.is_some() || self.readers.iter().any(PartitionReader::behind) {
            Health::Behind
        } else {
            Health::Healthy
        }
    }
}
