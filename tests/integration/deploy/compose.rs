//! `docker-compose.yml`.

use std::process::Command;

use serde_json::Value;

use super::{items, output_of, read, repository, text};

fn services() -> Value {
    let mut compose = Command::new("docker-compose");
    compose.arg("--file").arg(repository("docker-compose.yml")).args(["config", "--format", "json"]);
    serde_json::from_str::<Value>(&output_of(&mut compose)).unwrap()["services"].take()
}

#[test]
#[ignore = "needs docker-compose, promtool and amtool"]
fn it_is_valid_with_pinned_images_health_checks_and_ports_on_loopback() {
    let services = services();
    let (dockerfile, flat) = (read("deploy/Dockerfile"), tempfile::tempdir().unwrap());
    for (name, service) in services.as_object().unwrap() {
        match service["image"].as_str() {
            Some(image) => assert_eq!(image.split_once(':').unwrap().1.split('.').count(), 3, "{image}"),
            None => assert!(dockerfile.contains(&format!(" AS {}\n", text(&service["build"]["target"])))),
        }
        for port in service["ports"].as_array().into_iter().flatten() {
            assert_eq!(port["host_ip"], "127.0.0.1", "{name}");
            assert!(service["healthcheck"].is_object(), "{name}");
        }
        for source in service["volumes"].as_array().into_iter().flatten().filter_map(|volume| volume["source"].as_str())
        {
            assert!(std::fs::exists(source).unwrap(), "{name} mounts {source}");
        }
    }
    for volume in ["prometheus", "alertmanager"].iter().flat_map(|name| items(&services[name]["volumes"])) {
        let name = text(&volume["target"]).rsplit('/').next().unwrap();
        std::fs::copy(text(&volume["source"]), flat.path().join(name)).unwrap();
    }
    output_of(Command::new("promtool").args(["check", "config", "prometheus.yml"]).current_dir(&flat));
    output_of(Command::new("amtool").args(["check-config", "alertmanager.yml"]).current_dir(&flat));
}

#[cfg(feature = "kafka")]
#[test]
#[ignore = "needs docker-compose"]
fn the_feeder_and_the_daemon_work_together_as_it_starts_them() {
    use super::container::Container;
    use crate::support::{Process, eventually, kueuewatch, receiver::Receiver};

    let services = services();
    let (kafka, alertmanager) = (rdkafka::mocking::MockCluster::new(1).unwrap(), Receiver::start());
    let topic = items(&services["topic"]["command"]).iter().find_map(|arg| text(arg).strip_prefix("--topic="));
    kafka.create_topic(topic.unwrap(), 6, 1).unwrap();
    let [daemon, feeder] = ["kueuewatch", "feeder"].map(|name| {
        let mut container = Container::new(&services[name]["command"]);
        container.replace("kafka:19092", &kafka.bootstrap_servers());
        container.replace("http://alertmanager:9093", alertmanager.url().trim_end_matches('/'));
        for volume in items(&services[name]["volumes"]) {
            match volume["source"].as_str() {
                Some(source) => container.mount(&volume["target"], source.as_ref()),
                None => container.mount_files(&volume["target"], &[]),
            }
        }
        container
    });
    assert!(text(&services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]).contains("//kafka:19092"));
    let running = daemon.daemon().start();
    let check = text(items(&services["kueuewatch"]["healthcheck"]["test"]).last().unwrap());
    let check = check.strip_prefix("http://127.0.0.1:9797").unwrap();
    eventually("the health check to pass", || running.get(check).status().is_success().then_some(()));

    let started = chrono::Utc::now();
    let _feeder = Process::spawn(kueuewatch().arg("forward").args(feeder.args("forward")));
    let clock = eventually("the replay to arrive", || {
        let cluster = running.json("/api/v1/status")["clusters"][0].clone();
        cluster["clock"].as_str().filter(|_| cluster["name"] == "demo")?.parse::<chrono::DateTime<chrono::Utc>>().ok()
    });
    assert!((clock - started).abs() < chrono::Duration::minutes(5), "{clock} is not the present");
}
