//! Which module may import which. Code under `#[cfg(test)]` may import anything.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each child of one module, with the siblings that it may import. A row may name only the rows above it, so a table
/// that passes has no cycle. To allow the items of the parent's own file, add a row named `mod`.
type Layers = &'static [(&'static str, &'static [&'static str])];

const TOP_LEVEL: Layers = &[
    ("model", &[]),
    ("telemetry", &[]),
    ("query", &["model"]),
    ("stored", &["model"]),
    ("access", &["model", "telemetry"]),
    ("decode", &["model", "stored"]),
    ("engine", &["model", "stored"]),
    ("source", &["model", "stored", "telemetry", "decode", "engine"]),
    ("notify", &["model", "stored", "telemetry", "access"]),
    ("web", &["model", "access"]),
    ("report", &["model", "query"]),
    ("config", &["model", "query", "access", "decode", "engine", "source", "notify"]),
    ("setup", &["model", "source", "config"]),
    ("analysis", &["model", "query", "decode", "engine", "source", "config"]),
    ("store", &["model", "stored", "telemetry", "config"]),
    ("daemon", &["model", "query", "stored", "telemetry", "decode", "engine", "notify", "config", "store"]),
    ("kafka", &["model", "telemetry", "access", "decode", "config", "daemon"]),
    ("metrics", &["model", "telemetry", "engine", "daemon"]),
    ("server", &["model", "query", "telemetry", "access", "decode", "web", "config", "daemon", "metrics"]),
    ("forward", &["model", "telemetry", "access", "decode", "source", "config", "kafka", "server"]),
    (
        "serve",
        &[
            "model",
            "stored",
            "telemetry",
            "access",
            "decode",
            "engine",
            "source",
            "notify",
            "config",
            "daemon",
            "kafka",
            "server",
        ],
    ),
    (
        "cli",
        &[
            "model",
            "telemetry",
            "access",
            "engine",
            "source",
            "notify",
            "web",
            "query",
            "report",
            "config",
            "setup",
            "analysis",
            "kafka",
            "forward",
            "serve",
        ],
    ),
];

#[test]
fn top_level_modules_import_only_what_they_may() {
    assert_layers(&[], TOP_LEVEL);
}

/// What is known never calls what is concluded.
const ENGINE: Layers = &[
    ("undo", &[]),
    ("order", &["undo"]),
    ("cluster", &["undo"]),
    ("rules", &["undo", "cluster"]),
    ("findings", &["undo", "cluster", "rules"]),
    ("output", &["undo", "order", "cluster", "rules", "findings"]),
    ("format_1", &["undo", "order", "cluster", "rules", "findings"]),
    ("layers", &["undo", "order", "cluster", "rules", "findings", "output"]),
];

#[test]
fn the_engines_layers_import_only_those_before_them() {
    assert_layers(&["engine"], ENGINE);
}

#[test]
fn no_rule_imports_another() {
    let sources = Sources::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let rule_of = |path| sources.layer_of(&["engine", "rules"], path).filter(|name| !["mod", "support"].contains(name));
    let rules: Vec<_> = sources.0.iter().filter_map(|(module, paths)| Some((rule_of(module)?, paths))).collect();
    assert!(rules.len() >= 12);
    for (rule, paths) in rules {
        let foreign: Vec<_> = paths.iter().filter(|path| rule_of(path).is_some_and(|other| other != rule)).collect();
        assert!(foreign.is_empty(), "{rule} imports {foreign:?}");
    }
    for (module, paths) in &sources.0 {
        let is_shared = sources.layer_of(&["engine"], module) == Some("findings")
            || sources.layer_of(&["engine", "rules"], module) == Some("support");
        assert!(!is_shared || paths.iter().all(|path| rule_of(path).is_none()), "{module:?} imports a rule");
    }
}

/// Checks the children of the module at `parent`, such as `&["engine"]`.
fn assert_layers(parent: &[&str], layers: Layers) {
    let sources = Sources::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
    let violations = sources.violations(parent, layers);
    assert!(violations.is_empty(), "\n{}\n", violations.join("\n"));
}

/// The names that lead from the crate's root to a module or an item.
type ItemPath = Vec<String>;

/// Every module of a crate, with the paths that it names through `crate`, `super` or `self`.
struct Sources(BTreeMap<ItemPath, BTreeSet<ItemPath>>);

impl Sources {
    fn read(root: &Path) -> Self {
        let mut sources = Self(BTreeMap::new());
        sources.read_module(root, &[]);
        sources
    }

    fn read_module(&mut self, root: &Path, module: &[String]) {
        let stem = root.join(module.join("/"));
        let candidates = [stem.join("lib.rs"), stem.join("mod.rs"), stem.with_extension("rs")];
        let file = candidates.iter().find(|file| file.is_file()).unwrap_or_else(|| panic!("no file for {module:?}"));
        self.scan(root, module, fs::read_to_string(file).unwrap().parse().unwrap());
    }

    /// Works on tokens and not on syntax, so that it also sees inside macro calls.
    fn scan(&mut self, root: &Path, module: &[String], stream: TokenStream) {
        self.0.entry(module.to_vec()).or_default();
        let child = |name: &TokenTree| [module, &[name.to_string()]].concat();
        let tokens: Vec<_> = stream.into_iter().collect();
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            rest = match rest {
                [hash, attribute, item @ ..] if is(hash, "#") && is_cfg_test(attribute) => after_item(item),
                [keyword, name, end, after @ ..] if is(keyword, "mod") && is(end, ";") => {
                    self.read_module(root, &child(name));
                    after
                }
                [keyword, name, TokenTree::Group(body), after @ ..] if is(keyword, "mod") => {
                    self.scan(root, &child(name), body.stream());
                    after
                }
                [first, after @ ..]
                    if ["crate", "super", "self"].iter().any(|word| is(first, word))
                        && after_separator(after).is_some() =>
                {
                    read_path(module.to_vec(), rest, self.0.get_mut(module).unwrap())
                }
                [TokenTree::Group(group), after @ ..] => {
                    self.scan(root, module, group.stream());
                    after
                }
                _ => &rest[1..],
            };
        }
    }

    /// The child of `parent` that holds the path, or `mod` for an item of the parent itself. `None` outside the parent.
    fn layer_of<'a>(&self, parent: &[&str], path: &'a [String]) -> Option<&'a str> {
        let inside = path.get(..parent.len()).is_some_and(|start| start == parent);
        let child = path.get(..=parent.len()).filter(|child| self.0.contains_key(*child));
        inside.then(|| child.map_or("mod", |child| &child[parent.len()]))
    }

    fn violations(&self, parent: &[&str], layers: Layers) -> Vec<String> {
        let mut found = BTreeSet::new();
        for (index, (layer, allowed)) in layers.iter().enumerate() {
            for other in allowed.iter().filter(|other| !layers[..index].iter().any(|(above, _)| above == *other)) {
                found.insert(format!("{layer} may import {other}, which is not above it in the table"));
            }
            if !self.0.keys().any(|module| self.layer_of(parent, module) == Some(layer)) {
                found.insert(format!("{layer} is in the table, but there is no such module"));
            }
        }
        for (module, paths) in &self.0 {
            let Some(layer) = self.layer_of(parent, module) else { continue };
            let Some((_, allowed)) = layers.iter().find(|(name, _)| *name == layer) else {
                found.extend((layer != "mod").then(|| format!("{layer} has no row in the table")));
                continue;
            };
            for path in paths {
                if self.layer_of(parent, path).is_some_and(|other| other != layer && !allowed.contains(&other)) {
                    found.insert(format!("{} must not import {}", module.join("::"), path.join("::")));
                }
            }
        }
        found.into_iter().collect()
    }
}

fn is(token: &TokenTree, text: &str) -> bool {
    match token {
        TokenTree::Ident(name) => name == text,
        TokenTree::Punct(mark) => text.chars().eq([mark.as_char()]),
        TokenTree::Group(_) | TokenTree::Literal(_) => false,
    }
}

fn is_cfg_test(attribute: &TokenTree) -> bool {
    attribute.to_string().replace(' ', "") == "[cfg(test)]"
}

/// Skips one item, field or statement.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let is_body = |token: &TokenTree| matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace);
    let end = tokens.iter().position(|token| is(token, ";") || is(token, ",") || is_body(token));
    end.map_or(&[], |end| &tokens[end + 1..])
}

fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, after @ ..] if is(first, ":") && is(second, ":") => Some(after),
        _ => None,
    }
}

/// Follows the path that `tokens` start with, from `path` and into every `{..}` group. Returns the tokens after it.
fn read_path<'a>(mut path: ItemPath, tokens: &'a [TokenTree], found: &mut BTreeSet<ItemPath>) -> &'a [TokenTree] {
    let mut rest = tokens;
    match tokens {
        [TokenTree::Group(group), after @ ..] => {
            let members: Vec<_> = group.stream().into_iter().collect();
            for member in members.split(|token| is(token, ",")).filter(|member| !member.is_empty()) {
                read_path(path.clone(), member, found);
            }
            return after;
        }
        [TokenTree::Ident(name), after @ ..] => {
            match name.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                "self" => {}
                name => path.push(name.into()),
            }
            if let Some(more) = after_separator(after) {
                return read_path(path, more, found);
            }
            rest = after;
        }
        _ => {}
    }
    found.insert(path);
    rest
}

fn violations_in(files: &[(&str, &str)], parent: &[&str], layers: Layers) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let file = root.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, text).unwrap();
    }
    Sources::read(root.path()).violations(parent, layers)
}

#[test]
fn a_forbidden_import_is_found_however_it_is_written() {
    let check = |code| {
        let files = [("lib.rs", "mod high {} mod low;"), ("low/mod.rs", "mod inner;"), ("low/inner.rs", code)];
        violations_in(&files, &[], &[("low", &[]), ("high", &["low"])])
    };
    for code in [
        "use crate::high::Item;",
        "use crate::{low::{a, b}, high::{Item as Other}};",
        "use super::{a, super::high::Item};",
        "fn f() { println!(\"{}\", crate::high::Item::<u8>); }",
        "#[cfg(test)] use a::b; type T = Vec<super::super::high::Item>;",
    ] {
        assert_eq!(check(code), ["low::inner must not import high::Item"], "{code}");
    }
    for code in [
        "// crate::high::Item\nconst TEXT: &str = \"crate::high::Item\";",
        "#[cfg(test)] mod tests { use crate::high::Item; }",
        "mod deeper { use super::super::high::Item; }",
    ] {
        assert_eq!(check(code), [""; 0], "{code}");
    }
}

#[test]
fn a_table_must_be_complete_and_have_no_cycle() {
    let files = [("lib.rs", "mod outer { mod a { use super::Item; } mod b {} mod c {} mod d {} }")];
    let layers: Layers = &[("a", &["c"]), ("b", &["a"]), ("c", &["b"]), ("gone", &[])];
    let expected = [
        "a may import c, which is not above it in the table",
        "d has no row in the table",
        "gone is in the table, but there is no such module",
        "outer::a must not import outer::Item",
    ];
    assert_eq!(violations_in(&files, &["outer"], layers), expected);
}
