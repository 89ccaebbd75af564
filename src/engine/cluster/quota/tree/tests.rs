use std::collections::BTreeMap;

use fastrand::Rng;
use proptest::prelude::*;

use super::{Freed, Node, Tree, Use};
use crate::{
    engine::{tests::seeded, undo::Tables},
    model::{Amount, FlavorQuota, ResourceGroup, Sym},
};

fn gpus(value: i64) -> Amount {
    Amount { flavor: "a".into(), resource: "gpu".into(), value }
}

fn quota(nominal: i64, borrowing_limit: Option<i64>, lending_limit: Option<i64>) -> Vec<ResourceGroup> {
    let quota = FlavorQuota { flavor: "a".into(), resource: "gpu".into(), nominal, borrowing_limit, lending_limit };
    vec![ResourceGroup { quotas: vec![quota] }]
}

fn queue(name: &str) -> Node {
    Node::Queue(name.into())
}

fn cohort(name: &str) -> Node {
    Node::Cohort(name.into())
}

fn room(tree: &Tree, node: &Node) -> (i128, i128) {
    let path = tree.path(node);
    (path.available(&gpus(0), Use::Held, &Freed::default()), path.maximum(&gpus(0)))
}

#[test]
fn limits_bound_what_is_lent_and_borrowed() {
    let mut tree = Tree::default();
    tree.define(&queue("lender"), Some((&"all".into(), &quota(8, None, Some(3)))));
    tree.define(&queue("borrower"), Some((&"all".into(), &quota(2, Some(6), None))));
    assert_eq!((room(&tree, &queue("lender")), room(&tree, &queue("borrower"))), ((10, 10), (5, 5)));

    tree.define(&cohort("all"), Some((&"".into(), &quota(10, None, None))));
    tree.set_use(&"lender".into(), &[gpus(6)], &[]);
    tree.set_use(&"borrower".into(), &[gpus(3)], &[]);
    assert_eq!((room(&tree, &queue("lender")), room(&tree, &queue("borrower"))), ((11, 20), (5, 8)));
    // The borrower is held back by its own limit, so nothing that the lender frees would help it.
    assert_eq!(tree.path(&queue("borrower")).sources(&gpus(0)).to_vec(), [&queue("borrower")]);
    // Five of the lender's six are of those that it keeps.
    let freed = tree.path(&queue("lender")).freeing(&[gpus(6)], Use::Held);
    assert_eq!(freed.falls(), [(&queue("lender"), gpus(6)), (&cohort("all"), gpus(1))]);
}

#[test]
fn a_cycle_is_named_and_mended_by_one_edit() {
    let mut tree = Tree::default();
    tree.define(&queue("q"), Some((&"a".into(), &quota(1, None, None))));
    for (name, parent) in [("a", "b"), ("b", "c"), ("c", "a")] {
        tree.define(&cohort(name), Some((&parent.into(), &quota(2, None, None))));
    }
    assert!(tree.path(&queue("q")).meets_cycle());
    assert_eq!(tree.cycle(&cohort("a")), ["a", "b", "c"]);
    tree.define(&cohort("c"), Some((&"".into(), &quota(2, None, None))));
    assert_eq!((tree.path(&queue("q")).meets_cycle(), room(&tree, &queue("q"))), (false, (7, 7)));
}

#[test]
fn unlimited_quotas_add_up_without_overflow() {
    let mut tree = Tree::default();
    for name in ["a", "b"] {
        tree.define(&queue(name), Some((&"all".into(), &quota(i64::MAX, Some(i64::MAX), None))));
    }
    assert_eq!(room(&tree, &queue("a")).0, 2 * i128::from(i64::MAX));
}

/// The objects alone, from which everything is worked out afresh by the definitions.
#[derive(Clone, Default)]
struct Plain {
    specs: BTreeMap<Node, (Sym, Vec<ResourceGroup>)>,
    held: BTreeMap<Node, i64>,
}

impl Plain {
    fn parent(&self, node: &Node) -> Option<Node> {
        self.specs.get(node)?.0.non_empty().map(Node::Cohort)
    }

    fn quota(&self, node: &Node) -> FlavorQuota {
        self.specs.get(node).and_then(|(_, groups)| groups.first()?.quotas.first()).cloned().unwrap_or_default()
    }

    fn meets_cycle(&self, node: &Node) -> bool {
        std::iter::successors(Some(node.clone()), |node| self.parent(node)).nth(20).is_some()
    }

    fn children<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Node> {
        self.specs.keys().filter(move |child| self.parent(child).as_ref() == Some(node))
    }

    fn total(&self, node: &Node) -> i64 {
        self.quota(node).nominal + self.children(node).map(|child| self.total(child) - self.kept(child)).sum::<i64>()
    }

    fn kept(&self, node: &Node) -> i64 {
        self.quota(node).lending_limit.map_or(0, |limit| (self.total(node) - limit).max(0))
    }

    fn used(&self, node: &Node) -> i64 {
        let beyond = self.children(node).map(|child| (self.used(child) - self.kept(child)).max(0));
        self.held.get(node).copied().unwrap_or(0) + beyond.sum::<i64>()
    }

    fn available(&self, node: &Node) -> i64 {
        let (total, kept, used) = (self.total(node), self.kept(node), self.used(node));
        let Some(parent) = self.parent(node) else { return total - used };
        let limit = self.quota(node).borrowing_limit.map(|limit| limit + total - kept - (used - kept).max(0));
        (kept - used).max(0) + self.available(&parent).min(limit.unwrap_or(i64::MAX))
    }

    fn change(&mut self, tree: &mut Tree, rng: &mut Rng) {
        let name = rng.choice(NAMES).unwrap();
        if rng.bool() {
            let held = rng.i64(0..9);
            self.held.insert(queue(name), held);
            return tree.set_use(&name.into(), &[gpus(held)], &[gpus(held + rng.i64(0..3))]);
        }
        let node = if rng.bool() { queue(name) } else { cohort(name) };
        let mut limit = || rng.bool().then(|| rng.i64(0..6));
        let (borrowing, lending) = (limit(), limit());
        let groups = if rng.u8(..5) == 0 { vec![] } else { quota(rng.i64(0..9), borrowing, lending) };
        let parent = Sym::from(if rng.u8(..3) == 0 { "" } else { rng.choice(NAMES).unwrap() });
        if rng.u8(..6) == 0 {
            self.specs.remove(&node);
            tree.define(&node, None);
        } else {
            tree.define(&node, Some((&parent, &groups)));
            self.specs.insert(node, (parent, groups));
        }
    }

    fn check(&self, tree: &Tree) {
        let idle = Self { held: BTreeMap::new(), ..self.clone() };
        for node in NAMES.into_iter().flat_map(|name| [queue(name), cohort(name)]) {
            assert_eq!(tree.path(&node).meets_cycle(), self.meets_cycle(&node), "{node:?}");
            if self.meets_cycle(&node) {
                continue;
            }
            let expected = (self.available(&node).max(0).into(), idle.available(&node).into());
            assert_eq!(room(tree, &node), expected, "{node:?}");
            for (other, held) in self.held.iter().filter(|(other, held)| **held > 0 && !self.meets_cycle(other)) {
                let mut after = self.clone();
                after.held.insert(other.clone(), 0);
                let (path, freed) = (tree.path(&node), tree.path(other).freeing(&[gpus(*held)], Use::Held));
                assert_eq!(path.available(&gpus(0), Use::Held, &freed), i128::from(after.available(&node).max(0)));
                let reaches = freed.falls().iter().any(|(at, _)| path.sources(&gpus(0)).contains(at));
                assert_eq!(reaches, after.available(&node) > self.available(&node), "{other:?} to {node:?}");
            }
        }
    }
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn the_incremental_tree_equals_one_computed_afresh(seed: u64) {
        let (mut rng, mut tree, mut plain) = (Rng::with_seed(seed), Tree::default(), Plain::default());
        for step in 1..40 {
            tree.each_table(&mut |mut table| table.journaled().begin(step));
            if rng.u8(..5) == 0 {
                plain.clone().change(&mut tree, &mut rng);
                tree.each_table(&mut |mut table| table.journaled().roll_back(step));
            } else {
                plain.change(&mut tree, &mut rng);
            }
            plain.check(&tree);
        }
        for name in NAMES {
            tree.set_use(&name.into(), &[], &[]);
            [queue(name), cohort(name)].iter().for_each(|node| tree.define(node, None));
        }
        prop_assert!(tree.branches.is_empty() && tree.children.iter().next().is_none());
    }
}
