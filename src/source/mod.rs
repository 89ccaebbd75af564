//! Where records come from, apart from HTTP and Kafka.

pub mod files;
pub mod replay;
pub mod tail;
pub mod watch;
