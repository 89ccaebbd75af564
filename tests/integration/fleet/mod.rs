//! Kafka, `forward`, and many clusters in one daemon.
//!
//! The Kafka tests run on librdkafka's mock cluster, or on the brokers in `KAFKA_BROKERS`.

#[cfg(feature = "kafka")]
mod broker;
mod forward;
#[cfg(feature = "kafka")]
mod group;
#[cfg(feature = "kafka")]
mod kafka;
pub mod log;
pub mod sidecar;

#[cfg(not(feature = "kafka"))]
#[test]
fn a_build_without_kafka_refuses_kafka_settings() {
    for command in ["serve", "forward"] {
        let args = [command, "--listen", "127.0.0.1:0", "--kafka-brokers", "127.0.0.1:1"];
        let output = crate::support::kueuewatch().args(args).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("Cargo feature `kafka`"), "{output:?}");
    }
}
