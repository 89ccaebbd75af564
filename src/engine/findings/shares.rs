//! An owner's timed finding is made of its jobs' shares. It fires with the first, and resolves with the last.

use super::{Findings, JobShare};
use crate::{
    engine::{
        cluster::{JobId, quota::add},
        rules::{Context, Draft},
    },
    model::{FindingKind, Outcome},
};

impl Findings {
    /// Adds a job to its owner's finding.
    pub(super) fn join(&mut self, cx: Context<'_>, job: JobId, share: JobShare, draft: Draft) -> JobShare {
        let (since, outage) = (draft.since, self.outage_explaining(draft.kind, draft.cause, draft.since));
        let (id, mut record) = self.fire(cx, draft, 1);
        record.charge_outage();
        if record.kind == FindingKind::QuotaLeak {
            self.leaks.insert((share.queue.clone(), job));
            self.unweighed.push(id);
        }
        record.replace_share(cx.cluster, None, Some(&share), since);
        add(&mut record.held, &share.held, 1);
        // An outage explains a finding only if it explains every share in it.
        record.explained_by = outage.filter(|_| record.shares == 0 || record.explained_by.is_some());
        if let Some(outage) = outage {
            record.during.replace(outage).into_iter().for_each(|earlier| self.by_outage.remove(&(earlier, id)));
            self.by_outage.insert((outage, id));
        }
        record.shares += 1;
        record.confirmed_shares += u32::from(share.confirmed);
        record.confirmed = record.confirmed_shares > 0;
        self.store(cx, id, record);
        JobShare { finding: id, ..share }
    }

    /// Brings a job's share up to date.
    pub(super) fn update_share(
        &mut self,
        cx: Context<'_>,
        job: JobId,
        old: &JobShare,
        new: JobShare,
        draft: Draft,
    ) -> JobShare {
        let new = JobShare { finding: old.finding, ..new };
        let Some(mut record) = self.records.get(&old.finding).cloned() else { return new };
        if *old != new {
            record.replace_share(cx.cluster, Some(old), Some(&new), draft.since);
            if record.kind == FindingKind::QuotaLeak && old.held != new.held {
                self.resized.push(new.queue.clone());
            }
            add(&mut record.held, &old.held, -1);
            add(&mut record.held, &new.held, 1);
            record.confirmed_shares =
                (record.confirmed_shares + u32::from(new.confirmed)).saturating_sub(old.confirmed.into());
            record.confirmed = record.confirmed_shares > 0;
        }
        if old.cause != new.cause {
            self.take_in(&mut record, draft);
        } else if record.shares == 1 && record.cause == draft.cause {
            (record.subject, record.detail) = (draft.subject, draft.detail);
        }
        if record.kind == FindingKind::QuotaLeak && old.queue != new.queue {
            self.leaks.remove(&(old.queue.clone(), job));
            self.leaks.insert((new.queue.clone(), job));
        }
        self.store(cx, old.finding, record);
        new
    }

    /// Takes a job out of its owner's finding.
    pub(super) fn leave(&mut self, cx: Context<'_>, job: JobId, share: &JobShare, outcome: Outcome) {
        let Some(mut record) = self.records.get(&share.finding).cloned() else { return };
        if record.kind == FindingKind::QuotaLeak {
            self.leaks.remove(&(share.queue.clone(), job));
        }
        record.replace_share(cx.cluster, Some(share), None, cx.cluster.now());
        record.shares = record.shares.saturating_sub(1);
        record.confirmed_shares = record.confirmed_shares.saturating_sub(share.confirmed.into());
        record.add_evidence(self.history_of(job).filter(|evidence| evidence.time > record.fired).cloned().collect());
        if record.shares > 0 {
            add(&mut record.held, &share.held, -1);
            record.confirmed = record.confirmed_shares > 0;
        } else {
            // A finding that rested on unseen time to its end may never have been true.
            let is_unfounded = !record.witnessed && matches!(outcome, Outcome::Recovered | Outcome::Removed);
            record.resolved = Some((cx.cluster.now(), if is_unfounded { Outcome::Retracted } else { outcome }));
        }
        self.store(cx, share.finding, record);
    }
}
