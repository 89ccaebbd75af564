//! Kafka: the daemon's source, and the producer behind `forward`.

cfg_select! {
    feature = "kafka" => {
        mod client;
        mod clusters;
        mod group;
        mod reader;
        mod merge;
        mod message;
        mod producer;
        mod source;
        mod survey;

        pub use client::check;
        pub use producer::Producer;
        pub use source::run;
    }
    _ => {
        mod absent;

        pub use absent::{Producer, check, run};
    }
}
