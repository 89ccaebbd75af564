//! Lists and snapshots. What a complete list does not have is gone.

use std::{sync::Arc, time::Duration};

use crate::{
    engine::{
        node::{Is, Node},
        sight::Sight,
        state::{State, Timer},
    },
    model::{Kind, Sym},
};

/// A list that has not ended by now never will.
const LIST_LIMIT: Duration = Duration::from_secs(15 * 60);

impl State {
    pub fn begin_listing(&mut self, kind: &Kind) {
        let sight = self.sights.entry(&kind.key());
        sight.kind = kind.clone();
        if sight.listing.replace(self.now).is_none() {
            self.pulse.get_mut().listings += 1;
        }
        self.set_timer(self.now + LIST_LIMIT, Timer::Listing(kind.key()));
    }

    pub fn listed(&mut self, kind: &Kind, namespaces: Option<&[Sym]>, watched: bool) {
        let sight = self.sights.entry(&kind.key());
        sight.kind = kind.clone();
        sight.unswept = Some(sight.listing.unwrap_or(self.now));
        sight.listed = Some(self.now);
        sight.namespaces = namespaces.map(|names| Arc::new(names.iter().cloned().collect()));
        (sight.watched, sight.lapsed) = (watched, None);
        self.end_listing(kind.key());
    }

    pub fn lapsed(&mut self, kind: &Kind, why: &Sym) {
        let sight = self.sights.entry(&kind.key());
        sight.kind = kind.clone();
        sight.lapsed = Some(why.clone());
        if sight.listing.is_some() {
            self.end_listing(kind.key());
        }
    }

    pub fn abandon_listing(&mut self, kind: u64) {
        let overdue = |sight: &&Sight| sight.listing.is_some_and(|began| began + LIST_LIMIT <= self.now);
        if let Some(kind) = self.sights.get(&kind).filter(overdue).map(|sight| sight.kind.clone()) {
            self.lapsed(&kind, &"its list never ended".into());
        }
    }

    /// After the last list of a round, ends the objects that were missing and judges everything.
    fn end_listing(&mut self, kind: u64) {
        if self.sights.entry(&kind).listing.take().is_some() {
            self.pulse.get_mut().listings -= 1;
        }
        if self.pulse.listings > 0 {
            return;
        }
        let missing = |node: &Node| {
            let sight = self.sights.get(&node.kind.key());
            let unseen =
                |sight: &Sight| sight.unswept.is_some_and(|began| node.seen < began) && sight.lists(&node.namespace);
            !node.gone() && !node.is.contains(Is::IMAGINED) && sight.is_some_and(unseen)
        };
        let mut gone: Vec<_> = self.nodes.iter().filter(|(_, node)| missing(node)).map(|(id, _)| *id).collect();
        gone.sort_unstable();
        gone.into_iter().for_each(|id| self.infer_gone(id));
        self.sweep_queues();
        for kind in
            self.sights.iter().filter(|(_, sight)| sight.unswept.is_some()).map(|(kind, _)| *kind).collect::<Vec<_>>()
        {
            self.sights.entry(&kind).unswept = None;
        }
        self.touch_all();
    }
}
