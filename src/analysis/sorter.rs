//! Sorts any number of observations in bounded memory, by spilling sorted runs to temporary files.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, Write},
};

use crate::model::{Keyed, SortKey};

/// The number of an observation's cluster, and the observation.
pub type Item = (u32, Keyed);

pub struct Sorter {
    /// How many observations may be in memory.
    budget: usize,
    items: Vec<Item>,
    runs: Vec<Run>,
}

enum Run {
    Memory(std::vec::IntoIter<Item>),
    /// With the number of items left.
    Disk(BufReader<File>, usize),
}

impl Sorter {
    pub fn new(budget: usize) -> Self {
        Self { budget, items: vec![], runs: vec![] }
    }

    pub fn push(&mut self, item: Item) -> io::Result<()> {
        self.items.push(item);
        if self.items.len() >= self.budget { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        self.items.sort_by_cached_key(|(_, (key, _))| *key);
        // The file has no name, so it goes with the process.
        let (mut file, mut bytes, count) = (BufWriter::new(tempfile::tempfile()?), vec![], self.items.len());
        for item in self.items.drain(..) {
            bytes.clear();
            bytes = postcard::to_extend(&item, bytes).map_err(io::Error::other)?;
            file.write_all(&(bytes.len() as u64).to_le_bytes())?;
            file.write_all(&bytes)?;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        self.runs.push(Run::Disk(BufReader::with_capacity(64 << 10, file), count));
        Ok(())
    }

    /// Gives all items in `sort_key` order; equal ones in the order in which they came.
    pub fn drain(mut self, mut each: impl FnMut(Item)) -> io::Result<()> {
        self.items.sort_by_cached_key(|(_, (key, _))| *key);
        self.runs.push(Run::Memory(self.items.into_iter()));
        let mut bytes = vec![];
        let mut heads = self.runs.iter_mut().map(|run| run.next(&mut bytes)).collect::<io::Result<Vec<_>>>()?;
        let entry = |n: usize, head: &Option<Item>| head.as_ref().map(|(_, (key, _))| Reverse((*key, n)));
        let mut order: BinaryHeap<Reverse<(SortKey, usize)>> =
            heads.iter().enumerate().filter_map(|(n, head)| entry(n, head)).collect();
        while let Some(Reverse((_, n))) = order.pop() {
            let item = std::mem::replace(&mut heads[n], self.runs[n].next(&mut bytes)?);
            order.extend(entry(n, &heads[n]));
            item.into_iter().for_each(&mut each);
        }
        Ok(())
    }
}

impl Run {
    fn next(&mut self, bytes: &mut Vec<u8>) -> io::Result<Option<Item>> {
        match self {
            Self::Memory(items) => Ok(items.next()),
            Self::Disk(_, 0) => Ok(None),
            Self::Disk(file, left) => {
                *left -= 1;
                let mut length = [0; 8];
                file.read_exact(&mut length)?;
                bytes.resize(u64::from_le_bytes(length) as usize, 0);
                file.read_exact(bytes)?;
                postcard::from_bytes(bytes).map(Some).map_err(io::Error::other)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{decode::Decoder, model::Observation};

    #[test]
    fn spilling_changes_nothing() {
        let log = include_bytes!("../../fixtures/recordings/kueue-0.14-race/audit.jsonl.zst");
        let observations = Decoder::default().body(log).unwrap().groups.remove(0).observations;
        let mut items: Vec<Item> = (0..3).cycle().zip(observations.into_iter().map(Observation::keyed)).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut items);

        let (mut sorter, mut sorted) = (Sorter::new(50), vec![]);
        items.iter().for_each(|item| sorter.push(item.clone()).unwrap());
        assert!(sorter.runs.len() > 2);
        sorter.drain(|item| sorted.push(item)).unwrap();
        items.sort_by_key(|(_, (key, _))| *key);
        assert_eq!(sorted, items);
    }
}
