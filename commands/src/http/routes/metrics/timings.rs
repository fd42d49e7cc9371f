//! The series of where a shard's time goes, and of its queue.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use rota_engine::{NodeMetrics, Shard, TimeHistogram};

use super::page::Page;

pub fn add(page: &mut Page, shards: &[(Shard, NodeMetrics)]) {
    let mut histogram = |name, help, pick: fn(&NodeMetrics) -> &TimeHistogram| {
        let all = shards.iter().map(|(shard, metrics)| (*shard, pick(metrics).clone()));
        page.add(name, help, Histograms(all.collect()));
    };
    histogram("commit_seconds", "From a proposal with transactions to its commit", |of| &of.commit);
    histogram("view_seconds", "The time that a view took while work waited", |of| &of.view);
    histogram("sync_seconds", "The time to write to the journal and sync it", |of| &of.sync);
    histogram("apply_seconds", "The time to apply a block", |of| &of.apply);
    for (shard, metrics) in shards {
        let at = &vec![("shard", shard.to_string())];
        for (name, help, value) in [
            ("queued_submissions", "Submissions with no outcome yet", metrics.queued_submissions),
            ("queued_bytes", "The size of those submissions", metrics.queued_bytes),
        ] {
            page.gauge(name, help, at, value as f64);
        }
    }
}

/// The library's own histogram cannot be made from counts.
#[derive(Debug)]
struct Histograms(Vec<(Shard, TimeHistogram)>);

impl EncodeMetric for Histograms {
    fn encode(&self, mut encoder: MetricEncoder<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(shard, times)| {
            let buckets: Vec<_> = (times.buckets())
                .map(|(bound, count)| {
                    (bound.map_or(f64::INFINITY, |bound| bound.as_secs_f64()), count)
                })
                .collect();
            let (labels, sum) = ([("shard", shard.to_string())], times.sum().as_secs_f64());
            let mut series = encoder.encode_family(&labels)?;
            series.encode_histogram::<NoLabelSet>(sum, times.count(), &buckets, None)
        })
    }

    fn metric_type(&self) -> MetricType {
        MetricType::Histogram
    }
}
