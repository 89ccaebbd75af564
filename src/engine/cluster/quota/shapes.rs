//! Lets Workloads of the same shape share one copy of their PodSets.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
};

use crate::model::PodSet;

pub struct Shapes(Vec<Arc<[PodSet]>>);

impl Default for Shapes {
    fn default() -> Self {
        Self(vec![Arc::default(); 1024])
    }
}

impl Shapes {
    pub fn share(&mut self, pod_sets: &[PodSet]) -> Arc<[PodSet]> {
        let mut hasher = foldhash::fast::FixedState::default().build_hasher();
        pod_sets.iter().for_each(|pod_set| (pod_set.count, &pod_set.amounts).hash(&mut hasher));
        let index = hasher.finish() as usize % self.0.len();
        if *self.0[index] != *pod_sets {
            self.0[index] = pod_sets.into();
        }
        self.0[index].clone()
    }
}
