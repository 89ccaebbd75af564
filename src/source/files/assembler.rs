//! Puts decoded chunks back together into files: numbers their lines, dates their snapshots and words their warnings.

use std::{collections::BTreeMap, io, mem};

use anyhow::bail;

use super::{Input, chunks::Chunk};
use crate::{
    decode::{Decoded, FilePart, Group, Snapshot},
    model::{Observation, SnapshotSummary, Sym, Time, What},
};

const PROBLEMS_PER_FILE: usize = 5;

/// What reading all the files came to.
#[derive(Debug, Default)]
pub struct Summary {
    pub records: u64,
    pub unreadable: u64,
    /// Lines of other logs, in envelopes that carry those too.
    pub foreign: u64,
    pub snapshots: Vec<SnapshotSummary>,
    pub warnings: Vec<String>,
    /// Files that could not be opened.
    pub errors: Vec<String>,
    /// For each file that held no record, what it looked like.
    empty: Vec<String>,
}

impl Summary {
    /// Fails if there was nothing to analyze, and says what there was instead.
    pub fn require_records(&self) -> anyhow::Result<()> {
        if self.records + self.foreign > 0 || !self.snapshots.is_empty() {
            return Ok(());
        }
        let found: Vec<_> = self.errors.iter().chain(&self.empty).take(PROBLEMS_PER_FILE).map(String::as_str).collect();
        bail!("no audit record, Event or Kubernetes object in the input: {}", found.join("; "))
    }
}

#[derive(Default)]
struct Current {
    lines: u64,
    records: u64,
    unreadable: u64,
    foreign: u64,
    problems: Vec<String>,
    snapshot: Snapshot,
    looks_like: Option<&'static str>,
    /// The log store that marked the file's answer as partial.
    partial_from: Option<&'static str>,
    /// The time of each cluster's latest record.
    latest: BTreeMap<Option<Sym>, Time>,
}

pub struct Assembler<'a> {
    inputs: &'a [Input],
    at: Option<Time>,
    file: Current,
    /// How many files have ended.
    ended: usize,
    /// Files in folders that held no record.
    passed_over: u64,
    pub summary: Summary,
}

impl<'a> Assembler<'a> {
    pub fn new(inputs: &'a [Input], at: Option<Time>) -> Self {
        Self { inputs, at, file: Current::default(), ended: 0, passed_over: 0, summary: Summary::default() }
    }

    /// Whether the chunk's file has ended already, at an error.
    pub fn is_past(&self, chunk: &Chunk) -> bool {
        chunk.input < self.ended
    }

    /// Takes the chunks in order. A file's last batch has its snapshot's observations too.
    pub fn add(&mut self, chunk: Chunk, part: FilePart) -> Decoded {
        let (file, input) = (&mut self.file, &self.inputs[chunk.input]);
        let mut batch = part.batch;
        batch.problems.iter_mut().for_each(|problem| problem.line += file.lines);
        let room = PROBLEMS_PER_FILE - file.problems.len();
        file.problems.extend(batch.problems.iter().take(room).map(ToString::to_string));
        file.lines += part.lines;
        file.records += batch.records();
        file.unreadable += batch.unreadable();
        file.foreign += part.foreign;
        file.snapshot.extend(part.snapshot);
        file.looks_like = file.looks_like.or(chunk.looks_like);
        file.partial_from = file.partial_from.or(batch.partial_from);
        for (cluster, time) in chunk.latest {
            file.latest.entry(cluster).and_modify(|latest| *latest = time.max(*latest)).or_insert(time);
        }
        if let Some(end) = chunk.end {
            self.ended = chunk.input + 1;
            self.end_file(input, end, &mut batch);
        }
        batch
    }

    fn end_file(&mut self, input: &Input, end: io::Result<()>, batch: &mut Decoded) {
        let (mut file, summary) = (mem::take(&mut self.file), &mut self.summary);
        let Some(looks_like) = file.looks_like else {
            return summary.errors.extend(end.err().map(|error| format!("{input}: {}", describe(&error))));
        };
        if let Some(store) = file.partial_from {
            summary.warnings.push(format!(
                "{input}: {store} marks this answer as partial, so records are missing; query shorter periods"
            ));
            // The answer does not say which records it lacks, so the gap covers all of its time.
            batch.groups.extend(mem::take(&mut file.latest).into_iter().map(|(cluster, time)| Group {
                cluster,
                observations: vec![Observation::new(time, What::Gap)],
                ..Group::default()
            }));
        }
        if file.records + file.foreign == 0 && file.snapshot.is_empty() {
            let why = end.err().map(|error| describe(&error)).or(file.problems.into_iter().next());
            let note =
                format!("{input} looks like {looks_like}{}", why.map(|why| format!(" ({why})")).unwrap_or_default());
            if input.named {
                summary.warnings.push(format!("no record in one file: {note}"));
                summary.unreadable += file.unreadable;
            } else {
                self.passed_over += 1;
            }
            return summary.empty.push(note);
        }
        summary.records += file.records;
        summary.unreadable += file.unreadable;
        summary.foreign += file.foreign;
        summary.warnings.extend(file.problems.iter().map(|problem| format!("{input}: {problem}; skipped")));
        if file.unreadable > file.problems.len() as u64 {
            summary.warnings.push(format!("{input}: {} unreadable records in all", file.unreadable));
        }
        if let Err(error) = end {
            file.snapshot.damaged = true;
            summary.warnings.push(format!(
                "{input}: {} after line {}; what came before is used",
                describe(&error),
                file.lines
            ));
        }
        if !file.snapshot.is_empty() {
            self.end_snapshot(input, file.snapshot, batch);
        }
    }

    fn end_snapshot(&mut self, input: &Input, snapshot: Snapshot, batch: &mut Decoded) {
        let times = [(snapshot.recorded_time(), "recorded"), (self.at, "--at"), (input.modified, "modification time")];
        let (time, from) =
            times.into_iter().find_map(|(time, from)| Some((time?, from))).unwrap_or((input.opened, "now"));
        self.summary.snapshots.push(SnapshotSummary {
            path: input.path.display().to_string(),
            time,
            time_from: from.into(),
        });
        if snapshot.damaged {
            let warning = format!("{input}: the snapshot is incomplete, so nothing is concluded from what it lacks");
            self.summary.warnings.push(warning);
        }
        batch.groups.push(Group { observations: snapshot.into_observations(time), ..Group::default() });
    }

    pub fn finish(mut self) -> Summary {
        if self.passed_over > 0 {
            let warning = format!("passed over {} file(s) in the folders that hold no record", self.passed_over);
            self.summary.warnings.push(warning);
        }
        self.summary
    }
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "the compressed data is cut off".into(),
        _ => error.to_string(),
    }
}
