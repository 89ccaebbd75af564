//! From one Kafka message to pieces: the observations of one cluster, close together in time.

use std::time::Duration;

use rdkafka::{Message, message::Headers};

use crate::{
    config::{check_cluster_name, kafka::{ClusterFrom, KafkaConfig}},
    decode::{Decoder, Group, redate_future_events},
    model::{Id, Observation, Sym, Time},
};

/// A message can hold hours of a log. It is cut into pieces of this span, so that it cannot move its cluster's clock
/// far past the other partitions.
const PIECE_SPAN: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct Piece {
    pub offset: i64,
    /// The first of the offsets that never arrived just before it, if there are any.
    pub skipped_from: Option<i64>,
    /// Its place in the merge.
    pub time: Time,
    /// When its message was written.
    pub produced: Time,
    /// `None` if nothing in the message could be read, and so nothing says whose it is.
    pub cluster: Option<Sym>,
    pub placement: Partitioning,
    pub observations: Vec<Observation>,
    pub records: u64,
    pub unreadable: u64,
}

/// What ties a piece's cluster to the place where it was found.
#[derive(Clone, Copy, Debug, Default)]
pub struct Partitioning {
    /// The key is the cluster's name.
    pub keyed: bool,
    /// The topic is.
    pub own_topic: bool,
}

pub struct Unpacker {
    decoder: Decoder,
    cluster_from: Vec<ClusterFrom>,
    cluster_header: String,
    default_cluster: Sym,
}

pub fn timestamp(message: &impl Message) -> Option<Time> {
    message.timestamp().to_millis().map(|millis| Time::from_micros(millis.saturating_mul(1000)))
}

impl Unpacker {
    pub fn new(config: &KafkaConfig, decoder: Decoder, default_cluster: Sym) -> Self {
        let (cluster_from, cluster_header) = (config.cluster_from.clone(), config.cluster_header.clone());
        Self { decoder, cluster_from, cluster_header, default_cluster }
    }

    /// The pieces in the order of their times, and the first reason why something was skipped.
    pub fn unpack(&self, message: &impl Message) -> (Vec<Piece>, Option<String>) {
        let (groups, problem) = match self.decoder.body(message.payload().unwrap_or_default()) {
            Ok(batch) => (batch.groups, batch.problems.first().map(ToString::to_string)),
            Err(rejection) => (vec![Group { unreadable: 1, ..Group::default() }], Some(rejection.to_string())),
        };
        // A record cannot be younger than its message. One that claims to be must not hold its partition back.
        let produced = timestamp(message).unwrap_or(Time::MAX).min(Time::wall());
        let mut pieces = vec![];
        for Group { cluster, mut observations, records, unreadable } in groups {
            let blank = || Piece { offset: message.offset(), produced, ..Piece::default() };
            if records == 0 && observations.is_empty() {
                pieces.push(Piece { unreadable, ..blank() });
                continue;
            }
            let cluster = self.cluster(message, cluster);
            let placement =
                Partitioning { keyed: message.key() == Some(cluster.as_bytes()), own_topic: cluster == message.topic() };
            let blank = || Piece { cluster: Some(cluster.clone()), placement, ..blank() };
            redate_future_events(&mut observations, produced);
            observations.sort_by_key(|observation| observation.time);
            let mut start = observations.first().map_or(Time::MIN, |first| first.time);
            let mut piece = Piece { time: start.min(produced), records, unreadable, ..blank() };
            for observation in observations {
                if observation.time > start + PIECE_SPAN {
                    start = observation.time;
                    pieces.push(std::mem::replace(&mut piece, Piece { time: start.min(produced), ..blank() }));
                }
                piece.observations.push(observation);
            }
            pieces.push(piece);
        }
        pieces.sort_by_key(|piece| piece.time);
        (pieces, problem)
    }

    fn cluster(&self, message: &impl Message, envelope: Option<Sym>) -> Sym {
        let text = |bytes: &[u8]| Sym::new(String::from_utf8_lossy(bytes).trim()).non_empty();
        let named = self.cluster_from.iter().find_map(|from| match from {
            ClusterFrom::Header => {
                let mut headers = message.headers()?.iter();
                text(headers.find(|header| header.key.eq_ignore_ascii_case(&self.cluster_header))?.value?)
            }
            ClusterFrom::Key => text(message.key()?).filter(|key| self.key_is_a_cluster(key)),
            ClusterFrom::Envelope => envelope.clone(),
            ClusterFrom::Topic => Some(message.topic().into()),
        });
        named.unwrap_or_else(|| self.default_cluster.clone())
    }

    /// Shippers often key by audit ID, Event UID or path. Those name no cluster, unless the user says so.
    fn key_is_a_cluster(&self, key: &str) -> bool {
        self.cluster_from == [ClusterFrom::Key]
            || (!matches!(Id::new(key), Id::Uuid(_)) && check_cluster_name(key).is_ok())
    }
}
