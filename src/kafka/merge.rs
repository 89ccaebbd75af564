//! Merges partitions by time, so that a cluster's clock follows the slowest partition that has a backlog.
//!
//! It goes in rounds. A survey notes where each partition ends, and up to those ends the earliest piece is always
//! taken next. A partition with a backlog of which nothing has arrived makes the others wait; one that has reached its
//! end does not. What lies past the ends waits for the next survey, so no partition passes for idle on old news.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use super::{
    clusters::{self, HeldClusters},
    group::Partition,
    reader::PartitionReader,
    message::{Piece, Unpacker},
};
use crate::{
    daemon::Batch,
    model::{Observation, Sym, Time, What},
};

/// About how many observations go into one transaction.
const BUDGET: usize = 5_000;

/// How far a cluster may run ahead of its latest piece that was taken in turn.
const LEEWAY: Duration = Duration::from_secs(60);
const CLUSTERS_REMEMBERED: usize = 10_000;

#[derive(Default)]
pub struct Merge {
    /// By cluster, the time of the latest piece that was taken in turn.
    reached: BTreeMap<Option<Sym>, Time>,
}

impl Merge {
    /// Hands over the pieces whose turn it is, except from the `resting` partitions. Gives whether it stopped only for
    /// the budget.
    pub fn take(
        &mut self,
        readers: &mut [PartitionReader],
        resting: &BTreeSet<Partition>,
        unpacker: &Unpacker,
        mut sink: impl FnMut(&PartitionReader, Piece),
    ) -> bool {
        let share = BUDGET.div_ceil(readers.len().max(1));
        let (resting, active): (Vec<_>, Vec<_>) =
            readers.iter_mut().partition(|reader| resting.contains(&reader.partition));
        let (mut merged, mut apart): (Vec<_>, Vec<_>) = active.into_iter().partition(|reader| !reader.independent);
        if merged.len() == 1 {
            apart.append(&mut merged);
        }
        let mut more = drain(&mut merged, BUDGET, |readers| self.next(readers, unpacker), &mut sink);
        for reader in apart {
            more |= drain(&mut [reader], share, |readers| readers[0].peek(unpacker).map(|_| 0), &mut sink);
        }
        // Each reader fetches its next piece. That shows whether a survey is due, and a reader that only waits for its
        // turn then does not count as stalled.
        merged.into_iter().chain(resting).for_each(|reader| _ = reader.peek(unpacker));
        more
    }

    /// The reader to take from in this round, unless one with a backlog has yet to show its next piece.
    fn next(&mut self, readers: &mut [&mut PartitionReader], unpacker: &Unpacker) -> Option<usize> {
        let mut heads = vec![];
        for (index, reader) in readers.iter_mut().enumerate().filter(|(_, reader)| reader.lag() > 0) {
            let end = reader.end;
            heads.extend(Some((index, reader.peek(unpacker)?)).filter(|(_, piece)| piece.offset < end));
        }
        self.choose(&heads)
    }

    /// The times of different clusters say nothing about each other, as one's shipper may be hours behind. So the
    /// oldest message picks the cluster, and that cluster's earliest piece is taken.
    fn choose(&mut self, heads: &[(usize, &Piece)]) -> Option<usize> {
        let (_, oldest) = heads.iter().min_by_key(|(_, piece)| piece.produced)?;
        // A piece of another cluster may go first if it hardly moves that cluster's clock. Earlier pieces of the chosen
        // cluster may be queued behind it.
        let harmless = |piece: &Piece| {
            piece.cluster.is_none() || self.reached.get(&piece.cluster).is_some_and(|at| piece.time <= *at + LEEWAY)
        };
        if let Some((index, _)) = heads.iter().find(|(_, piece)| piece.cluster != oldest.cluster && harmless(piece)) {
            return Some(*index);
        }
        let rivals = heads.iter().filter(|(_, piece)| piece.cluster == oldest.cluster);
        let (index, piece) = rivals.min_by_key(|(_, piece)| piece.time)?;
        if self.reached.len() >= CLUSTERS_REMEMBERED {
            self.reached.clear();
        }
        let reached = self.reached.entry(piece.cluster.clone()).or_default();
        *reached = piece.time.max(*reached);
        Some(*index)
    }
}

fn drain(
    readers: &mut [&mut PartitionReader],
    mut budget: usize,
    mut choose: impl FnMut(&mut [&mut PartitionReader]) -> Option<usize>,
    sink: &mut impl FnMut(&PartitionReader, Piece),
) -> bool {
    while budget > 0 {
        let Some(chosen) = choose(readers) else { return false };
        if let Some(piece) = readers[chosen].take() {
            budget = budget.saturating_sub(piece.observations.len().max(1));
            sink(readers[chosen], piece);
        }
    }
    true
}

/// Gathers pieces into one batch for each cluster.
pub struct Output {
    default_cluster: Sym,
    batches: BTreeMap<Sym, (Batch, BTreeSet<Partition>)>,
}

impl Output {
    pub fn new(default_cluster: Sym) -> Self {
        Self { default_cluster, batches: BTreeMap::new() }
    }

    pub fn add(&mut self, partition: &Partition, mut piece: Piece, clusters: &HeldClusters) {
        // Garbage is counted for a cluster of its partition, so as not to make one up.
        let cluster = piece.cluster.or_else(|| clusters.in_partition(partition).next().cloned());
        let (batch, partitions) =
            self.batches.entry(cluster.as_ref().unwrap_or(&self.default_cluster).clone()).or_default();
        if cluster.is_some() {
            partitions.insert(partition.clone());
        }
        batch.observations.append(&mut piece.observations);
        batch.records += piece.records;
        batch.unreadable += piece.unreadable;
    }

    /// The stored offset moves past a message only when all its pieces are taken, so a crash repeats it and loses none.
    pub fn finish(self, readers: &[PartitionReader]) -> Vec<Batch> {
        let finish = |(cluster, (mut batch, partitions)): (Sym, (Batch, BTreeSet<Partition>))| {
            let read = readers.iter().filter(|reader| partitions.contains(&reader.partition));
            let positions = read.map(|reader| clusters::position(&reader.partition, reader.offset())).collect();
            thin_ticks(&mut batch.observations);
            Batch { cluster, positions, ..batch }
        };
        self.batches.into_iter().map(finish).collect()
    }
}

/// With one record a message, the decoder gives a tick for each. One a second and the last are enough.
fn thin_ticks(observations: &mut Vec<Observation>) {
    observations.sort_by_key(|observation| observation.time);
    let (mut left, mut kept) = (observations.len(), Time::MIN);
    observations.retain(|observation| {
        left -= 1;
        if observation.what != What::Tick {
            return true;
        }
        let keep = left == 0 || observation.time.since(kept) >= Duration::from_secs(1);
        if keep {
            kept = observation.time;
        }
        keep
    });
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// Merges partitions of `(cluster, minute of the record, minute of production)`, and gives how many minutes the
    /// latest piece of all came behind its cluster's clock.
    fn worst_delay(partitions: Vec<Vec<(&str, i64, i64)>>) -> u64 {
        let minute = |minute: i64| Time::from_micros((minute + 1) * 60_000_000);
        let piece = |(cluster, time, produced): (&str, i64, i64)| Piece {
            cluster: Some(cluster.into()),
            time: minute(time),
            produced: minute(produced),
            ..Piece::default()
        };
        let mut readers: Vec<VecDeque<_>> =
            partitions.into_iter().map(|reader| reader.into_iter().map(piece).collect()).collect();
        let (mut merge, mut clocks, mut worst) = (Merge::default(), BTreeMap::new(), Duration::ZERO);
        loop {
            let heads: Vec<_> = readers.iter().enumerate().filter_map(|(at, reader)| Some((at, reader.front()?))).collect();
            let Some(chosen) = merge.choose(&heads) else { break };
            let piece = readers[chosen].pop_front().unwrap();
            let clock = clocks.entry(piece.cluster).or_insert(piece.time);
            worst = worst.max(clock.since(piece.time));
            *clock = piece.time.max(*clock);
        }
        assert!(readers.iter().all(VecDeque::is_empty));
        worst.as_secs() / 60
    }

    #[test]
    fn a_partition_that_was_written_a_day_late_is_merged_by_its_records() {
        let reader = |delay| (0..600).flat_map(|at| [("a", at, at + delay), ("b", at, at + delay)]).collect();
        assert!(worst_delay(vec![reader(0), reader(1440), reader(0)]) <= 1);
    }

    #[test]
    fn an_old_log_of_another_cluster_does_not_race_through_one_partition() {
        let reader = |extra: i64, delay: i64| {
            let fresh = (0..100 + extra).map(|at| ("fresh", 5000 + at, 5000 + at + delay));
            fresh.chain((0..600).map(|at| ("old", at, 5200 + at / 100 + delay))).collect()
        };
        assert!(worst_delay(vec![reader(0, 0), reader(50, 0)]) <= 1);
        assert!(worst_delay(vec![reader(0, 0), reader(1, 1440)]) <= 1);
    }
}
