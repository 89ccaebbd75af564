//! The shell command that takes a snapshot with kubectl alone.

use anyhow::Context;

use super::{Resources, qualified};
use crate::model::{KUEUE_GROUP, Kind, Lease};

/// A POSIX shell command that prints one List per kind, and then a document with the time and the kinds listed.
///
/// Kinds are listed one by one because kubectl prints nothing if one of several is unknown, and does not say which
/// of several were forbidden. Kueue 0.15 prefers v1beta2 but stores v1beta1, and cannot convert while it is down.
pub fn command(resources: &Resources, context: Option<&str>) -> anyhow::Result<String> {
    let kubectl = match context {
        Some(context) => format!("kubectl --context={}", shlex::try_quote(context).context("--context")?),
        None => "kubectl".into(),
    };
    let names: Vec<_> = resources.iter().map(|(kind, resource)| qualified(kind.group(), resource)).collect();
    let names = names.chunks(3).map(|names| names.join(" ")).collect::<Vec<_>>().join(" \\\n    ");
    let workloads = Kind::workload().qualified();
    let (leases, lease) = (Kind::lease().qualified(), Lease::DEFAULT_NAME);
    Ok(format!(
        r#"(
  served=$({kubectl} api-resources --verbs=list -o name) || [ -n "$served" ] || exit 1
  get() {{ {kubectl} get "$1" --all-namespaces $only --show-managed-fields -o json; }}
  listed=
  for kind in {names}
  do
    only=
    [ "$kind" != {leases} ] || only=--field-selector=metadata.name={lease}
    if printf '%s\n' "$served" | grep -Fqx "$kind" &&
      {{ get "$kind" || {{ [ "${{kind#*.}}" = {KUEUE_GROUP} ] && get "${{kind%%.*}}.v1beta1.{KUEUE_GROUP}"; }}; }}
    then listed="$listed${{listed:+,}}\"$kind\""
    fi
  done
  printf '{{"kind":"KueuewatchSnapshot","time":"%s","kinds":[%s]}}\n' "$(date -u +%Y-%m-%dT%H:%M:%SZ)" "$listed"
  case $listed in
    *'"{workloads}"'*) ;;
    *) echo 'error: the snapshot has no Workloads: Kueue is not installed, or you may not list them' >&2; exit 1 ;;
  esac
)
"#
    ))
}
