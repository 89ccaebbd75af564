//! Decodes files on all cores, and hands the results to the calling thread in the files' order.
//!
//! The caller's thread is one of the decoders whenever it has nothing to take. So there are no more threads than
//! cores, and none sleeps and is woken for each chunk.

use std::{
    mem,
    ops::ControlFlow,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    thread,
};

use indicatif::ProgressBar;

use super::{Input, Summary, assembler::Assembler, chunks::Chunk, schedule::Schedule};
use crate::{
    decode::{Decoded, Decoder, FilePart},
    model::{Keyed, Observation, Sym, Time},
};

/// One engine cannot keep more decoders busy.
const MOST_THREADS: usize = 8;

/// One cluster's observations from one part of a file, in order. It is never empty.
pub struct Run {
    /// The name that an envelope gave.
    pub cluster: Option<Sym>,
    pub observations: Vec<Keyed>,
}

/// Observations that the caller is done with. The next thread to decode frees them, since the caller's is the busiest.
pub type Spent = Vec<Vec<Keyed>>;

fn take_runs(batch: &mut Decoded) -> impl Iterator<Item = Run> {
    batch.groups.iter_mut().filter(|group| !group.observations.is_empty()).map(|group| {
        let mut observations: Vec<_> = mem::take(&mut group.observations).into_iter().map(Observation::keyed).collect();
        observations.sort_by_key(|(key, _)| *key);
        Run { cluster: group.cluster.clone(), observations }
    })
}

/// Gives the runs until `each` breaks. `at` dates snapshots.
pub fn read<B>(
    inputs: &[Input],
    decoder: &Decoder,
    at: Option<Time>,
    progress: &ProgressBar,
    mut each: impl FnMut(Run) -> ControlFlow<B, Spent>,
) -> ControlFlow<B, Summary> {
    let schedule = Mutex::new(Schedule::new(inputs, progress));
    let shared = Shared { schedule, changed: Condvar::new(), decoder, spent: Mutex::default() };
    thread::scope(|scope| {
        for _ in 1..thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS) {
            scope.spawn(|| Worker::new(&shared).work_until(|_| None::<()>));
        }
        let (mut worker, mut assembler) = (Worker::new(&shared), Assembler::new(inputs, at));
        while let Some((chunk, (part, runs))) = worker.work_until(Schedule::take_next) {
            if !assembler.is_past(&chunk) {
                let mut snapshot = assembler.add(chunk, part);
                for run in runs.into_iter().chain(take_runs(&mut snapshot)) {
                    let spent = each(run)?;
                    shared.spent().extend(spent);
                }
            }
        }
        ControlFlow::Continue(assembler.finish())
    })
}

type Work<'a> = Schedule<'a, (FilePart, Vec<Run>)>;

struct Shared<'a> {
    schedule: Mutex<Work<'a>>,
    changed: Condvar,
    decoder: &'a Decoder,
    spent: Mutex<Spent>,
}

impl<'a> Shared<'a> {
    fn lock(&self) -> MutexGuard<'_, Work<'a>> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn spent(&self) -> MutexGuard<'_, Spent> {
        self.spent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut Work<'a>)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }
}

/// One thread's part. When one ends, be it by a break or a panic, the others end too.
struct Worker<'s, 'a> {
    shared: &'s Shared<'a>,
    text: Vec<u8>,
}

impl<'s, 'a> Worker<'s, 'a> {
    fn new(shared: &'s Shared<'a>) -> Self {
        Self { shared, text: vec![] }
    }

    /// Decodes chunks until `take` gives something, or all is over.
    fn work_until<T>(&mut self, take: impl Fn(&mut Work<'a>) -> Option<T>) -> Option<T> {
        let mut schedule = self.shared.lock();
        while !schedule.is_over() {
            if let Some(taken) = take(&mut schedule) {
                drop(schedule);
                self.shared.changed.notify_all();
                return Some(taken);
            }
            let Some(mut file) = schedule.borrow_file() else {
                schedule = self.shared.changed.wait(schedule).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(schedule);
            let chunk = file.read(&mut self.text);
            self.shared.change(|schedule| schedule.return_file(file));
            self.decode(chunk);
            schedule = self.shared.lock();
        }
        None
    }

    fn decode(&mut self, mut chunk: Chunk) {
        let spent = mem::take(&mut *self.shared.spent());
        drop(spent);
        let mut part = chunk.decode(self.shared.decoder, &mut self.text);
        let runs: Vec<_> = take_runs(&mut part.batch).collect();
        let observations = runs.iter().map(|run| run.observations.len()).sum::<usize>() + part.snapshot.len();
        self.shared.change(|schedule| schedule.hold(chunk, (part, runs), observations));
    }
}

impl Drop for Worker<'_, '_> {
    fn drop(&mut self) {
        self.shared.change(Schedule::stop);
    }
}
