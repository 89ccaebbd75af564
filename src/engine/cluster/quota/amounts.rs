//! Arithmetic on amounts of quota, by flavor and resource.

use smallvec::SmallVec;

use crate::model::{Amount, PodSet, Quantities};

/// Sorted by flavor and resource, and free of zeros.
pub type Amounts = SmallVec<[Amount; 4]>;

/// Adds `amounts` to `sum`, `times` times. Negative times subtract.
pub fn add(sum: &mut Amounts, amounts: &[Amount], times: i64) {
    for amount in amounts {
        let value = amount.value.wrapping_mul(times);
        match sum.iter().position(|have| have.resource == amount.resource && have.flavor == amount.flavor) {
            Some(index) => sum[index].value = sum[index].value.wrapping_add(value),
            None => {
                let index =
                    sum.partition_point(|have| (&have.flavor, &have.resource) < (&amount.flavor, &amount.resource));
                sum.insert(index, Amount { value, ..amount.clone() });
            }
        }
    }
    sum.retain(|amount| amount.value != 0);
}

/// How much `amounts` has of the flavor and resource of `of`.
pub fn value_of(amounts: &[Amount], of: &Amount) -> i64 {
    amounts.iter().find(|have| have.resource == of.resource && have.flavor == of.flavor).map_or(0, |have| have.value)
}

/// Whether `a` has more than `b` of anything.
pub fn exceeds(a: &[Amount], b: &[Amount]) -> bool {
    a.iter().any(|amount| amount.value > value_of(b, amount))
}

/// What `a` has more than `b`.
pub fn excess(a: &[Amount], b: &[Amount]) -> Amounts {
    let more =
        a.iter().map(|amount| Amount { value: amount.value.saturating_sub(value_of(b, amount)), ..amount.clone() });
    more.filter(|amount| amount.value > 0).collect()
}

/// The amount in cores, bytes or devices.
pub fn base_units(amount: &Amount) -> f64 {
    in_base_units(&amount.resource, amount.value.into())
}

pub fn in_base_units(resource: &str, value: i128) -> f64 {
    value as f64 / if resource == "cpu" { 1000.0 } else { 1.0 }
}

/// The sums by resource, in base units.
pub fn quantities<'a>(amounts: impl IntoIterator<Item = &'a Amount>) -> Quantities {
    let mut sums = Quantities::new();
    for amount in amounts {
        *sums.entry(amount.resource.clone()).or_default() += base_units(amount);
    }
    sums
}

/// The pods that a PodSet's quota is for now.
pub fn pods_charged(pod_set: &PodSet) -> u32 {
    pod_set.assigned.unwrap_or(pod_set.count).min(pod_set.count.saturating_sub(pod_set.reclaimable))
}

/// Adds the share of `pods` of a PodSet's pods to `sum`. As in Kueue, it is divided per pod before it is multiplied.
pub fn add_share(sum: &mut Amounts, pod_set: &PodSet, pods: u32) {
    let all = pod_set.assigned.unwrap_or(pod_set.count);
    if pods >= all {
        return add(sum, &pod_set.amounts, 1);
    }
    let one_pod = |amount: &Amount| Amount { value: amount.value / i64::from(all), ..amount.clone() };
    add(sum, &pod_set.amounts.iter().map(one_pod).collect::<Amounts>(), pods.into());
}

/// What the PodSets hold, or ask for.
pub fn charge<'a>(pod_sets: impl IntoIterator<Item = &'a PodSet>) -> Amounts {
    let mut sum = Amounts::new();
    pod_sets.into_iter().for_each(|pod_set| add_share(&mut sum, pod_set, pods_charged(pod_set)));
    sum
}
