//! The query parameters of the routes under `/api/v1`.

use std::{collections::HashMap, fmt::Display, str::FromStr};

use axum::extract::{FromRequestParts, Query};
use http::request::Parts;

use super::HttpRefusal;
use crate::{
    model::{Filter, Reach, Time, When},
    query::{LARGEST_PAGE, Page},
};

pub struct Parameters {
    /// What the request selects, within what its reader may see.
    pub filter: Filter,
    values: HashMap<String, String>,
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = HttpRefusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, HttpRefusal> {
        let Query(values) =
            Query::try_from_uri(&parts.uri).map_err(|error| HttpRefusal::bad_request(error.body_text()))?;
        let reach = parts.extensions.get::<Reach>().cloned().unwrap_or_else(|| Reach::only([]));
        let (given, now) = (Self { filter: Filter::default(), values }, Time::wall());
        let filter = Filter {
            cluster: given.one("cluster")?,
            namespace: given.one("namespace")?,
            queue: given.one("queue")?,
            since: given.one::<When>("since")?.map(|since| since.start(now)),
            until: given.one::<When>("until")?.map(|until| until.end(now)),
            reach,
        };
        if filter.since.zip(filter.until).is_some_and(|(since, until)| until < since) {
            return Err(HttpRefusal::bad_request("until is before since"));
        }
        if filter.namespace.as_ref().is_some_and(|namespace| !filter.reach.includes(namespace)) {
            return Err(crate::access::Denied::OtherNamespace.into());
        }
        Ok(Self { filter, ..given })
    }
}

fn parse<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, HttpRefusal> {
    text.parse().map_err(|error| HttpRefusal::bad_request(format!("{name}: {error}")))
}

impl Parameters {
    /// An empty value is as good as none, since forms and dashboards send those.
    fn text(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn one<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, HttpRefusal> {
        self.text(name).map(|text| parse(name, text)).transpose()
    }

    /// Values that are separated by commas.
    pub fn list<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, HttpRefusal> {
        self.text(name).into_iter().flat_map(|text| text.split(',')).map(|text| parse(name, text)).collect()
    }

    pub fn cluster(&self) -> Option<&str> {
        self.filter.cluster.as_deref()
    }

    pub fn limit(&self, default: usize) -> Result<usize, HttpRefusal> {
        match self.one("limit")? {
            Some(0) => Err(HttpRefusal::bad_request("limit: must be at least 1")),
            Some(limit) => Ok(LARGEST_PAGE.min(limit)),
            None => Ok(default),
        }
    }

    pub fn page(&self, default_limit: usize) -> Result<Page, HttpRefusal> {
        Ok(Page { offset: self.one("continue")?.unwrap_or(0), limit: self.limit(default_limit)? })
    }
}
