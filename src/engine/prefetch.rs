//! Asks the CPU for observations before they are applied. Sorting has held them for long enough to leave its cache.

#![allow(unsafe_code, reason = "a prefetch reads nothing")]

use crate::model::{Detail, Keyed, What};

const CACHE_LINE: usize = 64;

/// Goes one pointer deeper into an observation each time, as its turn comes nearer.
#[inline]
pub fn upcoming(entries: &[Keyed]) {
    let what = |n: usize| entries.get(n).map(|(_, observation)| &observation.what);
    let change = |n: usize| if let Some(What::Change(change)) = what(n) { Some(&**change) } else { None };
    let detail = |n: usize| change(n).and_then(|change| change.body.as_ref()).map(|body| &body.detail);
    match what(3) {
        Some(What::Change(change)) => fetch(&**change),
        Some(What::Event(event)) => fetch(&**event),
        _ => {}
    }
    if let Some(change) = change(1) {
        fetch_line(change.object.name.as_ptr());
        fetch_line(change.object.namespace.as_ptr());
    }
    match detail(1) {
        Some(Detail::Workload(body)) => fetch(&**body),
        Some(Detail::ClusterQueue(body)) => fetch(&**body),
        _ => {}
    }
    match detail(0) {
        Some(Detail::Workload(body)) => fetch_line(body.pod_sets.as_ptr().cast()),
        Some(Detail::ClusterQueue(body)) => fetch_line(body.nominal.as_ptr().cast()),
        _ => {}
    }
}

#[inline(always)]
fn fetch<T>(value: &T) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..=size_of::<T>().div_ceil(CACHE_LINE)).for_each(|line| fetch_line(start.wrapping_add(line * CACHE_LINE)));
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn fetch_line(place: *const u8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has the instruction, and it cannot fault whatever the address.
    unsafe { _mm_prefetch(place.cast(), _MM_HINT_T0) }
}

#[cfg(not(target_arch = "x86_64"))]
fn fetch_line(_: *const u8) {}
