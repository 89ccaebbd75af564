//! The receivers and rules after validation, with their secrets read.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use url::Url;

use super::{
    AlertArgs, AlertsConfig,
    alert::{Alert, digest},
    config::{ReceiverConfig, Secret, WebhookConfig},
    post::Endpoint,
    receivers::{Alertmanager, PagerDuty, Protocol, Webhook},
    routing::{Ignore, Route},
};
use crate::{
    access::secrets,
    model::{Severity, Time},
};

/// One place that alerts go to. Each replica of an Alertmanager is one.
pub(super) struct Receiver {
    /// For logs and metrics.
    pub name: String,
    /// What the record of its deliveries is stored under.
    pub key: String,
    pub protocol: Protocol,
    pub endpoint: Endpoint,
    /// The web page's address, ending in a slash.
    pub page: Option<String>,
    routes: Vec<Route>,
}

impl Receiver {
    pub fn wants(&self, alert: &Alert) -> bool {
        let least =
            if matches!(self.protocol, Protocol::PagerDuty(_)) { Severity::Critical } else { Severity::Warning };
        self.routes.iter().any(|route| route.matches(alert, least))
    }

    pub fn link(&self, alert: &Alert) -> Option<String> {
        self.page.as_deref().map(|page| alert.link(page))
    }
}

pub struct Plan {
    pub(super) receivers: Vec<Arc<Receiver>>,
    pub(super) ignore: Vec<Ignore>,
    pub(super) summarize_above: usize,
    pub(super) failing_after: Duration,
}

impl Plan {
    /// Reads the files that the configuration names. No error shows a URL or a secret.
    pub fn new(config: &AlertsConfig, args: &AlertArgs) -> Result<Self> {
        let page = args.external_url.as_ref().or(config.external_url.as_ref());
        let page = page.map(|url| page_address(url)).transpose().context("alerts.externalUrl")?;
        let mut receivers = vec![];
        let mut names = BTreeSet::new();
        for (index, receiver) in config.receivers.iter().enumerate() {
            let place = || format!("alerts.receivers[{index}]");
            receivers.extend(build(receiver, &page).with_context(place)?);
            ensure!(names.insert(&receiver.name), "{}: the name `{}` is used twice", place(), receiver.name);
        }
        let mut seen = BTreeSet::new();
        for url in args.alert_webhook.iter().filter(|url| !url.0.is_empty() && seen.insert(url.0.clone())) {
            let url = address(&url.0).context("--alert-webhook")?;
            receivers.push(Receiver {
                name: format!("alert-webhook/{}", receivers.iter().filter(|r| r.key.starts_with('/')).count() + 1),
                // Without a name to go by, another URL is another receiver.
                key: format!("/{}", digest(&[url.as_str()])),
                protocol: Protocol::Webhook(Webhook::default()),
                endpoint: Endpoint::new(url, None).context("--alert-webhook")?,
                page: page.clone(),
                routes: vec![Route::default()],
            });
        }
        for (index, rule) in config.ignore.iter().enumerate() {
            rule.validate().with_context(|| format!("alerts.ignore[{index}]"))?;
        }
        Ok(Self {
            receivers: receivers.into_iter().map(Arc::new).collect(),
            ignore: config.ignore.clone(),
            summarize_above: config.summarize_above.get(),
            failing_after: config.failing_after,
        })
    }

    /// Each receiver's name and type.
    pub fn receivers(&self) -> impl Iterator<Item = (&str, &'static str)> {
        self.receivers.iter().map(|receiver| (receiver.name.as_str(), receiver.protocol.name()))
    }

    /// What is valid but probably not meant.
    pub fn warnings(&self) -> Vec<String> {
        let now = Time::wall();
        let ended = self.ignore.iter().enumerate().filter(|(_, rule)| rule.has_ended(now));
        let mut warnings: Vec<_> = ended.map(|(index, _)| format!("alerts.ignore[{index}] has ended")).collect();
        let fault = Alert::of_fault(super::Fault::SourceSilent, "", "", "", now);
        if self.receivers.is_empty() {
            warnings.push("there is no receiver, so findings show only on the page, the API and the metrics".into());
        } else if !self.receivers.iter().any(|receiver| receiver.wants(&fault)) {
            warnings.push("no route takes the kind `monitor`, so nobody hears of a silent source".into());
        }
        warnings
    }
}

fn build(config: &ReceiverConfig, page: &Option<String>) -> Result<Vec<Receiver>> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    ensure!(
        (1..=63).contains(&config.name.len()) && config.name.chars().all(plain),
        "`name` must be 1 to 63 letters, digits, dots, dashes or underscores"
    );
    let (protocol, urls) = match (&config.alertmanager, &config.slack, &config.pagerduty, &config.webhook) {
        (Some(manager), None, None, None) => {
            ensure!(!manager.urls.is_empty(), "alertmanager.urls: list every replica");
            let urls = manager.urls.iter().map(|url| address(&url.0).map(Alertmanager::alerts_url));
            (Protocol::Alertmanager(Alertmanager::new(manager)?), urls.collect::<Result<_>>().context("urls")?)
        }
        (None, Some(slack), None, None) => (Protocol::Slack, vec![either(&slack.url, slack.url_file.as_deref())?]),
        (None, None, Some(pager), None) => {
            let url = address(pager.url.as_ref().map_or(PagerDuty::URL, |url| &url.0)).context("url")?;
            (Protocol::PagerDuty(PagerDuty::new(&pager.routing_key_file).context("routingKeyFile")?), vec![url])
        }
        (None, None, None, Some(WebhookConfig { url, url_file, secret_file })) => {
            let webhook = secret_file.as_deref().map(Webhook::signed).transpose().context("secretFile")?;
            (Protocol::Webhook(webhook.unwrap_or_default()), vec![either(url, url_file.as_deref())?])
        }
        _ => bail!("needs exactly one of `alertmanager`, `slack`, `pagerduty` and `webhook`"),
    };
    let replicated = urls.len() > 1;
    let receivers = urls.into_iter().zip(1..).map(|(url, number)| {
        Ok(Receiver {
            name: if replicated { format!("{}/{number}", config.name) } else { config.name.clone() },
            key: format!("{}/{}/{number}", config.name, protocol.name()),
            protocol: protocol.clone(),
            endpoint: Endpoint::new(url, config.ca_file.as_deref())?,
            page: page.clone(),
            routes: if config.routes.is_empty() { vec![Route::default()] } else { config.routes.clone() },
        })
    });
    receivers.collect()
}

fn either(url: &Option<Secret>, file: Option<&Path>) -> Result<Url> {
    match (url, file) {
        (Some(url), None) => address(&url.0).context("url"),
        (None, Some(file)) => secrets::read_one(file).and_then(|url| address(&url)).context("urlFile"),
        _ => bail!("needs either `url` or `urlFile`"),
    }
}

fn address(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("not a URL that starts with http:// or https://")
}

fn page_address(text: &str) -> Result<String> {
    let url = address(text)?;
    let bare = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    ensure!(bare, "every alert shows this URL, so it must have no user, password, query or fragment");
    Ok(format!("{}/", url.as_str().trim_end_matches('/')))
}
