//! Spells commands. Names are quoted for the shell, and no name can start a line or be taken for a flag.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::{
    engine::rules::{Words, gate_names},
    model::{Gates, Kind, ObjectRef, Role, Sym},
};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

/// A change to one object. It fails, and does nothing, once the object's name belongs to another.
pub enum Edit<'a> {
    Delete(&'a ObjectRef),
    /// Sets the field at a dotted path.
    Set(&'a ObjectRef, &'a str, Value),
    /// Leaves only the finalizers `kept`. It fails unless the object is being deleted and its finalizers are those `seen`.
    Finalizers {
        object: &'a ObjectRef,
        seen: &'a [Sym],
        kept: &'a [Sym],
    },
    LiftGates(&'a ObjectRef, Gates),
}

impl Edit<'_> {
    fn object(&self) -> &ObjectRef {
        match self {
            Self::Delete(object)
            | Self::Set(object, ..)
            | Self::Finalizers { object, .. }
            | Self::LiftGates(object, _) => object,
        }
    }
}

fn quote(word: &str) -> String {
    let word: String = word.chars().map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect();
    let quoted = |text: &str| shlex::try_quote(text).map(String::from).unwrap_or_default();
    match word.split_once('=').filter(|(flag, _)| flag.bytes().all(|byte| byte == b'-' || byte.is_ascii_lowercase())) {
        Some((flag, value)) => format!("{flag}={}", quoted(value)),
        None => quoted(&word),
    }
}

impl Words<'_> {
    /// An object as kubectl names it.
    pub fn target(object: &ObjectRef) -> String {
        format!("{}/{}", object.kind.qualified(), object.name)
    }

    pub(super) fn kubectl_line(&self, namespace: &str, arguments: &[&str]) -> String {
        let context =
            self.cx.settings.contexts.get(self.cx.cluster.name().as_str()).map(|name| format!("--context={name}"));
        let namespace = (!namespace.is_empty()).then(|| format!("--namespace={namespace}"));
        let flags = context.iter().chain(&namespace).map(String::as_str);
        ["kubectl"].into_iter().chain(flags).chain(arguments.iter().copied()).map(quote).collect::<Vec<_>>().join(" ")
    }

    /// `None` if the object's UID is unknown.
    pub(super) fn edit_line(&self, edit: &Edit<'_>) -> Option<String> {
        let object = edit.object();
        let uid = object.uid.as_ref()?.to_string();
        let test = |path: &str, value: Value| json!({"op": "test", "path": path, "value": value});
        let (is_same, all) = (test("/metadata/uid", json!(uid)), "/metadata/finalizers");
        // The API server refuses a merge whose UID is not the object's.
        let (format, patch) = match edit {
            Edit::Delete(_) => return Some(self.delete_line(object, &uid)),
            Edit::Set(_, path, value) => {
                let mut patch = path.rsplit('.').fold(value.clone(), |inner, key| json!({key: inner}));
                patch["metadata"]["uid"] = json!(uid);
                ("merge", patch)
            }
            Edit::Finalizers { seen, kept, .. } => {
                let is_deleted = test("/metadata/deletionGracePeriodSeconds", json!(0));
                (
                    "json",
                    json!([is_same, is_deleted, test(all, json!(seen)), {"op": "replace", "path": all, "value": kept}]),
                )
            }
            Edit::LiftGates(_, gates) => {
                let gates: Vec<_> = gate_names(*gates).map(|name| json!({"$patch": "delete", "name": name})).collect();
                ("strategic", json!({"metadata": {"uid": uid}, "spec": {"schedulingGates": gates}}))
            }
        };
        let arguments = ["patch", &Self::target(object), &format!("--type={format}"), &format!("--patch={patch}")];
        Some(self.kubectl_line(&object.namespace, &arguments))
    }

    /// `kubectl delete` has no flag for a UID, but the API server takes one in the path. Where the API's version is
    /// unknown, so that no path can be spelled, the UID is compared just before the delete.
    fn delete_line(&self, object: &ObjectRef, uid: &str) -> String {
        let Some(api) = self.api_path(&object.kind) else {
            let target = Self::target(object);
            let compare = ["wait", &target, &format!("--for=jsonpath={{.metadata.uid}}={uid}"), "--timeout=0s"];
            let lines = [&compare[..], &["delete", &target, "--wait=false"]]
                .map(|line| self.kubectl_line(&object.namespace, line));
            return lines.join(" && ");
        };
        let [namespace, name, uid] =
            [&object.namespace, &object.name, uid].map(|part| utf8_percent_encode(part, RESERVED));
        // Without a policy, a Job's pods and Workload would be orphaned.
        let query = format!("uid={uid}&propagationPolicy=Background");
        self.kubectl_line(
            "",
            &["delete", &format!("--raw={api}/namespaces/{namespace}/{}/{name}?{query}", object.kind.resource())],
        )
    }

    fn api_path(&self, kind: &Kind) -> Option<&'static str> {
        match kind.role() {
            Role::Pod => Some("/api/v1"),
            Role::Workload if self.cx.cluster.kueue().version? < [0, 15, 0] => Some("/apis/kueue.x-k8s.io/v1beta1"),
            Role::Workload => Some("/apis/kueue.x-k8s.io/v1beta2"),
            _ => kind.is("batch", "Job").then_some("/apis/batch/v1"),
        }
    }
}
