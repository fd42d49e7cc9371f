//! Counts the faults that the stores report only through the log.

use std::fmt::Debug;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

const EVENTS: [&str; 9] = [
    "index_stalled",
    "parity_rebuilt",
    "pruning_blocked",
    "record_rewritten",
    "record_skipped",
    "scrub_failed",
    "sector_restored",
    "snapshot_waiting",
    "state_damaged",
];

type Counts = [AtomicU64; EVENTS.len()];

/// One for the process, as its subscriber is.
static COUNTS: OnceLock<Counts> = OnceLock::new();

/// A layer for the process's `tracing` subscriber, with which `/metrics` has `rota_storage_events_total`.
///
/// Filter the other layers one by one, since a global filter would hide events from this one too.
pub fn count_storage_events<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let counter = Counter(COUNTS.get_or_init(Counts::default));
    counter.with_filter(Targets::new().with_target("rota", Level::WARN))
}

/// Gives nothing unless they are being counted, since a zero would then be false.
pub(super) fn counts() -> impl Iterator<Item = (&'static str, u64)> {
    EVENTS.into_iter().zip(COUNTS.get().into_iter().flatten().map(|count| count.load(Relaxed)))
}

#[derive(Clone, Copy)]
struct Counter(&'static Counts);

impl<S: Subscriber> Layer<S> for Counter {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut Self(self.0));
    }
}

impl Visit for Counter {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "event"
            && let Some(place) = EVENTS.iter().position(|event| *event == value)
        {
            self.0[place].fetch_add(1, Relaxed);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}

#[cfg(test)]
mod tests {
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    #[test]
    fn only_the_event_field_of_rotas_own_lines_counts() {
        let subscriber = tracing_subscriber::registry().with(count_storage_events());
        tracing::subscriber::with_default(subscriber, || {
            tracing::error!(target: "rota_storage::journal", event = "sector_restored", "text");
            tracing::error!(target: "other", event = "scrub_failed");
            tracing::warn!(event = "peer_lost", peer = "state_damaged");
        });
        let risen: Vec<_> = counts().filter(|(_, count)| *count > 0).collect();
        assert_eq!((risen, counts().count()), (vec![("sector_restored", 1)], EVENTS.len()));
    }
}
