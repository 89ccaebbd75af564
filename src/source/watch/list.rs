//! Lists a kind in pages, and keeps only observations.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    api::{Api, Endpoint, escape},
    failure::Failure,
};
use crate::{
    decode::Decoder,
    model::{Change, Id, Kind, ObjectRef, Observation, Origin, Sym, Time, Verb, What},
};

const PAGE_SIZE: usize = 500;

/// The little that is read here of an object or a list.
#[derive(Default, Deserialize)]
pub struct Header {
    #[serde(default)]
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    namespace: Sym,
    name: Sym,
    pub uid: Option<Id>,
    pub resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Page<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// One consistent list.
pub struct Pages<'a> {
    api: &'a Api,
    decoder: &'a Decoder,
    kind: &'a Kind,
    path: String,
    /// The token for the next page: empty at first, `None` at the end.
    next: Option<String>,
    /// Where a watch takes over.
    pub version: String,
}

impl<'a> Pages<'a> {
    pub fn new(api: &'a Api, decoder: &'a Decoder, endpoint: &'a Endpoint, namespace: Option<&str>) -> Self {
        let path = format!("{}?limit={PAGE_SIZE}{}", endpoint.collection(namespace), endpoint.selector());
        Self { api, decoder, kind: &endpoint.kind, path, next: Some(String::new()), version: String::new() }
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Observation>>, Failure> {
        let body = match self.next.take().as_deref() {
            None => return Ok(None),
            Some("") => self.api.get(&self.path).await?,
            Some(token) => self.api.get(&format!("{}&continue={}", self.path, escape(token))).await?,
        };
        let (decoder, kind) = (self.decoder.clone(), self.kind.clone());
        let decode = move || -> Result<_, Failure> {
            let Page { metadata, items } = serde_json::from_slice(&body)?;
            let see = |item: &RawValue| observe(&decoder, &kind, item.get().as_bytes(), Verb::Update, Origin::List);
            Ok((metadata, items.into_iter().flatten().filter_map(see).collect()))
        };
        let decoded = tokio::task::spawn_blocking(decode).await.map_err(|error| Failure::Other(error.to_string()))?;
        let (metadata, mut observations): (_, Vec<_>) = decoded?;
        self.api.skew.redate(&mut observations, Time::wall());
        self.version = metadata.resource_version;
        self.next = Some(metadata.r#continue).filter(|token| !token.is_empty());
        Ok(Some(observations))
    }
}

/// Decodes an object. One that cannot be decoded is still reported, without a body, or it would count as deleted.
pub fn observe(decoder: &Decoder, kind: &Kind, json: &[u8], verb: Verb, origin: Origin) -> Option<Observation> {
    let now = Time::wall();
    decoder.object(kind, json, verb.clone(), origin.clone(), now).unwrap_or_else(|problem| {
        let Metadata { namespace, name, uid, .. } = serde_json::from_slice::<Header>(json).ok()?.metadata;
        tracing::warn!(kind = kind.qualified(), %namespace, %name, "cannot read an object: {problem}");
        let change = Change {
            object: ObjectRef { kind: kind.clone(), namespace, name, uid },
            verb,
            origin,
            body: None,
            write: None,
        };
        (*kind != super::kinds::events()).then(|| Observation::new(now, What::Change(Box::new(change))))
    })
}
