//! The configuration's `alerts` section and the flags beside it, as they are written.

use std::{fmt, num::NonZeroUsize, path::PathBuf, time::Duration};

use serde::Deserialize;

use super::routing::{Ignore, Route};
use crate::model::{Finding, Time};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AlertsConfig {
    pub(super) external_url: Option<String>,
    pub(super) receivers: Vec<ReceiverConfig>,
    pub(super) ignore: Vec<Ignore>,
    pub(super) summarize_above: NonZeroUsize,
    #[serde(with = "humantime_serde")]
    pub(super) failing_after: Duration,
}

impl Default for AlertsConfig {
    fn default() -> Self {
        Self {
            external_url: None,
            receivers: vec![],
            ignore: vec![],
            summarize_above: NonZeroUsize::new(5).expect("five is not zero"),
            failing_after: Duration::from_secs(5 * 60),
        }
    }
}

impl AlertsConfig {
    /// Whether an ignore rule matches the finding now.
    pub fn ignores(&self, finding: &Finding) -> bool {
        // A rule that names nothing would match everything, and the daemon refuses it.
        self.ignore.iter().any(|rule| rule.validate().is_ok() && rule.matches(&finding.into(), Time::wall()))
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct AlertArgs {
    /// Post each firing and resolved finding to this URL, in the shape of Alertmanager's webhook. May be repeated
    #[arg(long, value_name = "URL", env = "KUEUEWATCH_ALERT_WEBHOOK", hide_env_values = true)]
    pub(super) alert_webhook: Vec<Secret>,

    /// The address at which people open the web page, for the links in alerts
    #[arg(long, value_name = "URL", env = "KUEUEWATCH_EXTERNAL_URL")]
    pub(super) external_url: Option<String>,
}

/// Text that no log or error may show.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub(super) struct Secret(pub String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(hidden)")
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct ReceiverConfig {
    pub name: String,
    pub alertmanager: Option<AlertmanagerConfig>,
    pub slack: Option<SlackConfig>,
    pub pagerduty: Option<PagerDutyConfig>,
    pub webhook: Option<WebhookConfig>,
    pub ca_file: Option<PathBuf>,
    #[serde(default)]
    pub routes: Vec<Route>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct AlertmanagerConfig {
    pub urls: Vec<Secret>,
    pub token_file: Option<PathBuf>,
    #[serde(default, with = "humantime_serde")]
    pub resend_interval: Option<Duration>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct SlackConfig {
    pub url: Option<Secret>,
    pub url_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct PagerDutyConfig {
    pub routing_key_file: PathBuf,
    pub url: Option<Secret>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct WebhookConfig {
    pub url: Option<Secret>,
    pub url_file: Option<PathBuf>,
    pub secret_file: Option<PathBuf>,
}
