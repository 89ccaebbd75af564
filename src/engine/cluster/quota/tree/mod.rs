//! The tree of Cohorts and ClusterQueues, and Kueue's arithmetic on it.
//!
//! Each node has an account for each flavor and resource. A change is passed up from parent to parent, and a question
//! is answered from the root down, so both cost as much as the tree is deep, however wide it is.

use smallvec::SmallVec;

use crate::{
    engine::undo::{Set, Table, tables},
    model::{self, Amount, ResourceGroup, Sym},
    stored::choice,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Node {
    Queue(Sym),
    Cohort(Sym),
}

choice!(Node as QuotaNodeForm { "queue" Queue(name: Sym), "cohort" Cohort(name: Sym) });

/// The least node, as an index needs it.
impl Default for Node {
    fn default() -> Self {
        Self::Queue(Sym::default())
    }
}

/// The two measures of what is in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// What the ledger says.
    Held,
    /// That, and whatever else Kueue may still count: what was just released, and the rest of its own totals.
    Claimed,
}

/// The sums are wide enough to be exact, even of quotas that stand for "unlimited".
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sums {
    total: i128,
    /// By [`Use`].
    used: [i128; 2],
}

impl Sums {
    fn plus(self, other: Self, times: i128) -> Self {
        let used = [0, 1].map(|measure| self.used[measure] + times * other.used[measure]);
        Self { total: self.total + times * other.total, used }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Balance {
    pub flavor: Sym,
    pub resource: Sym,
    /// `None` if the node's own spec does not have this flavor and resource.
    pub nominal: Option<i64>,
    borrowing_limit: Option<i64>,
    lending_limit: Option<i64>,
    sums: Sums,
}

impl Balance {
    /// Its nominal quota, plus what its children lend.
    pub fn total(&self) -> i128 {
        self.sums.total
    }

    pub fn used(&self, measure: Use) -> i128 {
        self.sums.used[measure as usize]
    }

    fn kept(&self) -> i128 {
        self.lending_limit.map_or(0, |limit| (self.total() - i128::from(limit)).max(0))
    }

    /// What its parent counts of it.
    fn passed_up(&self) -> Sums {
        let kept = self.kept();
        Sums { total: self.total() - kept, used: self.sums.used.map(|used| (used - kept).max(0)) }
    }

    /// The most that its borrowing limit lets it take from its parent, while it uses this much.
    fn ceiling(&self, used: i128) -> i128 {
        let kept = self.kept();
        self.borrowing_limit.map_or(i128::MAX, |limit| i128::from(limit) + self.total() - kept - (used - kept).max(0))
    }

    /// What is available to it, given what is available to its parent. It is negative if quota was lowered.
    fn available(&self, used: i128, above: Option<i128>) -> i128 {
        above.map_or(self.total() - used, |above| (self.kept() - used).max(0) + above.min(self.ceiling(used)))
    }

    fn set_quota(&mut self, quota: Option<&model::FlavorQuota>) {
        self.sums.total -= i128::from(self.nominal.unwrap_or(0));
        self.nominal = quota.map(|quota| quota.nominal.max(0));
        self.sums.total += i128::from(self.nominal.unwrap_or(0));
        self.borrowing_limit = quota.and_then(|quota| Some(quota.borrowing_limit?.max(0)));
        self.lending_limit = quota.and_then(|quota| Some(quota.lending_limit?.max(0)));
    }

    fn is_void(&self) -> bool {
        self.nominal.is_none() && self.sums == Sums::default()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Branch {
    pub node: Node,
    /// The Cohort that its spec names. Empty if there is none.
    pub parent: Sym,
    /// It is its own ancestor. Each Cohort of a cycle is cut off from its parent, and so stands as a root.
    pub in_cycle: bool,
    /// It has an object. A Cohort exists without one as soon as something names it.
    is_defined: bool,
    /// Sorted by flavor and resource.
    pub accounts: Vec<Balance>,
}

impl Branch {
    fn find(&self, flavor: &Sym, resource: &Sym) -> Result<usize, usize> {
        self.accounts.binary_search_by(|account| (&account.flavor, &account.resource).cmp(&(flavor, resource)))
    }

    fn account(&self, of: &Amount) -> Option<&Balance> {
        self.find(&of.flavor, &of.resource).ok().map(|index| &self.accounts[index])
    }

    /// Edits an account, and gives the change in what it passes up.
    fn edit(&mut self, flavor: &Sym, resource: &Sym, edit: impl FnOnce(&mut Balance)) -> Sums {
        let index = self.find(flavor, resource).unwrap_or_else(|index| {
            let account = Balance { flavor: flavor.clone(), resource: resource.clone(), ..Balance::default() };
            self.accounts.insert(index, account);
            index
        });
        let account = &mut self.accounts[index];
        let before = account.passed_up();
        edit(account);
        let change = account.passed_up().plus(before, -1);
        if account.is_void() {
            self.accounts.remove(index);
        }
        change
    }

    fn above(&self) -> Option<Node> {
        self.parent.non_empty().filter(|_| !self.in_cycle).map(Node::Cohort)
    }
}

#[derive(Default)]
pub struct Tree {
    branches: Table<Node, Branch>,
    /// The nodes that name each Cohort as their parent.
    children: Set<(Sym, Node)>,
}

tables!(Tree { derived { branches, children } });

impl Tree {
    pub fn path(&self, node: &Node) -> Path<'_> {
        Path(std::iter::successors(self.branches.get(node), |branch| self.branches.get(&branch.above()?)).collect())
    }

    pub fn root(&self, node: &Node) -> Node {
        self.path(node).0.last().map_or(node, |root| &root.node).clone()
    }

    /// The node and all below it.
    pub fn subtree(&self, node: &Node) -> Vec<Node> {
        let (mut nodes, mut next) = (vec![node.clone()], 0);
        while let Some(node) = nodes.get(next).cloned() {
            if let Node::Cohort(name) = node {
                let is_attached = |child: &&Node| matches!(child, Node::Queue(_)) || !self.is_in_cycle(child);
                nodes.extend(self.children.under(&name).filter(is_attached).cloned());
            }
            next += 1;
        }
        nodes
    }

    /// The Cohorts come in no particular order.
    pub fn cohorts(&self) -> impl Iterator<Item = (&Sym, &Branch)> {
        self.branches.iter().filter_map(|(node, branch)| match node {
            Node::Cohort(name) => Some((name, branch)),
            Node::Queue(_) => None,
        })
    }

    /// The Cohorts of the cycle that this one is in, from parent to parent. It is empty if there is none.
    pub fn cycle(&self, node: &Node) -> Vec<Sym> {
        let parent = |branch: &&Branch| self.branches.get(&Node::Cohort(branch.parent.clone()));
        let first = self.branches.get(node).filter(|branch| branch.in_cycle);
        let members = std::iter::successors(first, |branch| parent(branch).filter(|next| next.node != *node));
        let mut names: Vec<_> = members.map(|branch| branch.parent.clone()).collect();
        names.rotate_right(usize::from(first.is_some()));
        names
    }

    /// Sets a node's parent and quotas, or notes that its object is gone.
    pub(super) fn define(&mut self, node: &Node, spec: Option<(&Sym, &[ResourceGroup])>) {
        let cycle = self.cycle(node);
        self.pass_all_up(node, -1);
        let branch = self.branch(node);
        let (parent, groups) = spec.map(|(parent, groups)| (parent.clone(), groups)).unwrap_or_default();
        let old_parent = std::mem::take(&mut branch.parent);
        (branch.in_cycle, branch.is_defined) = (false, spec.is_some());
        branch.accounts.iter_mut().for_each(|account| account.set_quota(None));
        branch.accounts.retain(|account| !account.is_void());
        for quota in groups.iter().flat_map(|group| &group.quotas) {
            branch.edit(&quota.flavor, &quota.resource, |account| account.set_quota(Some(quota)));
        }
        self.children.remove(&(old_parent.clone(), node.clone()));
        // The node is a root now, so the rest of its cycle hangs below it.
        for member in cycle.into_iter().skip(1).map(Node::Cohort) {
            self.branch(&member).in_cycle = false;
            self.pass_all_up(&member, 1);
        }
        if !parent.is_empty() {
            self.attach(node, parent);
        }
        self.prune(node);
        self.prune(&Node::Cohort(old_parent));
    }

    /// Sets what a ClusterQueue uses, by both measures.
    pub(super) fn set_use(&mut self, queue: &Sym, held: &[Amount], claimed: &[Amount]) {
        let node = Node::Queue(queue.clone());
        let old = self.branches.get(&node).into_iter().flat_map(|branch| &branch.accounts);
        let mut changes: SmallVec<[(Sym, Sym, Sums); 8]> = SmallVec::new();
        let mut add = |flavor: &Sym, resource: &Sym, used: [i128; 2]| {
            let change = Sums { total: 0, used };
            match changes.iter_mut().find(|(f, r, _)| r == resource && f == flavor) {
                Some((.., sum)) => *sum = sum.plus(change, 1),
                None => changes.push((flavor.clone(), resource.clone(), change)),
            }
        };
        for account in old.filter(|account| account.sums.used != [0, 0]) {
            add(&account.flavor, &account.resource, account.sums.used.map(|used| -used));
        }
        held.iter().for_each(|amount| add(&amount.flavor, &amount.resource, [amount.value.into(), 0]));
        claimed.iter().for_each(|amount| add(&amount.flavor, &amount.resource, [0, amount.value.into()]));
        for (flavor, resource, change) in changes {
            self.pass_up(Some(node.clone()), &flavor, &resource, change);
        }
        self.prune(&node);
    }

    fn is_in_cycle(&self, node: &Node) -> bool {
        self.branches.get(node).is_some_and(|branch| branch.in_cycle)
    }

    fn branch(&mut self, node: &Node) -> &mut Branch {
        let branch = self.branches.entry(node);
        if branch.node != *node {
            branch.node = node.clone();
        }
        branch
    }

    /// Hangs a root below a Cohort, unless that closes a cycle.
    fn attach(&mut self, node: &Node, parent: Sym) {
        let above = Node::Cohort(parent.clone());
        self.branch(&above);
        let ancestors: Vec<_> = self.path(&above).0.iter().map(|branch| branch.node.clone()).collect();
        if ancestors.last() == Some(node) {
            for member in &ancestors {
                self.pass_all_up(member, -1);
                self.branch(member).in_cycle = true;
            }
        }
        self.children.insert((parent.clone(), node.clone()));
        self.branch(node).parent = parent;
        self.pass_all_up(node, 1);
    }

    /// Adds all that a node passes up to its ancestors' accounts, or takes it away.
    fn pass_all_up(&mut self, node: &Node, sign: i128) {
        let Some(branch) = self.branches.get(node).cloned() else { return };
        for account in &branch.accounts {
            let change = Sums::default().plus(account.passed_up(), sign);
            self.pass_up(branch.above(), &account.flavor, &account.resource, change);
        }
    }

    fn pass_up(&mut self, mut next: Option<Node>, flavor: &Sym, resource: &Sym, mut change: Sums) {
        while let Some(node) = next.filter(|_| change != Sums::default()) {
            let branch = self.branch(&node);
            change = branch.edit(flavor, resource, |account| account.sums = account.sums.plus(change, 1));
            next = branch.above();
        }
    }

    fn prune(&mut self, node: &Node) {
        let has_children = || matches!(node, Node::Cohort(name) if self.children.under(name).next().is_some());
        let is_bare = |branch: &Branch| !branch.is_defined && branch.accounts.is_empty();
        if self.branches.get(node).is_some_and(is_bare) && !has_children() {
            self.branches.remove(node);
        }
    }
}

/// Quota that is supposed to be released. It is empty by default.
#[derive(Default)]
pub struct Freed<'a>(Vec<(&'a Node, Amount)>);

impl<'a> Freed<'a> {
    /// Each node whose use would fall, and by how much.
    pub fn falls(&self) -> &[(&'a Node, Amount)] {
        &self.0
    }

    /// The falls that make a difference to a path of the same tree.
    pub fn along(&self, path: &Path<'a>) -> impl Iterator<Item = &(&'a Node, Amount)> {
        self.0.iter().filter(|(node, _)| path.0.iter().any(|branch| std::ptr::eq(&branch.node, *node)))
    }

    fn at(&self, node: &Node, of: &Amount) -> i128 {
        let is_it =
            |(at, fall): &&(&Node, Amount)| fall.resource == of.resource && fall.flavor == of.flavor && *at == node;
        self.0.iter().find(is_it).map_or(0, |(_, fall)| fall.value.into())
    }
}

impl<'a> FromIterator<(&'a Node, Amount)> for Freed<'a> {
    fn from_iter<I: IntoIterator<Item = (&'a Node, Amount)>>(falls: I) -> Self {
        Self(falls.into_iter().collect())
    }
}

/// A node and its ancestors. Of the amounts that its methods take as `of`, only the flavor and the resource matter.
pub struct Path<'a>(SmallVec<[&'a Branch; 4]>);

impl<'a> Path<'a> {
    pub fn nodes(self) -> impl Iterator<Item = &'a Node> {
        self.0.into_iter().map(|branch| &branch.node)
    }

    /// The node's own accounts.
    pub fn accounts(&self) -> &'a [Balance] {
        self.0.first().map_or(&[], |branch| &branch.accounts)
    }

    /// Whether it leads into a cycle. Kueue then admits nothing to the node.
    pub fn meets_cycle(&self) -> bool {
        self.0.last().is_some_and(|root| root.in_cycle)
    }

    fn fold(&self, of: &Amount, mut step: impl FnMut(&'a Node, &Balance, Option<i128>) -> i128) -> i128 {
        let none = Balance::default();
        let down = self.0.iter().rev();
        down.fold(None, |above, &branch| Some(step(&branch.node, branch.account(of).unwrap_or(&none), above)))
            .unwrap_or(0)
    }

    /// What the node could take now, if `freed` were released. It is never below zero.
    pub fn available(&self, of: &Amount, measure: Use, freed: &Freed<'_>) -> i128 {
        self.fold(of, |node, account, above| account.available(account.used(measure) - freed.at(node, of), above))
            .max(0)
    }

    /// What would be available with nothing running.
    pub fn maximum(&self, of: &Amount) -> i128 {
        self.fold(of, |_, account, above| account.available(0, above))
    }

    /// The nodes at which less use would make more available to this one. A borrowing limit that binds ends them.
    pub fn sources(&self, of: &Amount) -> SmallVec<[&'a Node; 4]> {
        let mut sources = SmallVec::new();
        self.fold(of, |node, account, above| {
            let used = account.used(Use::Held);
            if above.is_some_and(|above| account.ceiling(used) <= above) {
                sources.clear();
            }
            sources.push(node);
            account.available(used, above)
        });
        sources
    }

    /// What it would change if the node released these amounts. What it keeps for itself goes no further.
    pub fn freeing(&self, amounts: &[Amount], measure: Use) -> Freed<'a> {
        let mut falls = vec![];
        for amount in amounts {
            let mut value = amount.value;
            for &branch in &self.0 {
                let Some(account) = branch.account(amount).filter(|_| value > 0) else { break };
                falls.push((&branch.node, Amount { value, ..amount.clone() }));
                value = account.passed_up().used[measure as usize].min(value.into()) as i64;
            }
        }
        Freed(falls)
    }
}

#[cfg(test)]
mod tests;
