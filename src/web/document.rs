//! Assembles the page from the files in `page/`.

use std::{collections::BTreeMap, sync::LazyLock};

use askama::Template;
use base64::{Engine, prelude::BASE64_STANDARD};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use crate::model::{Report, Timeline, Usage, WasteRow, WorkloadList};

macro_rules! page_files {
    ($($name:literal),+ $(,)?) => { [$(include_str!(concat!("page/", $name))),+] };
}

/// The modules become one, so each follows those that it imports, and no two may declare the same top-level name.
static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let modules = page_files![
        "dom.js",
        "format.js",
        "state.js",
        "saved.js",
        "data.js",
        "widgets.js",
        "links.js",
        "sight.js",
        "findings.js",
        "search.js",
        "runbook.js",
        "workloads.js",
        "answer.js",
        "detail.js",
        "story.js",
        "zoom.js",
        "lanes.js",
        "chart.js",
        "writes.js",
        "owner.js",
        "plot.js",
        "tree.js",
        "queues.js",
        "usage.js",
        "waste.js",
        "health.js",
        "main.js",
    ];
    modules.map(without_imports).concat()
});

// A browser hashes the text with its line ends normalised, whatever Git made of them.
static STYLE: LazyLock<String> =
    LazyLock::new(|| page_files!["frame.css", "views.css", "quota.css", "charts.css"].concat().replace('\r', ""));

const RUNBOOK: &str = include_str!("../../docs/findings.md");

/// All that a page shows when it has no daemon to ask. It says so where a part is `None`.
#[derive(Default, Serialize)]
pub struct Saved {
    pub report: Report,
    pub timelines: Vec<Timeline>,
    pub waste: Option<Vec<WasteRow>>,
    pub workloads: Option<WorkloadList>,
    /// Grouped by all that the page can group it by.
    pub usage: Option<Usage>,
}

#[derive(Serialize)]
struct Embedded<'a> {
    runbook: BTreeMap<&'a str, &'a str>,
    saved: Option<&'a Saved>,
}

#[derive(Template)]
#[template(path = "page.html")]
pub struct Document {
    /// The Content-Security-Policy: nothing runs, loads or connects but the page's own script, style and daemon.
    pub policy: String,
    style: &'static str,
    script: &'static str,
    embedded: String,
}

impl Document {
    pub fn new(saved: Option<&Saved>) -> serde_json::Result<Self> {
        let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
        let policy = format!(
            "default-src 'none'; script-src 'sha256-{}'; style-src 'sha256-{}'; connect-src {}; img-src data:; \
             base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
            hash(&SCRIPT),
            hash(&STYLE),
            if saved.is_some() { "'none'" } else { "'self'" },
        );
        // Only a `<` can end the element that holds the JSON, and in JSON it occurs only inside strings.
        let embedded = serde_json::to_string(&Embedded { runbook: sections(RUNBOOK), saved })?.replace('<', "\\u003c");
        Ok(Self { policy, style: &STYLE, script: &SCRIPT, embedded })
    }
}

fn without_imports(module: &str) -> String {
    let mut importing = false;
    let lines = module.lines().filter(|line| {
        let skip = importing || line.starts_with("import ");
        importing = skip && !line.ends_with(';');
        !skip
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

/// The text under each `### ` heading, up to the next heading.
fn sections(markdown: &str) -> BTreeMap<&str, &str> {
    let sections = markdown.split("\n#").filter_map(|section| section.strip_prefix("## ")?.split_once('\n'));
    sections.map(|(heading, text)| (heading.trim(), text.trim())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn imports_go_even_if_they_span_lines() {
        let module = "import { a } from \"./a.js\";\r\nimport {\n  b,\n} from \"./b.js\";\nconst important = a;\n";
        assert_eq!(without_imports(module), "const important = a;\n");
    }

    #[test]
    fn every_cause_has_a_runbook() {
        let runbook = sections(RUNBOOK);
        for (kind, cause) in crate::model::CAUSES {
            assert!(runbook.get(&*format!("{kind}/{cause}")).is_some_and(|text| !text.is_empty()), "{kind}/{cause}");
        }
    }

    #[test]
    fn script_and_style_cannot_end_their_elements() {
        for text in [&*SCRIPT, &*STYLE] {
            assert!(!text.contains("</") && !text.contains("<!--"));
        }
    }
}
