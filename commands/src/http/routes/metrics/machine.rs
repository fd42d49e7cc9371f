//! The series of the process and its disks.

use std::path::Path;
use std::process;

use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use rota_engine::Shard;

use super::page::Page;
use crate::config::data_path;
use crate::system::{self, Disk, ProcessFigures};

/// Under the names that every Prometheus client uses.
pub fn add_process(page: &mut Page) {
    let Some(figures) = ProcessFigures::of(process::id()) else { return };
    page.add("process_cpu_seconds", "User and system time", ConstCounter::new(figures.cpu_seconds));
    page.add("process_start_time_seconds", "Since 1970", ConstGauge::new(figures.start_time));
    let open = system::open_descriptors().map(|count| count as u64);
    for (name, help, value) in [
        ("process_resident_memory_bytes", "Resident memory", Some(figures.resident_bytes)),
        ("process_virtual_memory_bytes", "Virtual memory", Some(figures.virtual_bytes)),
        ("process_threads", "Threads", Some(figures.threads)),
        ("process_open_fds", "Open file descriptors", open),
        ("process_max_fds", "The limit on file descriptors", figures.max_descriptors),
    ] {
        value.into_iter().for_each(|value| page.add(name, help, ConstGauge::new(value as f64)));
    }
}

pub fn add_disk(page: &mut Page, home: &Path, shard: Shard) {
    let (dir, at) = (data_path(home, shard), &vec![("shard", shard.to_string())]);
    let Ok(disk) = Disk::of(&dir) else { return };
    for (name, help, value) in [
        ("data_bytes", "The disk space that the shard's data takes", system::bytes_under(&dir)),
        ("disk_free_bytes", "The free space on the disk that holds it", disk.free_bytes),
        ("disk_size_bytes", "The size of that disk", disk.size_bytes),
    ] {
        page.gauge(name, help, at, value as f64);
    }
}
