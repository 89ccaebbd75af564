//! Who made a request.

use serde::{Deserialize, Serialize};

use super::Sym;

/// The effective user of a request: the impersonated one, if there is one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    pub name: Sym,
    pub class: ActorClass,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ActorClass {
    Kueue,
    GarbageCollector,
    /// Kubernetes' other controllers, the scheduler and kubelets.
    Kubernetes,
    /// Any other program.
    Controller,
    User,
    #[default]
    Unknown,
}

impl Actor {
    /// Classifies by user agent too, since Kueue's account can have any name and Kubernetes' controllers may share one.
    pub fn new(user: &str, agent: &str) -> Self {
        let class = if user.ends_with(":generic-garbage-collector") || agent.ends_with("generic-garbage-collector") {
            ActorClass::GarbageCollector
        } else if kueue_version(agent).is_some() || user.ends_with("kueue-controller-manager") {
            ActorClass::Kueue
        } else if user.starts_with("system:node:") || agent.starts_with("kube-") || agent.starts_with("kubelet/") {
            ActorClass::Kubernetes
        } else if user.is_empty() {
            ActorClass::Unknown
        } else if user.starts_with("system:serviceaccount:") || !is_interactive(user, agent) {
            ActorClass::Controller
        } else {
            ActorClass::User
        };
        Self { name: Sym::new(user), class }
    }
}

fn is_interactive(user: &str, agent: &str) -> bool {
    let tools = ["kubectl", "oc/", "k9s", "Helm", "helm", "Mozilla", "curl", "kueuectl"];
    agent.is_empty() || user.contains('@') || tools.iter().any(|tool| agent.starts_with(tool))
}

impl ActorClass {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kueue => "kueue",
            Self::GarbageCollector => "garbage-collector",
            Self::Kubernetes => "kubernetes",
            Self::Controller => "controller",
            Self::User => "user",
            Self::Unknown => "unknown",
        }
    }
}

/// Major, minor and patch.
pub type Version = [u16; 3];

pub fn version_name([major, minor, patch]: Version) -> String {
    format!("v{major}.{minor}.{patch}")
}

/// The version in Kueue's user agent, `kueue/v0.14.3 (linux/amd64) 1a2b3c4`.
pub fn kueue_version(agent: &str) -> Option<Version> {
    parse_version(agent.strip_prefix("kueue/v")?)
}

/// Reads the `0.14.3` at the start of a text.
pub fn parse_version(text: &str) -> Option<Version> {
    let mut parts = text.as_bytes().split(|byte| !byte.is_ascii_digit());
    let mut number = || {
        let digits = parts.next().filter(|digits| !digits.is_empty())?;
        digits.iter().try_fold(0u16, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))
    };
    Some([number()?, number()?, number()?])
}
