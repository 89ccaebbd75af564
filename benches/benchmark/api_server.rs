//! As much of an API server as `serve --watch` needs: discovery, lists in pages, single objects and watches.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use anyhow::Result;
use axum::{
    body::Body,
    extract::{Query, State},
    http::{StatusCode, Uri},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::{jobs::Resource, receiver::listen};

/// How often a watch passes on what has changed.
const WATCH_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Collection {
    /// By namespace and name.
    objects: BTreeMap<(String, String), String>,
    /// The watch's lines, each with its resource version.
    changes: Vec<(u64, String)>,
}

pub struct Store {
    resources: &'static [&'static Resource],
    /// By plural.
    collections: Mutex<HashMap<&'static str, Collection>>,
}

pub struct ApiServer {
    pub store: Arc<Store>,
    pub kubeconfig: PathBuf,
    _runtime: tokio::runtime::Runtime,
}

impl ApiServer {
    pub fn start(folder: &Path, resources: &'static [&'static Resource]) -> Result<Self> {
        let collections = resources.iter().map(|resource| (resource.plural, Collection::default())).collect();
        let store = Arc::new(Store { resources, collections: Mutex::new(collections) });
        let (runtime, url) = listen(axum::Router::new().fallback(answer).with_state(store.clone()))?;
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "bench",
            "clusters": [{"name": "bench", "cluster": {"server": url}}],
            "users": [{"name": "bench", "user": {}}],
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
        });
        let kubeconfig = folder.join("kubeconfig");
        std::fs::write(&kubeconfig, config.to_string())?;
        Ok(Self { store, kubeconfig, _runtime: runtime })
    }
}

async fn answer(State(store): State<Arc<Store>>, uri: Uri, Query(query): Query<HashMap<String, String>>) -> Response {
    let number = |name: &str| query.get(name).and_then(|text| text.parse::<u64>().ok());
    let parts: Vec<_> = uri.path().split('/').filter(|part| !part.is_empty()).collect();
    let (version, rest) = match parts.as_slice() {
        ["api", version, rest @ ..] => (version.to_string(), rest),
        ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
        _ => return store.groups().into_response(),
    };
    match *rest {
        [] => store.resources(&version).into_response(),
        [plural] if query.contains_key("watch") => {
            let life = Duration::from_secs(number("timeoutSeconds").unwrap_or(60));
            store.watch(plural.into(), number("resourceVersion").unwrap_or(0), life).into_response()
        }
        [plural] => store.page(plural, number("continue").unwrap_or(0), number("limit").unwrap_or(500)).into_response(),
        ["namespaces", namespace, plural, name] => store.object(plural, namespace, name).into_response(),
        [plural, name] => store.object(plural, "", name).into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

impl Store {
    fn collections(&self) -> MutexGuard<'_, HashMap<&'static str, Collection>> {
        self.collections.lock().expect("a handler panicked")
    }

    pub fn write(&self, resource: &Resource, key: (String, String), request: &str, version: u64, object: String) {
        let mut collections = self.collections();
        let collection = collections.entry(resource.plural).or_default();
        let change = match request {
            "create" => "ADDED",
            "delete" => "DELETED",
            _ => "MODIFIED",
        };
        collection.changes.push((version, format!("{{\"type\":\"{change}\",\"object\":{object}}}\n")));
        if request == "delete" {
            collection.objects.remove(&key);
        } else {
            collection.objects.insert(key, object);
        }
    }

    fn groups(&self) -> String {
        let groups: BTreeMap<_, _> =
            self.resources.iter().filter_map(|served| served.version.split_once('/')).collect();
        let group = |(name, version)| json!({"name": name, "versions": [{"version": version}]});
        json!({"groups": groups.into_iter().map(group).collect::<Vec<_>>()}).to_string()
    }

    fn resources(&self, version: &str) -> String {
        let describe = |resource: &&Resource| {
            let is_namespaced = !matches!(resource.kind, "ClusterQueue" | "Cohort" | "ResourceFlavor");
            json!({"name": resource.plural, "kind": resource.kind, "namespaced": is_namespaced})
        };
        let served = self.resources.iter().filter(|resource| resource.version == version);
        json!({"resources": served.map(describe).collect::<Vec<_>>()}).to_string()
    }

    /// The pages of a list agree only while no object of its kind is created or deleted.
    fn page(&self, plural: &str, start: u64, limit: u64) -> String {
        let Collection { objects, changes } = &self.collections()[plural];
        let items: Vec<_> = objects.values().skip(start as usize).take(limit as usize).map(String::as_str).collect();
        let next = if start + limit < objects.len() as u64 { (start + limit).to_string() } else { String::new() };
        let (version, items) = (changes.last().map_or(1, |(version, _)| *version), items.join(","));
        format!(r#"{{"metadata":{{"resourceVersion":"{version}","continue":"{next}"}},"items":[{items}]}}"#)
    }

    fn object(&self, plural: &str, namespace: &str, name: &str) -> (StatusCode, String) {
        match self.collections()[plural].objects.get(&(namespace.into(), name.into())) {
            Some(object) => (StatusCode::OK, object.clone()),
            None => {
                (StatusCode::NOT_FOUND, json!({"kind": "Status", "code": 404, "details": {"name": name}}).to_string())
            }
        }
    }

    fn watch(self: Arc<Self>, plural: String, after: u64, life: Duration) -> Body {
        let mut sent = self.collections()[&*plural].changes.partition_point(|(version, _)| *version <= after);
        let news = stream::repeat(()).then(|()| tokio::time::sleep(WATCH_INTERVAL)).map(move |()| {
            let changes = &self.collections()[&*plural].changes;
            let unsent = &changes[std::mem::replace(&mut sent, changes.len())..];
            unsent.iter().map(|(_, line)| line.as_str()).collect::<String>()
        });
        let news = news.filter(|lines| std::future::ready(!lines.is_empty()));
        Body::from_stream(news.take_until(tokio::time::sleep(life)).map(Ok::<_, Infallible>))
    }
}
