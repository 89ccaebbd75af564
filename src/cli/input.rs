//! The flags that every reading command has: where to read, and what to select.

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Context, ensure};
use clap::builder::NonEmptyStringValueParser;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    analysis::{self, Analysis, Request},
    config::Config,
    model::{Filter, Sym, Time, When},
    source::watch,
    web::client::{Client, Credentials},
};

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct InputArgs {
    /// Audit logs, Events and `kubectl get -o json|yaml` output: files, folders, or - for standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// List the objects of the cluster in the current kubeconfig
    #[arg(long, help_heading = "Input")]
    live: bool,

    /// Ask a running daemon, such as http://127.0.0.1:9797
    #[arg(long, value_name = "URL", conflicts_with_all = ["paths", "live", "at"], help_heading = "Input")]
    server: Option<String>,

    /// End the clock at this RFC 3339 time, which also dates snapshots that record no time
    #[arg(long, value_name = "TIME", conflicts_with = "live", help_heading = "Input")]
    at: Option<Time>,

    /// The configuration file, for thresholds, owner kinds and prices
    #[arg(long, value_name = "FILE", env = "KUEUEWATCH_CONFIG", help_heading = "Input")]
    config: Option<PathBuf>,

    /// Replace users, namespaces and names with stable pseudonyms
    #[arg(long)]
    pub redact: bool,

    /// Only this cluster. It also names the cluster of an input that gives no name
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), help_heading = "Selection")]
    cluster: Option<String>,

    /// Only this namespace
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), help_heading = "Selection")]
    namespace: Option<String>,

    /// All namespaces, even if the kubeconfig's context names one
    #[arg(short = 'A', long, conflicts_with = "namespace", help_heading = "Selection")]
    all_namespaces: bool,

    /// Only this ClusterQueue
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), help_heading = "Selection")]
    queue: Option<String>,

    /// Only from this time on: a date (UTC), an RFC 3339 time, or how long ago, such as 2h or 30d
    #[arg(long, value_name = "WHEN", help_heading = "Selection")]
    since: Option<When>,

    /// Only up to this time, written the same way. A date includes its whole day
    #[arg(long, value_name = "WHEN", help_heading = "Selection")]
    until: Option<When>,

    #[command(flatten, next_help_heading = "Access to --live")]
    access: watch::ClusterArgs,

    #[command(flatten)]
    credentials: Credentials,
}

/// An input that is ready to be read.
pub struct Input {
    pub config: Config,
    pub filter: Filter,
    pub redact: bool,
    /// `None` unless a daemon is asked.
    pub server: Option<Server>,
    request: Request,
    /// The namespace of the kubeconfig's context, if that may narrow the selection.
    home: Option<Sym>,
    /// A file could not be opened.
    incomplete: bool,
}

impl InputArgs {
    pub fn open(self) -> anyhow::Result<Input> {
        let has_input = self.live || self.server.is_some() || !self.paths.is_empty();
        ensure!(has_input || super::is_kubectl_plugin(), "name what to read: <PATH>..., --live or --server <URL>");
        let mut config = Config::load(self.config.as_deref())?;
        self.access.apply(&mut config.watch);
        let now = self.at.unwrap_or_else(Time::wall);
        let [cluster, namespace, queue] = [self.cluster, self.namespace, self.queue].map(|name| name.map(Sym::from));
        let (since, until) = (self.since.map(|since| since.start(now)), self.until.map(|until| until.end(now)));
        if let Some((since, until)) = since.zip(until) {
            ensure!(since <= until, "--until ({until}) is before --since ({since})");
        }
        let mut request = Request { paths: self.paths, cluster: cluster.clone(), at: self.at, ..Request::default() };
        let mut home = None;
        if self.live || !has_input {
            (request.live, home) = watch::list_once(&config.watch, &config.owner_table(), namespace.as_deref())?;
        }
        let server = self.server.map(|url| Client::new(&url, &self.credentials)).transpose()?.map(Server);
        let filter = Filter { cluster, namespace, queue, since, until, ..Filter::default() };
        let home = home.filter(|_| !self.all_namespaces);
        Ok(Input { config, filter, redact: self.redact, server, request, home, incomplete: false })
    }
}

impl Input {
    /// Selects the context's namespace, as kubectl does, unless the flags say otherwise.
    pub fn default_to_context_namespace(&mut self) {
        self.filter.namespace = self.filter.namespace.take().or(self.home.take());
    }

    /// Reads the files or the listed objects. `ask` adds what the command needs to the request.
    pub fn analyze(&mut self, ask: impl FnOnce(&mut Request)) -> anyhow::Result<Analysis> {
        let mut request = std::mem::take(&mut self.request);
        ask(&mut request);
        let analysis = analysis::run(request, &self.config)?;
        self.incomplete = analysis.incomplete;
        Ok(analysis)
    }

    /// The exit status, given the one for a whole input.
    pub fn status(&self, status: u8) -> ExitCode {
        ExitCode::from(if self.incomplete { 2 } else { status })
    }
}

pub struct Server(Client);

/// A route's parameters. An empty value is as good as none.
pub type Parameters = Vec<(&'static str, String)>;

pub fn parameter(name: &'static str, values: impl IntoIterator<Item = impl ToString>) -> (&'static str, String) {
    (name, values.into_iter().map(|value| value.to_string()).collect::<Vec<_>>().join(","))
}

impl Server {
    /// `None` means that the daemon answered 404.
    pub fn find<T: DeserializeOwned>(
        &self,
        route: &str,
        filter: &Filter,
        own: &Parameters,
    ) -> anyhow::Result<Option<T>> {
        let Filter { cluster, namespace, queue, since, until, .. } = filter;
        let names = [parameter("cluster", cluster), parameter("namespace", namespace), parameter("queue", queue)];
        let times = [parameter("since", since), parameter("until", until)];
        let all = names.iter().chain(&times).chain(own).filter(|(_, value)| !value.is_empty());
        self.0.get(&format!("api/v1/{route}"), &all.map(|(name, value)| (*name, value.as_str())).collect::<Vec<_>>())
    }

    pub fn get<T: DeserializeOwned>(&self, route: &str, filter: &Filter, own: &Parameters) -> anyhow::Result<T> {
        let missing = || format!("--server has no /api/v1/{route}: give the address of kueuewatch's page");
        self.find(route, filter, own)?.with_context(missing)
    }

    /// Reads every page. `append` adds a page to those before it, and `next` takes the token of the page that follows.
    pub fn get_all<T: DeserializeOwned>(
        &self,
        route: &str,
        filter: &Filter,
        own: &Parameters,
        next: impl Fn(&mut T) -> Option<String>,
        append: impl Fn(&mut T, T),
    ) -> anyhow::Result<T> {
        let page = |token: Option<String>| {
            let paging = [parameter("limit", [crate::query::LARGEST_PAGE]), parameter("continue", token)];
            self.get::<T>(route, filter, &[own, &paging[..]].concat())
        };
        let mut whole = page(None)?;
        let mut token = next(&mut whole);
        while token.is_some() {
            let mut more = page(token)?;
            token = next(&mut more);
            append(&mut whole, more);
        }
        Ok(whole)
    }
}

/// Writes to standard output, without the styles where they do not belong.
pub fn print(write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> anyhow::Result<()> {
    let mut text = vec![];
    write(&mut text)?;
    Ok(anstream::stdout().write_all(&text)?)
}

pub fn print_json(document: &impl Serialize) -> anyhow::Result<()> {
    let mut out = std::io::BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    serde_json::to_writer_pretty(&mut out, document).map_err(std::io::Error::from)?;
    writeln!(out)?;
    Ok(out.flush()?)
}
