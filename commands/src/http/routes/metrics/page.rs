//! The series of one scrape, and their text.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

pub type Labels = Vec<(&'static str, String)>;

/// Families by name and help. A name gets the prefix `rota_`, unless it starts with `process_`.
#[derive(Default)]
pub struct Page {
    gauges: BTreeMap<[&'static str; 2], Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: BTreeMap<[&'static str; 2], Family<Labels, Counter>>,
    registry: Registry,
}

impl Page {
    pub fn gauge(
        &mut self,
        name: &'static str,
        help: &'static str,
        at: &Labels,
        value: impl Into<f64>,
    ) {
        self.gauges.entry([name, help]).or_default().get_or_create(at).set(value.into());
    }

    pub fn count(&mut self, name: &'static str, help: &'static str, at: &Labels, value: u64) {
        self.counters.entry([name, help]).or_default().get_or_create(at).inc_by(value);
    }

    /// Adds a whole metric.
    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        let prefix = if name.starts_with("process_") { "" } else { "rota_" };
        self.registry.register(format!("{prefix}{name}"), help, metric);
    }

    pub fn open_metrics(mut self) -> String {
        for ([name, help], family) in std::mem::take(&mut self.gauges) {
            self.add(name, help, family);
        }
        for ([name, help], family) in std::mem::take(&mut self.counters) {
            self.add(name, help, family);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)
            .expect("a string takes any text");
        text
    }

    /// The same samples in Prometheus's older format, in which the help and type of a counter go
    /// by its name with `_total`.
    pub fn prometheus_text(self) -> String {
        let text = self.open_metrics();
        let counters: Vec<_> = (text.lines())
            .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"))
            .collect();
        let lines = text.lines().map(|line| match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["#", kind, name, rest] if counters.contains(&name) => {
                format!("# {kind} {name}_total {rest}\n")
            }
            _ => format!("{line}\n"),
        });
        lines.collect()
    }
}
