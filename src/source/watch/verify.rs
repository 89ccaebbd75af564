//! Reads the objects behind a leak before it fires, in case the record that ended it was lost.

use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::sync::{mpsc, watch};

use super::{
    api::{Api, Endpoint, escape},
    discovery::Discovery,
    failure::Failure,
    feed::signal,
    follow::Shared,
    list::{Header, observe},
};
use crate::{
    decode::Decoder,
    engine::ReadRequest,
    model::{Change, ObjectRef, Observation, Origin, Role, Verb, What},
};

const READS_AT_ONCE: usize = 8;

#[derive(Deserialize)]
struct Status {
    details: Details,
}

#[derive(Deserialize)]
struct Details {
    name: String,
}

pub async fn answer(mut requests: mpsc::Receiver<ReadRequest>, api: watch::Receiver<Api>, shared: &Shared) {
    let mut batch = vec![];
    while requests.recv_many(&mut batch, 256).await > 0 {
        let (api, batch) = (api.borrow().clone(), std::mem::take(&mut batch));
        // The engine repeats a request that gets no answer.
        let Ok(mut discovery) = Discovery::start(&api).await else { continue };
        for request in batch {
            match read_all(&api, &mut discovery, &shared.decoder, request).await {
                Ok(observations) => shared.feed.send(observations).await,
                Err(failure) => tracing::warn!("cannot read the objects of a suspected leak: {failure}"),
            }
        }
    }
}

async fn read_all(
    api: &Api,
    discovery: &mut Discovery<'_>,
    decoder: &Decoder,
    request: ReadRequest,
) -> Result<Vec<Observation>, Failure> {
    let mut reads = vec![];
    for object in request.objects.into_iter().filter(|object| !object.name.is_empty()) {
        let endpoint = discovery.find(&object.kind).await?;
        reads.push(async move {
            let outcome = match endpoint {
                Some(endpoint) => read(api, decoder, &endpoint, &object).await,
                None => Err(Failure::NOT_FOUND),
            };
            match outcome {
                // A kind that cannot be read is a blind spot already, and must not hold back the alert for good.
                Err(Failure::FORBIDDEN | Failure::NOT_FOUND) if object.kind.role() != Role::Workload => Ok(vec![]),
                outcome => outcome,
            }
        });
    }
    let (mut outcomes, mut observations) = (stream::iter(reads).buffered(READS_AT_ONCE), vec![]);
    while let Some(outcome) = outcomes.next().await {
        observations.extend(outcome?);
    }
    observations.push(signal(What::Verified { token: request.token }));
    Ok(observations)
}

async fn read(
    api: &Api,
    decoder: &Decoder,
    endpoint: &Endpoint,
    object: &ObjectRef,
) -> Result<Vec<Observation>, Failure> {
    let gone = Change { object: object.clone(), verb: Verb::Remove, origin: Origin::List, body: None, write: None };
    let gone = signal(What::Change(Box::new(gone)));
    let path = format!("{}/{}", endpoint.collection(Some(&object.namespace)), escape(&object.name));
    match api.fetch(&path).await? {
        (200, json) => {
            let uid = serde_json::from_slice::<Header>(&json)?.metadata.uid;
            let replaced = object.uid.is_some() && object.uid != uid;
            let found = observe(decoder, &object.kind, &json, Verb::Update, Origin::List);
            Ok(replaced.then_some(gone).into_iter().chain(found).collect())
        }
        // A 404 that names no object comes from a proxy, or from a server that does not serve the kind yet.
        (404, json)
            if serde_json::from_slice::<Status>(&json).is_ok_and(|status| object.name == *status.details.name) =>
        {
            Ok(vec![gone])
        }
        (code, _) => Err(Failure::Status(code)),
    }
}
