//! From bytes to observations. No template, value or free text gets past this module.
//!
//! `unpack` undoes compression, `frame` finds the JSON documents, `envelope` unwraps them, and `audit`, `event` and
//! `object` read the records, all through the skipping reader in `json`.

mod audit;
mod decoded;
mod denial;
mod envelope;
mod event;
pub mod forwarded;
mod frame;
mod json;
mod kinds;
mod message;
mod object;
mod repair;
mod selection;
mod sink;
mod skim;
mod snapshot;
#[cfg(test)]
mod tests;
pub mod unpack;
mod yaml;

use std::sync::Arc;

pub use decoded::{Decoded, Group, Rejection, SkippedRecord};
pub use event::{EVENT_LEAD, redate_future_events};
pub use frame::{Cut, split};
use json::{Document, Index, Kernel};
use object::{Object, Reading};
use sink::Sink;
pub use snapshot::Snapshot;
pub use yaml::recognise as is_yaml;

use crate::model::{Change, Kind, Observation, Origin, OwnerTable, Time, Verb, What};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// The size of a record that matters. Others are skipped whatever their size.
    pub record_bytes: usize,
    pub nesting: usize,
    /// The size of one body after decompression.
    pub body_bytes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { record_bytes: 16 << 20, nesting: 128, body_bytes: 256 << 20 }
    }
}

/// What a part of a file held.
#[derive(Debug, Default, PartialEq)]
pub struct FilePart {
    pub batch: Decoded,
    pub snapshot: Snapshot,
    /// Lines of other logs, in envelopes that carry those too.
    pub foreign: u64,
    /// The number of line ends.
    pub lines: u64,
    rejection: Option<Rejection>,
}

impl FilePart {
    /// Counts one more line, after those that were read, as unreadable.
    pub fn skip_line(&mut self, cause: String) {
        self.lines += 1;
        self.snapshot.damaged = true;
        self.batch.groups.push(Group { unreadable: 1, ..Group::default() });
        self.batch.problems.push(SkippedRecord { line: self.lines, item: None, cause });
    }
}

/// Cheap to clone, and to use from many threads at once.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    owners: Arc<OwnerTable>,
    limits: Limits,
    kernel: Kernel,
}

impl Decoder {
    pub fn new(owners: OwnerTable, limits: Limits) -> Self {
        Self { owners: Arc::new(owners), limits, kernel: Kernel::default() }
    }

    /// Decodes an HTTP body, a Kafka message or a block of whole lines, in any envelope, compressed or not.
    pub fn body(&self, bytes: &[u8]) -> Result<Decoded, Rejection> {
        let mut sink = Sink::new(self, None);
        envelope::packed(&mut sink, bytes, frame::read);
        let mut part = sink.finish();
        if part.batch.partial_from.is_some() {
            for group in &mut part.batch.groups {
                group.observations.extend(group.latest_time().map(|time| Observation::new(time, What::Gap)));
            }
        }
        part.rejection.map_or(Ok(part.batch), Err)
    }

    /// Decodes an unpacked file, or a part that `split` made. Unlike a body, it may hold objects.
    pub fn text(&self, text: &[u8]) -> FilePart {
        let mut sink = Sink::new(self, Some(Snapshot::default()));
        frame::read(&mut sink, text);
        sink.finish()
    }

    /// Like `text` but faster, for a part that `split` has cut out of a list at both ends.
    pub fn list(&self, text: &[u8]) -> FilePart {
        let mut sink = Sink::new(self, Some(Snapshot::default()));
        frame::read_document(&mut sink, text);
        sink.finish()
    }

    /// Decodes an unpacked file for which `is_yaml` holds.
    pub fn yaml(&self, text: &[u8]) -> FilePart {
        let mut sink = Sink::new(self, Some(Snapshot::default()));
        yaml::read(&mut sink, text);
        sink.finish()
    }

    /// Decodes one API object. An Event keeps its own time, and gives `None` if it is of no interest.
    pub fn object(
        &self,
        kind: &Kind,
        json: &[u8],
        verb: Verb,
        origin: Origin,
        time: Time,
    ) -> Result<Option<Observation>, String> {
        if json.len() > self.limits.record_bytes {
            return Err(format!("an object of more than the limit of {} bytes", self.limits.record_bytes));
        }
        let mut index = Index::new(self.kernel);
        let document = Document::new(json.trim_ascii(), &mut index);
        let root = document.root(0);
        if root.is_deeper_than(self.limits.nesting) {
            return Err(format!("an object nested deeper than the limit of {}", self.limits.nesting));
        }
        let observation = if kind.is("", "Event") || kind.is("events.k8s.io", "Event") {
            // An Event that expires says nothing new.
            let event = event::read(root, &self.owners).filter(|_| verb != Verb::Remove);
            Ok(event.map(|(event, own)| Observation::new(own.unwrap_or(time), What::Event(Box::new(event)))))
        } else {
            let reading = Reading { listed: origin == Origin::List, partial: false };
            let read = Object::new(root).read(kind.clone(), &self.owners, reading);
            read.ok_or("an object without a name").map(|(object, body)| {
                let mut change = Change { object, verb, origin, body: Some(body), write: None };
                snapshot::keep_past(&mut change, time);
                Some(Observation::new(time, What::Change(Box::new(change))))
            })
        };
        if root.take_broken() || !root.is_object() {
            return Err("JSON that is broken or cut off".into());
        }
        Ok(observation?)
    }
}
