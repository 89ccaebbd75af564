//! How a cluster comes to this analyzer and leaves it, when several analyzers share a Kafka topic.

use super::{
    Intake,
    appender::Parcel,
    intake::{Packed, Stopped},
    writer::Writer,
};
use crate::{
    model::{Sym, Time},
    store::LogEntry,
};

pub struct Handover<'a>(pub(super) &'a Intake);

impl Handover<'_> {
    /// Until `caught_up`, the cluster's clock does not coast and its alerts are held back. A restored cluster that has
    /// a position under `kafka/` starts so.
    pub fn catching_up(&self, cluster: &Sym) {
        self.0.tell(cluster, Writer::begin_handover);
    }

    /// Once all that was submitted is applied, announces what still fires, and resolves what was announced and no
    /// longer fires. Findings that resolved after `resolved_after` are resolved at the receivers even if this process
    /// never announced them, since another analyzer may have.
    pub fn caught_up(&self, cluster: &Sym, resolved_after: Option<Time>) {
        if let Some(known) = self.0.daemon.clusters.get(cluster) {
            self.0.daemon.sources.expect(cluster.clone(), self.0.source);
            known.tell(move |writer| writer.announce(resolved_after));
        }
    }

    /// Forgets the cluster's state and positions, and stops alerting for it without sending resolutions.
    pub async fn release(&self, cluster: &Sym) -> Result<(), Stopped> {
        let Some(known) = self.0.daemon.clusters.get(cluster) else { return Ok(()) };
        known.ask(Writer::retire).await.map_err(|_| Stopped)?;
        let parcel = Parcel::new(self.0.source, LogEntry::Release(cluster.clone()), self.0.daemon.store.is_durable());
        self.0.insist(Packed { parcel, sizes: vec![] }).await
    }
}
