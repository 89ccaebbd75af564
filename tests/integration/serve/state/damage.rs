//! Damages each file of a state folder in turn, and checks what remains and what is said.

use tempfile::TempDir;

use super::*;
use crate::detection::lab::Lab;

/// The findings of the sound folder: two of each cluster in the checkpoint, and three of `east` in one log frame each.
const FINDINGS: [&str; 7] =
    ["east/ended", "east/log-1", "east/log-2", "east/log-3", "east/open", "west/ended", "west/open"];
const LOGGED: [&str; 3] = ["east/log-1", "east/log-2", "east/log-3"];

/// A state folder whose daemon was killed.
struct Sound {
    folder: TempDir,
    segment: PathBuf,
    /// Where each of the segment's three frames ends.
    frame_ends: Vec<usize>,
    /// The records of `east` that come next.
    next: Vec<String>,
}

fn config(receiver: &Receiver) -> String {
    json!({"alerts": {"receivers": [{"name": "hook", "webhook": {"url": receiver.url()}}]}}).to_string()
}

fn segment_of(folder: &Path) -> PathBuf {
    files(&folder.join("log")).pop().unwrap()
}

impl Sound {
    fn write() -> Self {
        let (folder, receiver) = (TempDir::new().unwrap(), Receiver::start());
        let mut daemon = on(folder.path()).config(&config(&receiver)).start();
        let [mut east, _] = ["east", "west"].map(|cluster| {
            let mut lab = Lab::new();
            lab.running_job("healthy");
            let [(_, ended), _] = ["ended", "open"].map(|name| lab.started_job(name, 1));
            lab.wait(400);
            lab.finish(ended, "Failed");
            lab.wait(1800);
            daemon.post_lines(&format!("/audit/{cluster}"), &script::take(&mut lab));
            lab
        });
        for cluster in ["east", "west"] {
            receiver.wait_for("firing", &[("cluster", cluster), ("owner", "open")]);
        }
        assert!(daemon.stop().success());

        daemon.restart();
        let frame_ends = ["log-1", "log-2", "log-3"].map(|name| {
            // Without a pod in the log, a daemon that has lost its checkpoint could not tell that pods are logged.
            east.running_job(&format!("beside-{name}"));
            east.started_job(name, 1);
            east.wait(20);
            daemon.post_lines("/audit/east", &script::take(&mut east));
            segment_of(folder.path()).metadata().unwrap().len() as usize
        });
        daemon.kill();
        assert!(frame_ends.is_sorted(), "a checkpoint came between the frames");
        east.wait(400);
        let segment = segment_of(folder.path()).strip_prefix(folder.path()).unwrap().to_owned();
        Self { folder, segment, frame_ends: frame_ends.into(), next: script::take(&mut east) }
    }

    /// Starts a daemon on a copy of the folder, after `damage`.
    fn start_after(&self, damage: impl FnOnce(&Path)) -> Restarted {
        let (folder, receiver) = (TempDir::new().unwrap(), Receiver::start());
        fs::create_dir(folder.path().join("log")).unwrap();
        for path in files(self.folder.path()) {
            fs::copy(&path, folder.path().join(path.strip_prefix(self.folder.path()).unwrap())).unwrap();
        }
        damage(folder.path());
        Restarted { daemon: on(folder.path()).config(&config(&receiver)).start(), receiver, folder }
    }
}

struct Restarted {
    daemon: Daemon,
    receiver: Receiver,
    folder: TempDir,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl Restarted {
    /// The findings of the sound folder that are gone.
    fn lost(&self) -> Vec<&'static str> {
        let report = self.daemon.report();
        let name = |found: &Value| format!("{}/{}", text(&found["cluster"]), text(&found["owner"]["name"]));
        let found: Vec<_> = report["findings"].as_array().unwrap().iter().map(name).collect();
        assert!(found.iter().all(|name| FINDINGS.contains(&name.as_str())), "{found:?}");
        FINDINGS.into_iter().filter(|name| !found.iter().any(|other| other == name)).collect()
    }

    /// The GPU seconds that a cluster wasted.
    fn waste(&self, cluster: &str) -> f64 {
        let waste = self.daemon.json(&format!("/api/v1/waste?cluster={cluster}"));
        waste["rows"].as_array().unwrap().iter().map(|row| row["seconds"].as_f64().unwrap()).sum()
    }

    fn has_timeline(&self, cluster: &str) -> bool {
        let response =
            self.daemon.get(&format!("/api/v1/timeline?cluster={cluster}&namespace=team&kind=Job&name=ended"));
        response.status() == 200 && response.json::<Value>().unwrap()["entries"] != json!([])
    }

    /// Nothing is lost, set aside or alerted on.
    #[track_caller]
    fn assert_unharmed(&self) {
        assert_eq!(self.lost(), [""; 0]);
        assert!(!self.daemon.logs().contains("ERROR") && !self.folder.path().join("corrupt").exists());
        assert_eq!(self.daemon.metric("kueuewatch_store_corruptions_total", &[]), 0.0);
    }

    /// The log, the metric and an alert all tell of the damage.
    #[track_caller]
    fn assert_says(&self, words: &str) {
        let logs = self.daemon.logs();
        assert!(logs.lines().any(|line| line.contains("ERROR") && line.contains(words)), "{words}\n{logs}");
        assert_eq!(self.daemon.metric("kueuewatch_store_corruptions_total", &[]), 1.0);
        let alert = self.receiver.wait_for("firing", &[("cause", "store-corrupt")]);
        assert!(alert["annotations"].to_string().contains(words), "{words}\n{alert}");
    }

    /// How many copies of a file were set aside.
    fn kept(&self, file: &Path) -> usize {
        files(&self.folder.path().join("corrupt")).iter().filter(|path| path.file_name() == file.file_name()).count()
    }

    /// After a clean stop, the same findings are there and no damage is found again.
    #[track_caller]
    fn assert_mended(mut self) {
        let (lost, errors) = (self.lost(), self.daemon.logs().matches("ERROR").count());
        assert!(self.daemon.stop().success());
        self.daemon.restart();
        assert_eq!((self.lost(), self.daemon.logs().matches("ERROR").count()), (lost, errors));
    }
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

/// Changes a bit in each place that holds these bytes. Pages that are no longer used hold some of them.
fn flip_in(path: &Path, needle: &[u8]) {
    edit(path, |bytes| {
        let places: Vec<_> = memchr::memmem::find_iter(bytes, needle).collect();
        assert!(!places.is_empty());
        places.into_iter().for_each(|place| bytes[place + needle.len() - 1] ^= 1);
    });
}

#[test]
fn damage_that_loses_nothing_costs_nothing() {
    let sound = Sound::write();
    sound.start_after(|_| {}).assert_unharmed();
    for (name, warns) in [("version", true), ("acknowledged", true), ("lock", false)] {
        for contents in [None, Some(&b""[..]), Some(b"0\n"), Some(b"\xff is no number")] {
            let restarted = sound.start_after(|folder| match contents {
                Some(contents) => fs::write(folder.join(name), contents).unwrap(),
                None => fs::remove_file(folder.join(name)).unwrap(),
            });
            restarted.assert_unharmed();
            assert_eq!(restarted.daemon.logs().contains(&format!("`{name}` was missing or unreadable")), warns);
        }
    }
    for stray in ["log/20260105", "log/202601050800", "log/x.bak", "notes.txt"] {
        let restarted = sound.start_after(|folder| fs::write(folder.join(stray), "stray").unwrap());
        restarted.assert_unharmed();
        assert!(restarted.folder.path().join(stray).exists());
    }
    sound.start_after(|folder| edit(&folder.join(&sound.segment), |bytes| bytes.extend([b'x'; 100]))).assert_unharmed();
}

#[test]
fn a_damaged_log_loses_only_its_bad_frames() {
    let sound = Sound::write();
    let (ends, segment) = (&sound.frame_ends, &sound.segment);
    type Change<'a> = &'a dyn Fn(&mut Vec<u8>);
    let changes: [(Change, &[&str]); 7] = [
        (&|bytes| bytes[100] ^= 1, &LOGGED[..1]),
        (&|bytes| bytes[ends[0] + 3] ^= 1, &LOGGED[1..2]),
        (&|bytes| bytes[ends[2] - 100] ^= 1, &LOGGED[2..]),
        (&|bytes| bytes.truncate(ends[1]), &LOGGED[2..]),
        (&|bytes| bytes.truncate(ends[0] + 100), &LOGGED[1..]),
        (&|bytes| bytes.fill(0), &LOGGED),
        (&Vec::clear, &LOGGED),
    ];
    for (change, lost) in changes {
        let restarted = sound.start_after(|folder| edit(&folder.join(segment), change));
        assert_eq!((restarted.lost(), restarted.kept(segment)), (lost.to_vec(), 1));
        assert!(restarted.waste("east") > 0.0 && restarted.has_timeline("east"));
        restarted.assert_says("Records that were acknowledged may be lost");
        restarted.assert_mended();
    }
    let removals: [&dyn Fn(&Path); 2] = [&|folder| fs::remove_file(folder.join(segment)).unwrap(), &|folder| {
        fs::remove_dir_all(folder.join("log")).unwrap()
    }];
    for remove in removals {
        let restarted = sound.start_after(remove);
        assert_eq!(restarted.lost(), LOGGED);
        restarted.assert_says("is missing");
        restarted.assert_mended();
    }
}

/// The lost frame could have held the pod whose absence makes the leak.
#[test]
fn a_lost_frame_is_a_gap_even_after_a_restart() {
    let sound = Sound::write();
    let confidence = |damage: &dyn Fn(&mut Vec<u8>)| {
        let mut restarted = sound.start_after(|folder| edit(&folder.join(&sound.segment), damage));
        assert!(restarted.daemon.stop().success());
        restarted.daemon.restart();
        // The records up to just after the leak is due.
        let due = time_of(&sound.next[0]) + chrono::Duration::seconds(270);
        let next: Vec<_> = sound.next.iter().filter(|line| time_of(line) < due).collect();
        restarted.daemon.post_lines("/audit/east", &next);
        let findings = restarted.daemon.report()["findings"].as_array().unwrap().clone();
        let leak = findings.into_iter().find(|found| found["owner"]["name"] == "log-1").unwrap();
        leak["state"] == "firing" && leak["confidence"] == "confirmed"
    };
    assert!(confidence(&|_| {}));
    assert!(!confidence(&|bytes| bytes[sound.frame_ends[2] - 100] ^= 1));
}

#[test]
fn a_database_that_is_gone_leaves_the_log_and_the_other_database() {
    let sound = Sound::write();
    type Change = fn(&mut Vec<u8>);
    let changes: [Option<Change>; 4] =
        [None, Some(Vec::clear), Some(|bytes| bytes[..4096].fill(0)), Some(|bytes| bytes.truncate(5000))];
    for change in changes {
        let damage = |name: &'static str| {
            move |folder: &Path| match change {
                Some(change) => edit(&folder.join(name), change),
                None => fs::remove_file(folder.join(name)).unwrap(),
            }
        };
        let restarted = sound.start_after(damage("state.redb"));
        assert_eq!(restarted.lost(), ["east/ended", "east/open", "west/ended", "west/open"]);
        restarted.assert_says("Every cluster's earlier findings, usage, waste and timelines are lost");
        restarted.receiver.wait_for("resolved", &[("cluster", "east"), ("owner", "open")]);
        restarted.assert_mended();

        let restarted = sound.start_after(damage("alerts.redb"));
        restarted.assert_says("Its copy takes its place");
        restarted.receiver.wait_for("firing", &[("cause", "store-corrupt")]);
        assert!(restarted.receiver.alerts().iter().all(|alert| alert["labels"]["owner"] != "open"));
        assert_eq!(restarted.lost(), [""; 0]);
        assert_eq!(sound.start_after(damage("alerts-copy.redb")).lost(), [""; 0]);

        let restarted = sound
            .start_after(|folder| ["alerts.redb", "alerts-copy.redb"].map(damage).iter().for_each(|it| it(folder)));
        assert_eq!(restarted.lost(), [""; 0]);
        restarted.assert_says("Alerts that still fire are sent again");
        restarted.receiver.wait_for("firing", &[("cluster", "west"), ("owner", "open")]);
        restarted.receiver.wait_for("resolved", &[("cluster", "west"), ("owner", "ended")]);
        restarted.assert_mended();
    }
}

#[test]
fn a_wrong_version_costs_nothing_and_a_log_that_is_left_alone_is_not_taken_for_a_new_folder() {
    let sound = Sound::write();
    assert_eq!(sound.start_after(|folder| fs::write(folder.join("version"), "1\n").unwrap()).lost(), [""; 0]);
    let others = ["version", "state.redb", "alerts.redb", "alerts-copy.redb", "acknowledged"];
    let restarted =
        sound.start_after(|folder| others.iter().for_each(|name| fs::remove_file(folder.join(name)).unwrap()));
    restarted.assert_says("The file state.redb is missing");
}

#[test]
fn one_damaged_alert_takes_no_other_with_it() {
    let restarted = Sound::write().start_after(|folder| {
        flip_in(&folder.join("alerts.redb"), b"open/east/");
        fs::remove_file(folder.join("alerts-copy.redb")).unwrap();
    });
    restarted.assert_says("The record of some alerts is lost");
    restarted.receiver.wait_for("firing", &[("cluster", "east"), ("owner", "open")]);
    assert!(
        restarted
            .receiver
            .alerts()
            .iter()
            .all(|alert| alert["labels"]["cluster"] != "west" || alert["status"] == "resolved")
    );
    assert_eq!((restarted.lost(), restarted.kept(Path::new("alerts.redb"))), (vec![], 1));
}

/// Every block of rows or of timelines begins with zstd's magic number. A bit is changed in one after another, until
/// each part of the database has been hit.
#[test]
fn a_damaged_block_costs_one_part_of_one_cluster() {
    let sound = Sound::write();
    let whole = sound.start_after(|_| {});
    // What the open leak wastes is not in the totals yet, and grows while the test runs.
    assert!(whole.waste("west") > 2000.0);
    let has_ended_waste = |restarted: &Restarted, cluster| {
        let open = restarted.daemon.json(&format!("/api/v1/findings?cluster={cluster}"))["findings"].clone();
        let open = open.as_array().unwrap().iter().filter(|found| found["state"] == "firing");
        let open: f64 = open.map(|found| found["wastedSeconds"]["nvidia.com/gpu"].as_f64().unwrap()).sum();
        restarted.waste(cluster) - open > 300.0
    };
    let bytes = fs::read(sound.folder.path().join("state.redb")).unwrap();
    let mut places: Vec<_> = memchr::memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd").collect();
    // Each page's first block comes before any page's second, since most pages hold only one part.
    let mut tried = BTreeMap::new();
    places.sort_by_cached_key(|place| *tried.entry(place / 4096).and_modify(|count| *count += 1).or_insert(0));
    let mut hit = BTreeSet::new();
    for place in places {
        if hit.len() == 5 {
            break;
        }
        let restarted = sound.start_after(|folder| edit(&folder.join("state.redb"), |bytes| bytes[place + 12] ^= 4));
        let mut losses = vec![];
        for cluster in ["east", "west"] {
            let findings = [format!("{cluster}/ended"), format!("{cluster}/open")];
            if restarted.lost() == findings {
                losses.push(format!("The objects and findings of cluster {cluster} are lost"));
            }
            if !has_ended_waste(&restarted, cluster) {
                losses.push(format!("The waste totals of cluster {cluster} are lost"));
            }
            if !restarted.has_timeline(cluster) {
                losses.push("Some timeline entries are lost".into());
            }
        }
        match &losses[..] {
            // The page was no longer in use, or the block held usage.
            [] => assert_eq!(restarted.lost(), [""; 0]),
            [loss] if hit.insert(loss.clone()) => {
                restarted.assert_says(loss);
                assert_eq!(restarted.kept(Path::new("state.redb")), 1);
                restarted.assert_mended();
            }
            [loss] => assert!(restarted.daemon.logs().contains(loss)),
            _ => panic!("one bit cost all this: {losses:?}"),
        }
    }
    assert_eq!(hit.len(), 5, "{hit:?}");
}

#[test]
fn what_was_set_aside_stays_and_its_alert_outlasts_a_crash() {
    let sound = Sound::write();
    let zero_header = |folder: &Path| edit(&folder.join("state.redb"), |bytes| bytes[..4096].fill(0));
    let mut restarted = sound.start_after(zero_header);
    restarted.daemon.kill();
    zero_header(restarted.folder.path());
    restarted.daemon.restart();
    restarted.daemon.kill();
    assert_eq!(restarted.kept(Path::new("state.redb")), 2);

    let receiver = Receiver::start();
    let _daemon = on(restarted.folder.path()).args(["--alert-webhook", &receiver.url()]).start();
    receiver.wait_for("firing", &[("cause", "store-corrupt")]);
}

#[test]
fn a_damaged_folder_of_format_1_is_migrated_as_far_as_it_can_be_read() {
    let clusters_after = |damage: &dyn Fn(&Path), words: &str| {
        let folder = fixture::unpack(1);
        damage(folder.path());
        let daemon = on(folder.path()).start();
        assert!(daemon.logs().contains(words) && files(&folder.path().join("corrupt")).len() == 2);
        let status = daemon.json("/api/v1/status");
        status["clusters"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cluster| text(&cluster["name"]).into())
            .collect::<Vec<String>>()
    };
    let in_log = |folder: &Path| edit(&segment_of(folder), |bytes| bytes[100] ^= 1);
    assert_eq!(clusters_after(&in_log, "are damaged or missing"), ["saved", "tailed", "watched"]);
    let in_database = |folder: &Path| edit(&folder.join("state.redb"), |bytes| bytes[..4096].fill(0));
    assert_eq!(clusters_after(&in_database, "of format 1 cannot be read"), ["logged", "watched"]);
}
