//! An `audit.k8s.io/v1` Policy, as the API server reads it.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

const API_VERSION: &str = "audit.k8s.io/v1";

/// An unknown field is an error: it might narrow a rule, and a merge that dropped it would change what is logged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Policy {
    api_version: String,
    kind: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    metadata: Option<serde_json::Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list::deserialize")]
    pub omit_stages: Vec<Stage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omit_managed_fields: Option<bool>,
    #[serde(default, skip_serializing)]
    pub rules: Vec<Rule>,
}

/// An empty list matches everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub level: Level,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "list")]
    pub users: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "list")]
    pub user_groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "list")]
    pub verbs: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", with = "list")]
    pub namespaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list::deserialize")]
    pub resources: Vec<GroupResources>,
    #[serde(default, rename = "nonResourceURLs", skip_serializing_if = "Vec::is_empty", with = "list")]
    pub non_resource_urls: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "list::deserialize")]
    pub omit_stages: Vec<Stage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub omit_managed_fields: Option<bool>,
    /// The rule is ours, and is printed under a comment that says so.
    #[serde(skip)]
    pub added: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct GroupResources {
    #[serde(deserialize_with = "list::deserialize")]
    pub group: String,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "list")]
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", with = "list")]
    pub resource_names: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    #[default]
    None,
    Metadata,
    Request,
    RequestResponse,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    ResponseComplete,
    Panic,
}

mod list {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use serde_saphyr::{DoubleQuoted, FlowSeq};

    pub fn serialize<S: Serializer>(list: &[String], serializer: S) -> Result<S::Ok, S::Error> {
        FlowSeq(list.iter().map(DoubleQuoted).collect::<Vec<_>>()).serialize(serializer)
    }

    /// The API server reads a key with no value as empty.
    pub fn deserialize<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        Option::deserialize(deserializer).map(Option::unwrap_or_default)
    }
}

impl Default for Policy {
    /// A policy that logs nothing.
    fn default() -> Self {
        Self {
            api_version: API_VERSION.into(),
            kind: "Policy".into(),
            metadata: None,
            omit_stages: vec![],
            omit_managed_fields: None,
            rules: vec![],
        }
    }
}

impl Policy {
    /// Reads YAML or JSON, from standard input for `-`.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let read = || {
            let input: Box<dyn Read> =
                if path == Path::new("-") { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
            let mut text = String::new();
            encoding_rs_io::DecodeReaderBytes::new(input).read_to_string(&mut text)?;
            Self::parse(&text)
        };
        read().with_context(|| format!("cannot read the audit policy {}", path.display()))
    }

    pub fn parse(text: &str) -> anyhow::Result<Self> {
        // A file that is given by mistake may hold credentials, so no line of it is quoted.
        let policy: Self = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
            .map_err(|error| anyhow!(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))?;
        let Self { api_version, kind, .. } = &policy;
        ensure!(
            api_version == API_VERSION && kind == "Policy",
            "it is a {kind:?} of {api_version:?}, and must be a Policy of {API_VERSION}"
        );
        Ok(policy)
    }

    pub fn to_yaml(&self) -> anyhow::Result<String> {
        let mut text = serde_saphyr::to_string(self)? + "rules:\n";
        for rule in &self.rules {
            if rule.added {
                text += "# For kueuewatch.\n";
            }
            text += &serde_saphyr::to_string(&vec![rule])?;
        }
        Ok(text)
    }
}
