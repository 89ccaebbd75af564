//! The fixtures' tables, and a migration that is killed.

use std::{cell::RefCell, fs, path::Path};

use redb::{ReadableTableMetadata, TableHandle};
use tempfile::TempDir;

use super::*;
use crate::{
    engine::Engine,
    model::{OwnerName, TimelineRecord},
    notify,
    stored::{Schema, Stored, VERSION, define},
};

/// Adds what the store itself encodes to the schema.
pub fn describe(schema: &mut Schema) {
    let roots = [
        ("in log/", LogEntry::describe(schema)),
        ("in acknowledged", log::Lengths::describe(schema)),
        ("in a cluster's tables", rows::Head::describe(schema)),
        ("in the table of timelines", TimelineBlock::describe(schema)),
        ("in a block of timelines", Vec::<TimelineRecord>::describe(schema)),
        ("in a day or a block of usage", Vec::<crate::model::UsageIncrement>::describe(schema)),
        ("in a block of deeds", Vec::<crate::model::DeedRecord>::describe(schema)),
    ];
    for (place, form) in roots {
        define(schema, place, form);
    }
}

/// Copies the files of a folder, and unpacks those that are compressed.
fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for entry in walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap()) {
        let target = copy.path().join(entry.path().strip_prefix(folder).unwrap());
        if entry.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else if target.extension().is_some_and(|extension| extension == "zst") {
            let bytes = zstd::decode_all(fs::File::open(entry.path()).unwrap()).unwrap();
            fs::write(target.with_extension(""), bytes).unwrap();
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
    copy
}

fn fixture(version: u32) -> TempDir {
    copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/state/v{version}/folder")))
}

fn migration(after_step: &dyn Fn()) -> Migration<'_> {
    Migration {
        engine_rows: Engine::migrate_from_format_1,
        is_waste_row: Engine::is_waste_row,
        alert_row: notify::migrate_from_format_1,
        after_step,
    }
}

/// All that a folder holds, once it is opened.
#[derive(PartialEq)]
struct Dump {
    clusters: Vec<(ClusterRecord, Vec<Row>)>,
    timeline: Vec<TimelineRecord>,
    alerts: Vec<Row>,
    log: Vec<LogEntry>,
    damaged: bool,
}

fn dump(path: &Path, migration: &Migration) -> Dump {
    let folder = Folder::claim(path).unwrap();
    let Opened { store, alerts, clusters, first_segment, mut incident, .. } = open(&folder, migration).unwrap();
    let mut log = vec![];
    Log::open(&folder, first_segment, &mut incident, &mut |entry, _| {
        log.push(entry);
        Ok(())
    })
    .unwrap();
    let owner = OwnerName::new("team", "Job", "ended");
    let timeline = clusters.iter().flat_map(|cluster| store.timeline(cluster.epoch, &owner).unwrap()).collect();
    let with_rows = |cluster: ClusterRecord| {
        let mut rows = vec![];
        for group in RowGroup::ALL {
            let read = store.rows(cluster.epoch, group, |key, value| {
                rows.push((key.to_vec(), value.to_vec()));
                Ok(())
            });
            read.unwrap();
        }
        rows.sort();
        (cluster, rows)
    };
    let clusters = clusters.into_iter().map(with_rows).collect();
    Dump { clusters, timeline, alerts: alerts.load().unwrap(), log, damaged: incident.happened() }
}

#[test]
fn a_migration_that_is_killed_at_any_step_ends_the_same_when_it_is_run_again() {
    let (folder, killed) = (fixture(1), RefCell::new(vec![]));
    let whole = dump(folder.path(), &migration(&|| killed.borrow_mut().push(copy_of(folder.path()))));
    assert!(!whole.damaged && !whole.timeline.is_empty() && !whole.alerts.is_empty() && !whole.log.is_empty());
    assert!(killed.borrow().len() >= 12);
    for (step, folder) in killed.take().iter().enumerate() {
        assert!(dump(folder.path(), &migration(&|| {})) == whole, "killed after step {step}");
        assert!(!folder.path().join("draft").exists());
    }
}

#[test]
fn a_new_folder_that_is_killed_at_any_step_is_not_taken_for_a_damaged_one() {
    let (folder, killed) = (TempDir::new().unwrap(), RefCell::new(vec![]));
    let whole = dump(folder.path(), &migration(&|| killed.borrow_mut().push(copy_of(folder.path()))));
    assert!(!whole.damaged && killed.borrow().len() >= 6);
    assert!(killed.take().iter().all(|folder| dump(folder.path(), &migration(&|| {})) == whole));
}

#[test]
fn a_cluster_that_cannot_be_migrated_is_kept_aside_and_takes_no_other_with_it() {
    let (folder, whole) = (fixture(1), dump(fixture(1).path(), &migration(&|| {})));
    let engine_rows = |rows: Vec<Row>| {
        anyhow::ensure!(rows.len() < 50, "a row cannot be read");
        Engine::migrate_from_format_1(rows)
    };
    let mut rest = dump(folder.path(), &Migration { engine_rows, ..migration(&|| {}) });
    let lost = rest.clusters.iter().position(|(cluster, rows)| cluster.name == "saved" && rows.is_empty()).unwrap();
    rest.clusters[lost] = whole.clusters[lost].clone();
    assert!(rest == Dump { damaged: true, ..whole });
    let incident = fs::read_dir(folder.path().join("corrupt")).unwrap().next().unwrap().unwrap().path();
    assert!(incident.join("state.redb").exists());
}

fn assert_every_table_has_rows(path: &Path) {
    let check = |transaction: &redb::ReadTransaction| {
        for table in transaction.list_tables()? {
            assert!(!transaction.open_untyped_table(table.clone())?.is_empty()?, "{} is empty", table.name());
        }
        Ok(())
    };
    Database::open_as_it_is(path).unwrap().read(check).unwrap();
}

#[test]
fn the_fixture_of_format_1_has_rows_in_every_table() {
    let (folder, migrated) = (fixture(1), dump(fixture(1).path(), &migration(&|| {})));
    let path = folder.path().join("state.redb");
    assert_every_table_has_rows(&path);
    let (saved, _) = migrated.clusters.iter().find(|(cluster, _)| cluster.name == "saved").unwrap();
    let rows = Database::open_as_it_is(&path).unwrap().read(|old| v1::engine_rows(old, saved.epoch)).unwrap();
    assert_eq!(BTreeSet::from_iter(rows.iter().map(|(key, _)| key[0])), (1..=30).chain([254, 255]).collect());
}

#[test]
fn the_fixture_of_the_present_format_has_rows_in_every_table() {
    let folder = fixture(VERSION);
    assert_every_table_has_rows(&folder.path().join("state.redb"));
    assert_every_table_has_rows(&folder.path().join("alerts.redb"));
    let dump = dump(folder.path(), &migration(&|| {}));
    assert!(!dump.damaged && !dump.log.is_empty(), "fixtures/state/README.md says how to write the fixture again");
    let mut empty = Engine::describe_rows(&mut Schema::new());
    let rows: Vec<_> = dump.clusters.iter().flat_map(|(_, rows)| rows).collect();
    empty.retain(|table| !rows.iter().any(|(key, _)| Engine::table_of_row(key) == Some(table)));
    assert_eq!(empty, [""; 0], "tests/integration/serve/state/script.rs must fill these tables");
}
