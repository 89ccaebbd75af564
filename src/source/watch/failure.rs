//! Why a request to the API server failed, in words that can go into a report.

use std::{error::Error, fmt};

use kube::client::AuthError;

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The status code of a response, or of an error within a watch.
    Status(u16),
    Other(String),
}

impl Failure {
    pub const FORBIDDEN: Self = Self::Status(403);
    pub const NOT_FOUND: Self = Self::Status(404);
    pub const EXPIRED: Self = Self::Status(410);

    pub fn silent() -> Self {
        Self::Other("the API server does not answer".into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(401) => f.write_str("the API server does not accept the credentials (401)"),
            Self::Status(403) => f.write_str("RBAC forbids it (403)"),
            Self::Status(404) => f.write_str("the API server does not serve it (404)"),
            Self::Status(410) => f.write_str("the watch fell too far behind (410)"),
            Self::Status(code) => write!(f, "the API server answered {code}"),
            Self::Other(why) => f.write_str(why),
        }
    }
}

impl Error for Failure {}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        let root = || std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        Self::Other(match &error {
            kube::Error::Auth(AuthError::AuthExecStart(error)) => format!("the credential plugin cannot run: {error}"),
            kube::Error::Auth(error @ AuthError::ReadTokenFile(..)) => error.to_string(),
            // The others quote the plugin's environment and output.
            kube::Error::Auth(_) => "the kubeconfig's user gave no credentials; `kubectl version` shows why".into(),
            kube::Error::Service(inner) if inner.is::<AuthError>() => "the credentials cannot be renewed".into(),
            _ => format!("the connection failed: {}", root().unwrap_or(&error)),
        })
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Self::Other(format!("the answer is not the JSON of a Kubernetes API server (at column {})", error.column()))
    }
}
