//! Compares the API server's clock, which dates the objects, with our own, which dates what the watch sees.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use chrono::{DateTime, Utc};
use http::{HeaderMap, header::DATE};

use crate::model::{Observation, Time, What};

const TOLERANCE: Duration = Duration::from_secs(60);

/// Several API servers may answer in turn, so one right answer does not end the doubt.
const MEMORY: Duration = Duration::from_secs(300);

/// The server's lead in microseconds when it was last wrong, and our own time then.
#[derive(Clone, Default)]
pub struct Skew(Arc<Mutex<Option<(i64, Time)>>>);

impl Skew {
    /// Takes the headers of an answer to a request that was sent at `asked`.
    pub(super) fn note(&self, headers: &HeaderMap, asked: Time, now: Time) {
        let date = headers.get(DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        let Some(date) = date.map(|date| Time::from(DateTime::<Utc>::from(date))) else { return };
        if date.since(now) > TOLERANCE || asked.since(date) > TOLERANCE {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some((date.micros() - now.micros(), now));
        }
    }

    pub fn lead(&self, now: Time) -> Option<i64> {
        let noted = *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        noted.filter(|(_, at)| now.since(*at) <= MEMORY).map(|(lead, _)| lead)
    }

    /// A listed object's state has lasted since the latest time that it names. A clock that is behind makes that too long.
    pub(super) fn redate(&self, listed: &mut [Observation], now: Time) {
        let Some(lag) = self.lead(now).and_then(|lead| u64::try_from(-lead).ok()) else { return };
        for observation in listed {
            if let What::Change(change) = &mut observation.what
                && let Some(meta) = change.body.as_mut().and_then(|body| body.meta.as_mut())
            {
                meta.last_named = meta.last_named.map(|named| named + Duration::from_micros(lag));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Body, Change, Meta};

    #[test]
    fn a_server_that_is_behind_is_named_for_a_while_and_its_objects_are_not_taken_for_old() {
        let (skew, theirs): (_, Time) = (Skew::default(), "2026-01-31T08:00:00Z".parse().unwrap());
        let headers = HeaderMap::from_iter([(DATE, "Sat, 31 Jan 2026 08:00:00 GMT".parse().unwrap())]);
        let ours = theirs + Duration::from_secs(300);
        skew.note(&headers, theirs, ours);
        assert_eq!(skew.lead(ours), None, "the answer was merely slow");
        skew.note(&headers, ours, ours);
        assert_eq!((skew.lead(ours), skew.lead(ours + 2 * MEMORY)), (Some(-300_000_000), None));

        let naming = |time| {
            let body = Body { meta: Some(Meta { last_named: Some(time), ..Meta::default() }), ..Body::default() };
            [Observation::new(ours, What::Change(Box::new(Change { body: Some(body), ..Change::default() })))]
        };
        let mut listed = naming(theirs);
        skew.redate(&mut listed, ours);
        assert_eq!(listed, naming(ours));
    }
}
