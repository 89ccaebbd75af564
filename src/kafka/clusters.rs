//! Which clusters are in which partitions, whose alerts are held back, and whether the input can be shared.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    group::{Offsets, Partition},
    message::Piece,
};
use crate::{
    config::check_cluster_name,
    daemon::Intake,
    model::{Observation, Sym, Time, What},
};

const POSITION_PREFIX: &str = "kafka/";
/// An analyzer may die after committing records and before delivering their alerts. The next holder of the partition
/// therefore repeats the resolutions of this much time.
const DELIVERY_MARGIN: Duration = Duration::from_secs(120);

pub fn position(partition: &Partition, offset: i64) -> (String, Vec<u8>) {
    (format!("{POSITION_PREFIX}{partition}"), offset.to_be_bytes().to_vec())
}

fn parse_position((key, value): (&String, &Vec<u8>)) -> Option<(Partition, i64)> {
    let (topic, number) = key.strip_prefix(POSITION_PREFIX)?.rsplit_once('/')?;
    let offset = i64::from_be_bytes(value.as_slice().try_into().ok()?);
    Some((Partition { topic: topic.into(), number: number.parse().ok()? }, offset))
}

/// The offsets in the store. A partition's clusters are stored together, so the highest holds for them all.
pub fn stored_offsets(intake: &Intake) -> Offsets {
    let mut offsets = Offsets::new();
    for (partition, offset) in intake.positions().values().flatten().filter_map(parse_position) {
        offsets.entry(partition).and_modify(|known| *known = offset.max(*known)).or_insert(offset);
    }
    offsets
}

#[derive(Default)]
pub struct HeldCluster {
    pub partitions: BTreeSet<Partition>,
    /// It was read while other analyzers held partitions, in which more of it may have been.
    pub partial: bool,
    /// Its alerts are held back.
    held: bool,
    /// The time up to which another analyzer had dealt with it.
    inherited_at: Option<Time>,
    /// Records were lost, and the engine has yet to be told.
    missed: bool,
    unkeyed: bool,
    in_common_topic: bool,
}

impl HeldCluster {
    /// Why another analyzer could get a part of it, given the number of partitions of each topic.
    fn spread(&self, topics: &BTreeMap<Sym, usize>) -> Option<String> {
        let mut partitions = self.partitions.iter();
        let first = partitions.next()?;
        let size = topics.get(&first.topic).copied().unwrap_or(1);
        if let Some(second) = partitions.next() {
            Some(format!("is spread over partitions {first} and {second}"))
        } else if self.unkeyed && size > 1 {
            Some(format!("may be spread over the {size} partitions of {}, as its name is not the key", first.topic))
        } else if self.in_common_topic && topics.len() > 1 {
            Some(format!("may be spread over the {} topics", topics.len()))
        } else {
            None
        }
    }
}

pub struct HeldClusters {
    intake: Intake,
    known: BTreeMap<Sym, HeldCluster>,
}

impl HeldClusters {
    /// Those in the store, which the daemon starts with their alerts held.
    pub fn restore(intake: &Intake) -> Self {
        let restored = intake.positions().into_iter().map(|(name, positions)| {
            let partitions = positions.iter().filter_map(parse_position).map(|(partition, _)| partition).collect();
            (name, HeldCluster { partitions, held: true, ..HeldCluster::default() })
        });
        Self { intake: intake.clone(), known: restored.filter(|(_, found)| !found.partitions.is_empty()).collect() }
    }

    fn iter(&self) -> impl Iterator<Item = (&Sym, &HeldCluster)> {
        self.known.iter()
    }

    pub fn in_partition<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = &'a Sym> {
        self.iter().filter(|(_, cluster)| cluster.partitions.contains(partition)).map(|(name, _)| name)
    }

    /// The partitions that must rest because a cluster's engine has no room. A cluster that is in one of them rests in
    /// its other partitions too, or those would run ahead. One that shares a partition with a cluster that has room
    /// overflows instead, for as long as that is possible.
    pub fn resting_partitions(&self) -> BTreeSet<Partition> {
        let (mut resting, mut others) = (BTreeSet::new(), Vec::from_iter(self.iter()));
        let with_room = self.iter().filter(|(name, _)| self.intake.can_overflow() && !self.intake.is_full_for(name));
        let needed: BTreeSet<_> = with_room.flat_map(|(_, cluster)| &cluster.partitions).collect();
        loop {
            let before = others.len();
            others.retain(|(name, cluster)| {
                let is_needed = cluster.partitions.iter().any(|partition| needed.contains(partition));
                let rests = !is_needed && self.intake.is_full_for(name) || !cluster.partitions.is_disjoint(&resting);
                if rests {
                    resting.extend(cluster.partitions.iter().cloned());
                }
                !rests
            });
            if others.len() == before {
                return resting;
            }
        }
    }

    /// Notes a piece that is about to be submitted. `inherited` is the offset that another analyzer had reached.
    pub fn note(&mut self, partition: &Partition, inherited: Option<i64>, shared: bool, piece: &mut Piece) {
        let Some(name) = &piece.cluster else { return };
        if !self.known.contains_key(name) {
            // The daemon drops and counts these, and they must not take memory here either.
            if self.known.len() >= self.intake.config().limits.clusters.get() || check_cluster_name(name).is_err() {
                return;
            }
            tracing::info!(cluster = %name, "Kafka: found a cluster in partition {partition}");
            self.intake.handover().catching_up(name);
        }
        let cluster = self.known.entry(name.clone()).or_insert_with(|| HeldCluster { held: true, ..HeldCluster::default() });
        if !cluster.partitions.contains(partition) {
            cluster.partitions.insert(partition.clone());
        }
        cluster.partial |= shared;
        cluster.unkeyed |= !piece.placement.keyed;
        cluster.in_common_topic |= !piece.placement.own_topic;
        let Some(time) = piece.observations.first().map(|first| first.time) else { return };
        if cluster.held && inherited.is_some_and(|offset| piece.offset < offset || cluster.inherited_at.is_none()) {
            cluster.inherited_at = Some(time);
        }
        if std::mem::take(&mut cluster.missed) {
            piece.observations.insert(0, Observation::new(time, What::Gap));
        }
    }

    /// Marks the next records of the clusters in a partition as following a gap.
    pub fn missed(&mut self, partition: &Partition) {
        self.known.values_mut().for_each(|cluster| cluster.missed |= cluster.partitions.contains(partition));
    }

    pub fn any_held(&self, partition: &Partition) -> bool {
        self.known.values().any(|cluster| cluster.held && cluster.partitions.contains(partition))
    }

    /// Holds back the alerts of the clusters in a partition.
    pub fn hold(&mut self, partition: &Partition) {
        for (name, cluster) in &mut self.known {
            if !cluster.held && cluster.partitions.contains(partition) {
                cluster.held = true;
                self.intake.handover().catching_up(name);
            }
        }
    }

    /// Lets the held clusters that are `ready` alert again.
    pub fn resume(&mut self, ready: impl Fn(&HeldCluster) -> bool) {
        for (name, cluster) in self.known.iter_mut().filter(|(_, cluster)| cluster.held && ready(cluster)) {
            cluster.held = false;
            tracing::info!(cluster = %name, "Kafka: caught up");
            self.intake.handover().caught_up(name, cluster.inherited_at.take().map(|time| time - DELIVERY_MARGIN));
        }
    }

    /// Forgets the partitions that are not `ours`, and gives the clusters that this leaves with none.
    pub fn retain(&mut self, ours: impl Fn(&Partition) -> bool) -> Vec<Sym> {
        let emptied = self.known.extract_if(.., |_, cluster| {
            cluster.partitions.retain(&ours);
            cluster.partitions.is_empty()
        });
        emptied.map(|(name, _)| name).collect()
    }

    /// The refusal for the first cluster that `needs_one_place` and may be in several.
    pub fn refusal(&self, topics: &BTreeMap<Sym, usize>, needs_one_place: impl Fn(&HeldCluster) -> bool) -> Option<String> {
        let mut suspects = self.iter().filter(|(_, cluster)| needs_one_place(cluster));
        let (name, why) = suspects.find_map(|(name, cluster)| Some((name, cluster.spread(topics)?)))?;
        Some(format!(
            "several analyzers share this consumer group, but cluster {name} {why}, so each would see only a part of \
             it and raise false alarms. Run one analyzer, or read one topic whose messages are keyed by the cluster's \
             name, as `kueuewatch forward` writes it"
        ))
    }
}
