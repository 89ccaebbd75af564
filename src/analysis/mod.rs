//! The pipeline behind the commands that read: files in, a report out.
//!
//! One cluster's log in time order goes to the engine while it is still being read. Anything else is sorted first;
//! if that turns out to be needed part of the way through, the files are read again.

mod questions;
mod reorderer;
mod sorter;

use std::{cell::RefCell, mem, ops::ControlFlow, path::PathBuf, sync::Arc};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use reorderer::Reorderer;
use sorter::Sorter;

use crate::{
    config::Config,
    decode::{Decoder, Limits},
    engine::{self, Engine, Timelines},
    model::*,
    query::{
        top::Ranking,
        usage::{UsageQuery, UsageTotals},
    },
    source::files::{self, Input, Run, Spent, Summary},
};

/// How far out of order, in observations, a log may be and still be read only once.
const MOST_DISORDER: usize = 8192;

/// How many observations are sorted in memory, which takes about 100 MiB.
const SORT_BUDGET: usize = 200_000;

/// How many observations an engine is given at a time.
const BATCH: usize = 1024;

/// Less input than this is read before anyone would look for a progress bar.
const LONG_INPUT: u64 = 32 << 20;

#[derive(Debug, Default)]
pub struct Request {
    pub paths: Vec<PathBuf>,
    /// What a live cluster listed.
    pub live: Vec<Observation>,
    /// The name of the input's cluster. If envelopes name several, it is the name for the rest.
    pub cluster: Option<Sym>,
    /// When the clock ends, and the time of snapshots that record none.
    pub at: Option<Time>,
    /// What comes after this time is left out. Unlike `at`, it does not move the clock past the input's end.
    pub until: Option<Time>,
    pub timelines: Timelines,
    /// Only the timeline records of objects and owners with this name are kept.
    pub only_records_naming: Option<Sym>,
    /// What to count for [`Analysis::top`] and [`Analysis::usage`].
    pub top: Option<Filter>,
    pub usage: Option<UsageQuery>,
}

/// What is added up while the input is read.
#[derive(Default)]
struct Tallies {
    top: Option<Ranking>,
    usage: Option<UsageTotals>,
}

impl Tallies {
    fn new(request: &Request, config: &Config) -> Self {
        let usage = request.usage.clone().map(|query| UsageTotals::new(query, config.usage.clone()));
        Self { top: request.top.clone().map(Ranking::new), usage }
    }
}

#[derive(Default)]
pub struct Analysis {
    pub report: Report,
    /// By cluster.
    pub records: Vec<(Sym, Vec<TimelineRecord>)>,
    pub waste: Vec<WasteRow>,
    /// A file could not be opened. That has been printed, and the others were used.
    pub incomplete: bool,
    engines: Vec<(Sym, Engine)>,
    tallies: Tallies,
}

/// Analyzes the input. Progress and warnings go to standard error.
pub fn run(mut request: Request, config: &Config) -> anyhow::Result<Analysis> {
    config.warnings.iter().for_each(|warning| anstream::eprintln!("warning: {warning}"));
    let live = mem::take(&mut request.live);
    let inputs = files::expand(&request.paths)?;
    let size: Option<u64> = inputs.iter().map(|input| input.size).sum();
    let pipeline = Pipeline {
        decoder: Decoder::new(config.owner_table(), Limits::default()),
        settings: Arc::new(config.settings()),
        progress: progress_bar(size),
        tallies: Tallies::new(&request, config).into(),
        inputs,
        request,
    };
    let is_live = !live.is_empty();
    let streamed = (size.is_some() && !is_live).then(|| pipeline.stream()).flatten();
    let (clusters, mut summary) = match streamed {
        Some(streamed) => streamed,
        None => {
            pipeline.tallies.replace(Tallies::new(&pipeline.request, config));
            pipeline.sort(live)?
        }
    };
    pipeline.progress.finish_and_clear();
    if !is_live {
        summary.require_records()?;
    }

    let after_end: u64 = clusters.iter().map(|cluster| cluster.after_end).sum();
    if after_end > 0 && pipeline.request.until.is_none() {
        summary.warnings.push(format!("left out {after_end} change(s) and Event(s) from after --at"));
    }
    if summary.records == 0 && summary.foreign > 0 {
        summary.warnings.push(format!("none of the {} log line(s) in the input is an audit record", summary.foreign));
    }
    summary.warnings.iter().for_each(|warning| anstream::eprintln!("warning: {warning}"));
    summary.errors.iter().for_each(|error| anstream::eprintln!("error: {error}"));

    let mut analysis = Analysis { incomplete: !summary.errors.is_empty(), ..Analysis::default() };
    clusters.into_iter().for_each(|cluster| cluster.finish(&mut analysis));
    analysis.tallies = pipeline.tallies.take();
    let input = &mut analysis.report.input;
    input.records += summary.records;
    input.unreadable += summary.unreadable;
    input.snapshots = summary.snapshots;
    analysis.report.sort();
    Ok(analysis)
}

/// It draws only on a terminal.
fn progress_bar(size: Option<u64>) -> ProgressBar {
    let (bar, template) = match size {
        Some(..LONG_INPUT) => return ProgressBar::hidden(),
        Some(size) => (ProgressBar::new(size), "reading {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "reading {spinner} {bytes}"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("a valid template"))
        .with_finish(ProgressFinish::AndClear)
}

struct Pipeline {
    request: Request,
    inputs: Vec<Input>,
    decoder: Decoder,
    settings: Arc<engine::Settings>,
    progress: ProgressBar,
    tallies: RefCell<Tallies>,
}

impl Pipeline {
    fn read<B>(&self, each: impl FnMut(Run) -> ControlFlow<B, Spent>) -> ControlFlow<B, Summary> {
        self.progress.reset();
        files::read(&self.inputs, &self.decoder, self.request.at, &self.progress, each)
    }

    fn cluster(&self, name: Option<&Sym>) -> Cluster<'_> {
        let name = name.cloned().unwrap_or_else(|| "default".into());
        let (timelines, deeds) = (self.request.timelines.clone(), self.request.top.is_some());
        let options = engine::Options {
            sorted: true,
            timelines,
            deeds,
            usage: self.request.usage.is_some(),
            ..Default::default()
        };
        let engine = Engine::new(name.clone(), self.settings.clone(), options);
        Cluster { name, engine, pipeline: self, due: vec![], records: vec![], after_end: 0, is_cut_short: false }
    }

    /// The one cluster of an input whose envelopes name no other than `named`.
    fn only_cluster(&self, named: Option<&Sym>) -> Cluster<'_> {
        self.cluster(self.request.cluster.as_ref().or(named))
    }

    /// Feeds the engine while reading. Gives up at a second cluster, or at an observation that is too far out of order.
    fn stream(&self) -> Option<(Vec<Cluster<'_>>, Summary)> {
        let (mut reorderer, mut first) = (Reorderer::new(MOST_DISORDER), None);
        let summary = self.read(|run| {
            let (name, cluster) =
                first.get_or_insert_with(|| (run.cluster.clone(), self.only_cluster(run.cluster.as_ref())));
            match reorderer.push(run.observations) {
                Ok(due) if run.cluster.is_none() || run.cluster == *name => {
                    let mut spent = Spent::new();
                    cluster.extend(due, |batch| spent.push(batch));
                    ControlFlow::Continue(spent)
                }
                _ => ControlFlow::Break(()),
            }
        });
        let summary = summary.continue_value()?;
        let mut cluster = first.map_or_else(|| self.only_cluster(None), |(_, cluster)| cluster);
        cluster.extend(reorderer.finish(), drop);
        Some((vec![cluster], summary))
    }

    fn sort(&self, live: Vec<Observation>) -> anyhow::Result<(Vec<Cluster<'_>>, Summary)> {
        let no_room = || format!("cannot sort in {}; set TMPDIR to a folder with room", std::env::temp_dir().display());
        let (mut sorter, mut names) = (Sorter::new(SORT_BUDGET), vec![]);
        let mut push = |name: Option<Sym>, observations: Vec<Keyed>| {
            let n = names.iter().position(|known| *known == name).unwrap_or(names.len());
            if n == names.len() && !observations.is_empty() {
                names.push(name);
            }
            observations.into_iter().try_for_each(|observation| sorter.push((n as u32, observation)))
        };
        push(None, live.into_iter().map(Observation::keyed).collect()).with_context(no_room)?;
        let read = self.read(|run| match push(run.cluster, run.observations) {
            Ok(()) => ControlFlow::Continue(Spent::new()),
            Err(error) => ControlFlow::Break(error),
        });
        let summary = match read {
            ControlFlow::Continue(summary) => summary,
            ControlFlow::Break(error) => return Err(error).with_context(no_room),
        };

        // A snapshot names no cluster, and belongs to the export beside it.
        let named: Vec<_> = names.iter().flatten().collect();
        let mut clusters = vec![];
        let places: Vec<_> = if named.len() <= 1 {
            clusters.push(self.only_cluster(named.first().copied()));
            vec![0; names.len()]
        } else {
            let place = |name: &Option<Sym>| {
                let cluster = self.cluster(name.as_ref().or(self.request.cluster.as_ref()));
                clusters.iter().position(|known: &Cluster| known.name == cluster.name).unwrap_or_else(|| {
                    clusters.push(cluster);
                    clusters.len() - 1
                })
            };
            names.iter().map(place).collect()
        };
        sorter
            .drain(|(n, observation)| clusters[places[n as usize]].extend([observation], drop))
            .with_context(no_room)?;
        Ok((clusters, summary))
    }
}

/// An engine that is fed in order.
struct Cluster<'a> {
    name: Sym,
    engine: Engine,
    pipeline: &'a Pipeline,
    due: Vec<Keyed>,
    records: Vec<TimelineRecord>,
    /// How many observations that matter came after the end.
    after_end: u64,
    is_cut_short: bool,
}

impl Cluster<'_> {
    fn end(&self) -> Option<Time> {
        self.pipeline.request.at.into_iter().chain(self.pipeline.request.until).min()
    }

    fn take_output(&mut self) {
        let name = self.pipeline.request.only_records_naming.as_ref();
        let is_kept =
            |record: &TimelineRecord| name.is_none_or(|name| [&record.owner.name, &record.entry.name].contains(&name));
        self.records.extend(self.engine.poll_timeline().into_iter().filter(is_kept));
        let (deeds, increments) = (self.engine.poll_deeds(), self.engine.poll_usage());
        let Tallies { top, usage } = &mut *self.pipeline.tallies.borrow_mut();
        if let Some(ranking) = top {
            deeds.into_iter().for_each(|deed| ranking.add(&self.name, deed));
        }
        if let Some(account) = usage {
            increments.iter().for_each(|increment| account.add(&self.name, increment));
        }
    }

    /// `discard` gets each batch that the engine has applied.
    fn extend(&mut self, observations: impl IntoIterator<Item = Keyed>, mut discard: impl FnMut(Vec<Keyed>)) {
        let end = self.end();
        for (key, observation) in observations {
            if end.is_some_and(|end| key.time > end) {
                self.is_cut_short = true;
                self.after_end += u64::from(observation.matters());
                continue;
            }
            self.due.push((key, observation));
            if self.due.len() == BATCH {
                discard(self.engine.handle_sorted(mem::replace(&mut self.due, Vec::with_capacity(BATCH))));
                self.take_output();
            }
        }
    }

    fn finish(mut self, analysis: &mut Analysis) {
        self.engine.handle_sorted(mem::take(&mut self.due));
        self.engine.finish(self.end().filter(|_| self.is_cut_short || self.pipeline.request.at.is_some()));
        self.take_output();
        analysis.report.merge(self.engine.report());
        analysis.waste.extend(self.engine.waste());
        analysis.records.push((self.name.clone(), self.records));
        analysis.engines.push((self.name, self.engine));
    }
}
