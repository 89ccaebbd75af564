//! Whether a Workload's requests fit into some free quota.

use super::{charge, pods_charged};
use crate::model::{Amount, PodSet, Sym};

/// Whether every PodSet finds a flavor for each of its resources in `free`, which is in the queue's order.
pub fn fits(pod_sets: &[PodSet], free: &[Amount]) -> bool {
    let mut free: Vec<Amount> = free.to_vec();
    pod_sets.iter().all(|pod_set| {
        let mut request = charge([pod_set]);
        if free.iter().any(|quota| quota.resource == "pods") && request.iter().all(|amount| amount.resource != "pods") {
            request.push(Amount { resource: "pods".into(), value: pods_charged(pod_set).into(), ..Amount::default() });
        }
        // The resources of one resource group must come from one flavor.
        while let Some(first) = request.first() {
            let serves = |flavor: &Sym| {
                let mut offered = free.iter().filter(|quota| quota.flavor == *flavor);
                offered.all(|quota| {
                    request.iter().all(|want| want.resource != quota.resource || want.value <= quota.value)
                })
            };
            let offers = free.iter().filter(|quota| quota.resource == first.resource);
            let Some(flavor) = offers.map(|quota| &quota.flavor).find(|flavor| serves(flavor)).cloned() else {
                return false;
            };
            for quota in free.iter_mut().filter(|quota| quota.flavor == flavor) {
                if let Some(index) = request.iter().position(|want| want.resource == quota.resource) {
                    quota.value -= request.remove(index).value;
                }
            }
        }
        true
    })
}
