//! `kueuewatch setup`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{
    config::Config,
    model::{OwnerKind, OwnerTable},
    setup::{
        Resources,
        policy::{self, Policy},
        rbac, snapshot,
        webhook::{self, Webhook},
    },
};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
    /// Print the audit policy for kube-apiserver's --audit-policy-file
    AuditPolicy {
        /// Add the rules to this policy (- for standard input), without lowering any of its own
        #[arg(long, value_name = "FILE")]
        merge: Option<PathBuf>,
        /// The user that Kueue runs as, whose Events are logged
        #[arg(long, value_name = "NAME", default_value = policy::KUEUE_USER)]
        kueue_user: String,
        #[command(flatten)]
        kinds: Kinds,
    },
    /// Print the kubeconfig for kube-apiserver's --audit-webhook-config-file
    WebhookConfig(Webhook),
    /// Print the service account and read-only role for `serve --watch`
    Rbac {
        /// The service account's namespace
        #[arg(long, short, default_value = "kueuewatch")]
        namespace: String,
        /// The name of the service account, the role and the binding
        #[arg(long, default_value = "kueuewatch")]
        name: String,
        #[command(flatten)]
        kinds: Kinds,
    },
    /// Print the shell command that takes a snapshot with kubectl
    #[command(
        after_help = "Example:\n  kueuewatch setup snapshot | sh > snapshot.json\n  kueuewatch analyze snapshot.json"
    )]
    Snapshot {
        /// The kubeconfig context that the command names [default: the current one]
        #[arg(long, value_name = "NAME")]
        context: Option<String>,
        #[command(flatten)]
        kinds: Kinds,
    },
}

#[derive(Debug, clap::Args)]
struct Kinds {
    /// Include the `ownerKinds` of this configuration file
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG")]
    config: Option<PathBuf>,
    /// Include another kind that owns Workloads or their pods, such as Workflow.argoproj.io. May be repeated
    #[arg(long, value_name = "KIND.GROUP", value_parser = owner_kind)]
    owner_kind: Vec<OwnerKind>,
}

fn owner_kind(text: &str) -> Result<OwnerKind, &'static str> {
    let (kind, group) = text.split_once('.').unwrap_or((text, ""));
    if !kind.starts_with(|c: char| c.is_ascii_uppercase()) {
        return Err("give the kind as in a manifest, then its API group, such as Workflow.argoproj.io");
    }
    Ok(OwnerKind { group: group.into(), kind: kind.into(), ..OwnerKind::default() })
}

impl Kinds {
    fn resources(self) -> anyhow::Result<Resources> {
        let mut rows = Config::load(self.config.as_deref())?.owner_table().rows().to_vec();
        for extra in self.owner_kind {
            if !rows.iter().any(|row| row.as_kind() == extra.as_kind()) {
                rows.push(extra);
            }
        }
        Resources::new(&OwnerTable::new(&rows))
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let text = match args.what {
        What::AuditPolicy { merge, kueue_user, kinds } => {
            let theirs = merge.as_deref().map(Policy::read).transpose()?;
            let merged = policy::merge(theirs.unwrap_or_default(), &policy::needs(&kinds.resources()?, &kueue_user));
            if merge.is_some() && !merged.new_bodies.is_empty() {
                eprintln!(
                    "warning: this policy logs bodies that yours did not, to the audit file as well as the webhook. \
                     Pod specs in them show literal environment values and arguments. They are those of writes to:"
                );
                merged.new_bodies.iter().for_each(|resource| eprintln!("  {resource}"));
            }
            merged.policy.to_yaml()?
        }
        What::WebhookConfig(hook) => {
            if webhook::is_exposed(&hook.endpoint()?) {
                eprintln!("warning: over http, audit records and the pod specs in them cross the network unencrypted");
            }
            hook.kubeconfig()?
        }
        What::Rbac { namespace, name, kinds } => rbac::manifests(&kinds.resources()?, &namespace, &name)?,
        What::Snapshot { context, kinds } => snapshot::command(&kinds.resources()?, context.as_deref())?,
    };
    io::stdout().write_all(text.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
