//! What a Workload asks of a ClusterQueue's flavors, and whether that fits. The flavors are tried as Kueue tries them.

use smallvec::SmallVec;

use super::{Amounts, Quota, add, pods_charged, suitability::DatedStatement, value_of};
use crate::model::{Amount, PodSet, ResourceGroup, Sym};

/// What a PodSet without quota asks for this many of its pods. Zeros stay, since they too need a flavor.
pub(super) fn requests(pod_set: &PodSet, pods: u32) -> Amounts {
    // What Kueue states is net of reclaimable pods already. The first release did not keep who stated it.
    let is_net = pod_set.needs.as_ref().is_none_or(|needs| needs.stated);
    let all = if is_net { pods_charged(pod_set) } else { pod_set.count };
    let scaled = |amount: &Amount| {
        let value = if pods < all { amount.value / i64::from(all) * i64::from(pods) } else { amount.value };
        Amount { flavor: Sym::default(), resource: amount.resource.clone(), value }
    };
    pod_set.amounts.iter().map(scaled).collect()
}

/// What these PodSets without quota ask for.
pub fn asked_for(pod_sets: &[PodSet]) -> Amounts {
    let mut sum = Amounts::new();
    pod_sets.iter().for_each(|pod_set| add(&mut sum, &requests(pod_set, pods_charged(pod_set)), 1));
    sum
}

/// What one PodSet asks of one resource group. All of it must come from one flavor.
#[derive(Clone)]
struct Ask {
    amounts: Amounts,
    /// The flavors that it may use, in the queue's order, each with whether free quota is sure to be enough.
    flavors: SmallVec<[(Sym, bool); 2]>,
}

/// The least with which a Workload could be admitted.
#[derive(Clone, Default)]
pub struct Demand {
    asks: Vec<Ask>,
    /// The resources that no group covers.
    pub(super) uncovered: Vec<Sym>,
}

pub struct Fit {
    /// What is lacking, in each flavor that could be used. It is empty if all fits.
    pub short: Amounts,
    /// The flavors that were chosen are known to suit, and have no topology.
    pub certain: bool,
}

impl Demand {
    /// Whether some PodSet has no flavor that it may use.
    pub(super) fn lacks_flavor(&self) -> bool {
        self.asks.iter().any(|ask| ask.flavors.is_empty())
    }

    /// Each flavor and resource that it may use.
    pub fn options(&self) -> impl Iterator<Item = Amount> {
        self.asks.iter().flat_map(|ask| {
            let wanted = move || ask.amounts.iter().filter(|amount| amount.value > 0);
            ask.flavors
                .iter()
                .flat_map(move |(flavor, _)| wanted().map(|amount| Amount { flavor: flavor.clone(), ..amount.clone() }))
        })
    }

    /// Gives each PodSet in turn the first flavor that has `room` for it.
    pub fn fit(&self, room: impl Fn(&Amount) -> i128) -> Fit {
        let (mut fit, mut taken) = (Fit { short: Amounts::new(), certain: true }, Amounts::new());
        for ask in &self.asks {
            let in_flavor = |flavor: &Sym| -> Amounts {
                ask.amounts.iter().map(|amount| Amount { flavor: flavor.clone(), ..amount.clone() }).collect()
            };
            let mut lacks = Amounts::new();
            let chosen = ask.flavors.iter().find(|(flavor, _)| {
                let before = lacks.len();
                for amount in in_flavor(flavor) {
                    let lack = i128::from(amount.value) + i128::from(value_of(&taken, &amount)) - room(&amount);
                    lacks.extend((lack > 0).then(|| Amount { value: lack.try_into().unwrap_or(i64::MAX), ..amount }));
                }
                lacks.len() == before
            });
            match chosen {
                Some((_, certain)) => fit.certain &= certain,
                None => {
                    let more = super::excess(&lacks, &fit.short);
                    add(&mut fit.short, &more, 1);
                }
            }
            if let Some((flavor, _)) = chosen.or(ask.flavors.first()) {
                add(&mut taken, &in_flavor(flavor), 1);
            }
        }
        fit
    }
}

impl Quota {
    /// `allowed` limits the flavors, unless it is empty.
    pub(super) fn demand(
        &self,
        groups: &[ResourceGroup],
        pod_sets: &[PodSet],
        allowed: &[Sym],
        said: DatedStatement<'_>,
    ) -> Demand {
        let covers =
            |group: &ResourceGroup, resource: &str| group.quotas.iter().any(|quota| quota.resource == resource);
        let mut demand = Demand::default();
        for pod_set in pod_sets {
            let least = pod_set.needs.as_ref().and_then(|needs| needs.min_count);
            let pods = pods_charged(pod_set).min(least.unwrap_or(u32::MAX));
            let mut wanted = requests(pod_set, pods);
            if groups.iter().any(|group| covers(group, "pods")) {
                wanted.retain(|amount| amount.resource != "pods");
                wanted.push(Amount { resource: "pods".into(), value: pods.into(), ..Amount::default() });
            }
            for group in groups {
                let amounts: Amounts =
                    wanted.iter().filter(|amount| covers(group, &amount.resource)).cloned().collect();
                if amounts.is_empty() {
                    continue;
                }
                wanted.retain(|amount| !covers(group, &amount.resource));
                let names = group.quotas.chunk_by(|a, b| a.flavor == b.flavor).map(|quotas| &quotas[0].flavor);
                let flavors = names.filter(|name| allowed.is_empty() || allowed.contains(name)).filter_map(|name| {
                    let suits = self.suits(pod_set, name, group, said);
                    (suits != Some(false)).then(|| (name.clone(), suits.is_some() && !self.has_topology(name)))
                });
                demand.asks.push(Ask { amounts, flavors: flavors.collect() });
            }
            demand.uncovered.extend(wanted.into_iter().filter(|amount| amount.value > 0).map(|amount| amount.resource));
        }
        demand.uncovered.sort();
        demand.uncovered.dedup();
        demand
    }
}
