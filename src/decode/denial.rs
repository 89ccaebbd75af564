//! What may be kept of a failed request's message, which can quote a whole pod template.

use crate::model::{KUEUE_KINDS, Sym, built_in_owner_kinds};

/// The kinds of error that Kubernetes' validation writes after a field's path.
const ERROR_TYPES: [&str; 8] = [
    "Invalid value",
    "Forbidden",
    "Required value",
    "Duplicate value",
    "Unsupported value",
    "Not found",
    "Too long",
    "Too many",
];

/// Rules that are recognised by their words. Only these words are kept.
const RULES: [&str; 22] = [
    "field is immutable",
    "cannot be less than",
    "cannot be removed",
    "should be less or equal to",
    "is not a multiple of",
    "at most one podSet can use minCount",
    "the key is reserved for internal kueue use",
    "it must be one of the nominatedClusterNames",
    "must be set while the QuotaReserved condition is true",
    "partial admission and elastic job cannot be used together",
    "must be a valid signed integer",
    "unretriable pod group can't be converted to retriable",
    "prebuilt workload and pod group should be equal",
    "workload owner not found",
    "only deletion is allowed",
    "existing toleration can not be modified",
    "pod updates may not change fields",
    "unable to validate against any security context constraint",
    "violates PodSecurity",
    "exceeded quota",
    "ValidatingAdmissionPolicy",
    "no new finalizers can be added",
];

/// Older spellings, each with its rule. A finding then reads the same before and after an upgrade of Kueue.
const OLDER_SPELLINGS: [(&str, &str); 1] = [("cannot be less then", "cannot be less than")];

/// Maps whose keys are the user's own.
const USER_MAPS: [&str; 5] = ["labels", "annotations", "nodeSelector", "matchLabels", "data"];

/// The webhook, if the message says that a call to one of Kueue's failed.
pub fn unreachable_kueue_webhook(message: &str) -> Option<Sym> {
    let (name, rest) = message.split_once("failed calling webhook \"")?.1.split_once('"')?;
    let kind = name.strip_prefix(['m', 'v'])?.strip_suffix(".kb.io")?;
    // JobSet, KubeRay and others use the same names for their own webhooks; the service tells them apart.
    let is_anothers = rest.contains(".svc") && !rest.contains("kueue");
    // Any project made with Kubebuilder names its webhooks in this way, so the kind must be one that Kueue handles.
    let owners = built_in_owner_kinds().iter().map(|row| row.kind.as_str());
    let is_handled = owners.chain(KUEUE_KINDS.map(|(name, _)| name)).any(|name| name.eq_ignore_ascii_case(kind));
    (is_handled && !is_anothers).then(|| name.into())
}

/// The webhook, the field's path and the rule, as far as they are recognised.
pub fn why(message: &str) -> Sym {
    let denied =
        message.strip_prefix("admission webhook \"").and_then(|rest| rest.split_once("\" denied the request: "));
    let is_host = |name: &&str| {
        name.len() <= 253
            && name.matches('.').count() >= 2
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b"-.".contains(&b))
    };
    let webhook = denied.map(|(name, _)| name).filter(is_host);
    let errors = denied.or_else(|| message.split_once("\" is invalid: ")).map_or("", |(_, errors)| errors);
    let field = errors
        .trim_start_matches('[')
        .split_once(": ")
        .and_then(|(path, rest)| Some((safe_path(path)?, *ERROR_TYPES.iter().find(|name| rest.starts_with(**name))?)));
    let mut spellings = RULES.map(|rule| (rule, rule)).into_iter().chain(OLDER_SPELLINGS);
    let rule = spellings.find(|(words, _)| message.contains(words)).map(|(_, rule)| rule);
    let lacks_access =
        (message.contains("is forbidden: User ") && message.contains(" cannot ")).then_some("not allowed by RBAC");
    let (path, error_type) = field.unzip();
    let parts: Vec<_> =
        [webhook, path.as_deref(), rule.or(error_type).or(lacks_access)].into_iter().flatten().collect();
    parts.join(": ").into()
}

/// The path as far as it consists of field names and indexes.
fn safe_path(path: &str) -> Option<String> {
    if !["spec", "status", "metadata"].iter().any(|root| path.split(['.', '[']).next() == Some(root)) {
        return None;
    }
    let mut safe = String::new();
    for part in path.split_inclusive(['.', '[', ']']).take(32) {
        let word = part.trim_end_matches(['.', '[', ']']);
        let allowed = if safe.ends_with('[') { u8::is_ascii_digit } else { u8::is_ascii_alphanumeric };
        if word.len() > 40 || !word.as_bytes().iter().all(allowed) {
            break;
        }
        safe.push_str(part);
        if USER_MAPS.contains(&word) {
            break;
        }
    }
    Some(safe.trim_end_matches(['.', '[']).to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_keeps_the_webhook_the_path_and_the_rule() {
        let denied = |rest: &str| why(&format!("admission webhook \"vworkload.kb.io\" denied the request: {rest}"));
        assert_eq!(
            denied(r#"spec.podSets.1: Invalid value: {"env":"hunter2"}: field is immutable"#),
            "vworkload.kb.io: spec.podSets.1: field is immutable"
        );
        for word in ["then", "than"] {
            let errors = format!("[status.reclaimablePods[hunter2].count: Invalid value: 1: cannot be less {word} 2]");
            assert_eq!(denied(&errors), "vworkload.kb.io: status.reclaimablePods: cannot be less than");
        }
        assert_eq!(
            denied("metadata.labels.hunter2: Required value"),
            "vworkload.kb.io: metadata.labels: Required value"
        );
        assert_eq!(denied("hunter2: Invalid value: hunter2"), "vworkload.kb.io");
        assert_eq!(
            why(r#"Pod "a" is invalid: spec.tolerations[2].key: Duplicate value: "hunter2""#),
            "spec.tolerations[2].key: Duplicate value"
        );
        assert_eq!(why("hunter2"), "");
    }

    #[test]
    fn only_kueues_webhooks_tell_of_its_outage() {
        let failed = |name: &str, host: &str| {
            unreachable_kueue_webhook(&format!(
                "Internal error occurred: failed calling webhook \"{name}\": Post \"https://{host}\""
            ))
        };
        assert_eq!(failed("mjob.kb.io", "kueue-webhook-service.kueue-system.svc:443").unwrap(), "mjob.kb.io");
        assert_eq!(failed("vpod.kb.io", "127.0.0.1:9443").unwrap(), "vpod.kb.io");
        assert_eq!(failed("mjobset.kb.io", "jobset-webhook-service.jobset-system.svc:443"), None);
        assert_eq!(failed("mmemcached.kb.io", "127.0.0.1:9443"), None);
    }
}
