//! Lists every kind once, for `analyze --live`.

use anyhow::{Context, bail};

use super::{
    NOT_INSTALLED,
    api::{Api, Endpoint},
    discovery::Discovery,
    failure::Failure,
    feed::{Clock, lapsed, signal},
    kinds::KnownKinds,
    list::Pages,
};
use crate::{
    decode::Decoder,
    model::{Kind, Observation, Role, What},
};

pub async fn list_all(
    api: &Api,
    decoder: &Decoder,
    mut known: KnownKinds,
    own_namespace: &str,
) -> anyhow::Result<Vec<Observation>> {
    let cannot = |what: &str| format!("cannot {what} at {}", api.server);
    let mut discovery = Discovery::start(api).await.with_context(|| cannot("reach the API server"))?;
    let no_workloads = || cannot(&format!("list {}", Kind::workload().qualified()));
    let Some(workloads) = discovery.find(&Kind::workload()).await.with_context(no_workloads)? else {
        bail!("{}: {NOT_INSTALLED}", no_workloads());
    };
    let namespace = is_confined(api, &workloads).await.then_some(own_namespace);

    let (mut beginnings, mut objects, mut endings) = (vec![], vec![], vec![]);
    let mut index = 0;
    while let Some(kind) = known.all().get(index).cloned() {
        index += 1;
        let listed = match discovery.find(&kind).await {
            Ok(None) => continue,
            Ok(Some(endpoint)) => {
                let namespace = namespace.filter(|_| endpoint.namespaced);
                list(Pages::new(api, decoder, &endpoint, namespace)).await.map(|found| (found, namespace))
            }
            Err(failure) => Err(failure),
        };
        match listed {
            Ok((found, namespace)) => {
                known.learn(&found);
                objects.extend(found);
                beginnings.push(signal(What::Listing { kind: kind.clone() }));
                let namespaces = namespace.map(|name| vec![name.into()]);
                endings.push(signal(What::Listed { kind, namespaces, watched: false }));
            }
            Err(failure) if kind.role() == Role::Workload => return Err(failure).with_context(no_workloads),
            Err(failure) => endings.push(lapsed(&kind, failure)),
        }
    }
    if let Some(namespace) = namespace {
        eprintln!("warning: you may not list Workloads in all namespaces, so this covers only namespace {namespace}");
    }
    objects.splice(..0, beginnings);
    objects.extend(endings);
    Clock::default().stamp(&mut objects);
    Ok(objects)
}

/// Whether the user may not list across namespaces.
async fn is_confined(api: &Api, workloads: &Endpoint) -> bool {
    let everywhere = api.get(&format!("{}?limit=1", workloads.collection(None))).await;
    everywhere == Err(Failure::FORBIDDEN)
}

async fn list(mut pages: Pages<'_>) -> Result<Vec<Observation>, Failure> {
    let mut found = vec![];
    while let Some(page) = pages.next().await? {
        found.extend(page);
    }
    Ok(found)
}
