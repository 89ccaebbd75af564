//! Amounts of resources in the units that people use.

use super::is_gpu;

fn is_in_bytes(resource: &str) -> bool {
    resource == "memory" || resource.ends_with("storage") || resource.starts_with("hugepages-")
}

/// Base units times seconds as hours of the unit that people use, and the name of that.
pub fn in_hours(resource: &str, seconds: f64) -> (f64, &'static str) {
    let hours = seconds / 3600.0;
    match resource {
        "cpu" => (hours, "CPU-hours"),
        _ if is_in_bytes(resource) => (hours / f64::from(1 << 30), "GiB-hours"),
        _ if is_gpu(resource) => (hours, "GPU-hours"),
        _ => (hours, "hours"),
    }
}

/// Such as `4 GPUs`, `0.5 CPUs` or `2.0 GiB of memory`.
pub fn amount_in_words(resource: &str, amount: f64) -> String {
    let (number, plural) = ((amount * 1000.0).round() / 1000.0, if amount == 1.0 { "" } else { "s" });
    match resource {
        "cpu" => format!("{number} CPU{plural}"),
        _ if is_in_bytes(resource) => format!("{} of {resource}", bytesize::ByteSize::b(amount as u64)),
        _ if resource.ends_with("/gpu") => format!("{number} GPU{plural}"),
        _ => format!("{number} {resource}"),
    }
}
