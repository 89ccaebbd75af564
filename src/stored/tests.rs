//! Keeps the stored encoding from changing unnoticed.

use std::{env, fs, path::Path};

use super::{Schema, Stored, VERSION, define};
use crate::{
    decode,
    engine::{Engine, ServerClocks},
    notify, source, store,
};

/// One line for each form, and one for each place that holds a form.
fn present_schema() -> String {
    let mut schema = Schema::new();
    store::tests::describe(&mut schema);
    Engine::describe_rows(&mut schema);
    notify::describe_rows(&mut schema);
    decode::forwarded::describe(&mut schema);
    let position = source::tail::Position::describe(&mut schema);
    define(&mut schema, "in the position of --tail", position);
    let clocks = ServerClocks::describe(&mut schema);
    define(&mut schema, "in the position of the clocks", clocks);
    schema.iter().map(|(name, definition)| format!("{name}: {definition}\n")).collect()
}

#[test]
fn the_stored_format_is_the_one_of_its_version() {
    let name = format!("fixtures/state/v{VERSION}/schema.txt");
    let (path, present) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(&name), present_schema());
    if env::var_os("UPDATE_STORED_FORMAT").is_some() {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, &present).unwrap();
    }
    let committed = fs::read_to_string(&path).unwrap_or_default();
    let only_in = |one: &str, other: &str, sign: char| -> String {
        let lines = one.lines().filter(|line| !other.lines().any(|other| other == *line));
        lines.map(|line| format!("{sign} {line}\n")).collect()
    };
    assert!(
        present == committed,
        "The stored encoding differs from {name}:\n\n{}{}\n\
         If a release has written version {VERSION}, raise stored::VERSION and migrate from it. Only for a version that \
         no release has written may the schema and its fixture be written again:\n\n    \
         UPDATE_STORED_FORMAT=1 cargo test --lib --test integration stored_format\n",
        only_in(&committed, &present, '-'),
        only_in(&present, &committed, '+'),
    );
}
