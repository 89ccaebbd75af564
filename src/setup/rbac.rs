//! The service account and the read-only role that the watch needs.

use std::collections::BTreeMap;

use anyhow::ensure;
use serde_json::json;

use super::Resources;
use crate::source::watch::kinds::{is_api_name, only_name};

pub fn manifests(resources: &Resources, namespace: &str, name: &str) -> anyhow::Result<String> {
    for (flag, value) in [("--namespace", namespace), ("--name", name)] {
        ensure!(
            is_api_name(value) && !value.contains(char::is_uppercase),
            "{flag}: {value:?} is not a Kubernetes name: use lower-case letters, digits and hyphens"
        );
    }
    let mut groups = BTreeMap::<(&str, Option<&str>), Vec<&str>>::new();
    for (kind, resource) in resources.iter() {
        groups.entry((kind.group(), only_name(kind))).or_default().push(resource);
    }
    // JSON is YAML, and so a name such as `no` stays a string.
    let (namespace, name) = (json!(namespace), json!(name));
    let rule = |((group, only), resources): ((&str, Option<&str>), Vec<&str>)| {
        let names = only.map(|name| format!("  resourceNames: [{name}]\n")).unwrap_or_default();
        format!(
            "- apiGroups: [{}]\n  resources: [{}]\n{names}  verbs: [get, list, watch]\n",
            json!(group),
            resources.join(", ")
        )
    };
    let rules: String = groups.into_iter().map(rule).collect();
    Ok(format!(
        "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {name}
rules:
{rules}---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {name}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {name}
subjects:
- kind: ServiceAccount
  namespace: {namespace}
  name: {name}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {namespace}
  name: {name}
"
    ))
}
