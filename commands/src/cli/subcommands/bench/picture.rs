//! Rate and latency over time, as SVG. It has no background, and its colours have a contrast of
//! about 4 to 1 on both white and black, so it needs no knowledge of the page around it.

use super::record::Event;
use super::report::{Point, Report};

const INK: &str = "#767d87";
const BLUE: &str = "#2f7de1";
const ORANGE: &str = "#c4661f";
const RED: &str = "#e0474c";
const GREEN: &str = "#2a914b";

/// A column's width, its plots' width, and their left margin.
const COLUMN: f64 = 460.0;
const WIDTH: f64 = 380.0;
const LEFT: f64 = 62.0;
/// A plot's height, and where the two begin.
const HEIGHT: f64 = 130.0;
const RATE_TOP: f64 = 116.0;
const LATENCY_TOP: f64 = 286.0;
const BOTTOM: f64 = LATENCY_TOP + HEIGHT;

/// The same for both runs, so that they can be compared.
struct Scales {
    seconds: f64,
    rate_step: f64,
    /// Powers of ten, in milliseconds.
    decades: (i32, i32),
}

pub fn draw(report: &Report) -> String {
    let runs: Vec<_> = [report].into_iter().chain(report.without_suspension.as_deref()).collect();
    let latencies = || runs.iter().flat_map(|run| &run.timeline).filter_map(|one| one.latency_ms);
    let low = latencies().map(|ms| ms.p50).fold(10.0, f64::min).max(0.1).log10().floor();
    let high = latencies().map(|ms| ms.p99).fold(100.0, f64::max).log10().ceil();
    let scales = Scales {
        seconds: report.seconds.into(),
        // Room for twice the load. The burst after a stall may be far higher, and is cut off.
        rate_step: round_up(f64::from(report.offered_rate) / 2.0),
        decades: (low as i32, high as i32),
    };
    let Report { validators, offered_rate, transaction_bytes, .. } = report;
    let title =
        format!("{validators} validators, {offered_rate} tx/s of {transaction_bytes} bytes");
    let (width, height) = (COLUMN * runs.len() as f64, BOTTOM + 44.0);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' role='img' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='12'>\n\
         <title>Rate and latency over time: {title}</title>\n"
    );
    for (index, run) in runs.iter().enumerate() {
        let heading = match (runs.len(), index) {
            (1, _) => "Rate and latency",
            (_, 0) => "With suspension",
            _ => "With suspension off",
        };
        svg += &format!(
            "<g transform='translate({})'>\n\
             <text y='20' fill='{INK}' font-size='15' font-weight='bold'>{heading}</text>\n",
            LEFT + COLUMN * index as f64
        );
        svg += &text(0.0, 38.0, "start", INK, &title);
        svg += &[scales.axes(), scales.marks(run), scales.curves(run)].concat();
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

impl Scales {
    fn x(&self, second: f64) -> f64 {
        WIDTH * second / self.seconds
    }

    fn rate_y(&self, rate: f64) -> f64 {
        RATE_TOP + HEIGHT * (1.0 - (rate / (4.0 * self.rate_step)).min(1.0))
    }

    fn latency_y(&self, ms: f64) -> f64 {
        let (low, high) = (f64::from(self.decades.0), f64::from(self.decades.1));
        BOTTOM - HEIGHT * ((ms.log10() - low) / (high - low)).max(0.0)
    }

    fn axes(&self) -> String {
        let rule = |y: f64, label: String| {
            format!("<path d='M0 {y:.1}H{WIDTH}' stroke='{INK}' opacity='.3'/>\n")
                + &text(-6.0, y + 4.0, "end", INK, &label)
        };
        let mut svg = text(WIDTH, RATE_TOP - 8.0, "end", BLUE, "committed tx/s");
        for rate in (0..=4).map(|step| f64::from(step) * self.rate_step) {
            let label = if rate < 1e3 { rate.to_string() } else { format!("{}k", rate / 1e3) };
            svg += &rule(self.rate_y(rate), label);
        }
        svg += &text(WIDTH - 32.0, LATENCY_TOP - 8.0, "end", BLUE, "latency p50");
        svg += &text(WIDTH, LATENCY_TOP - 8.0, "end", ORANGE, "p99");
        for ms in (self.decades.0..=self.decades.1).map(|power| 10f64.powi(power)) {
            let label = if ms < 1e3 { format!("{ms} ms") } else { format!("{} s", ms / 1e3) };
            svg += &rule(self.latency_y(ms), label);
        }
        for second in (0..=self.seconds as u32).step_by(round_up(self.seconds / 8.0) as usize) {
            svg += &text(self.x(second.into()), BOTTOM + 17.0, "middle", INK, &second.to_string());
        }
        svg + &text(WIDTH / 2.0, BOTTOM + 35.0, "middle", INK, "seconds")
    }

    fn marks(&self, run: &Report) -> String {
        let mut svg = String::new();
        let mut labelled: Vec<(Event, f64)> = Vec::new();
        for mark in run.events.iter().filter(|mark| (0.0..self.seconds).contains(&mark.second)) {
            let (colour, y) = match mark.event {
                Event::Kill => (RED, 60.0),
                Event::Restart => (INK, 60.0),
                Event::Suspend => (ORANGE, 76.0),
                Event::Resume => (GREEN, 92.0),
                Event::CaughtUp => continue,
            };
            let x = self.x(mark.second);
            svg += &format!(
                "<path d='M{x:.1} {}V{BOTTOM}' stroke='{colour}' stroke-dasharray='4 3'/>\n",
                y + 4.0
            );
            // Several victims share one label.
            if !labelled.iter().any(|(event, at)| *event == mark.event && x - at < 56.0) {
                svg += &text(x, y, "middle", colour, mark.event.label());
                labelled.push((mark.event, x));
            }
        }
        svg
    }

    /// A point without a value leaves a gap, and one between two gaps shows as a dot.
    fn curves(&self, run: &Report) -> String {
        let curve = |colour: &str, y: &dyn Fn(&Point) -> Option<f64>| {
            let (mut path, mut is_joined) = (String::new(), false);
            for point in &run.timeline {
                let place = y(point).map(|y| format!("{:.1} {y:.1}", self.x(point.second)));
                match &place {
                    Some(place) if is_joined => path += &format!("L{place}"),
                    Some(place) => path += &format!("M{place}m-1 0h2"),
                    None => {}
                }
                is_joined = place.is_some();
            }
            format!(
                "<path d='{path}' fill='none' stroke='{colour}' stroke-width='2' \
                 stroke-linecap='round' stroke-linejoin='round'/>\n"
            )
        };
        curve(BLUE, &|point| Some(self.rate_y(point.rate)))
            + &curve(ORANGE, &|point| Some(self.latency_y(point.latency_ms?.p99)))
            + &curve(BLUE, &|point| Some(self.latency_y(point.latency_ms?.p50)))
    }
}

/// `label` is never a user's text, so it needs no escaping.
fn text(x: f64, y: f64, anchor: &str, colour: &str, label: &str) -> String {
    format!("<text x='{x:.1}' y='{y:.1}' text-anchor='{anchor}' fill='{colour}'>{label}</text>\n")
}

/// The next of 1, 2, 5, 10, 20 and so on.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powi(value.max(1.0).log10() as i32);
    [1.0, 2.0, 5.0].into_iter().find(|step| step * power >= value).unwrap_or(10.0) * power
}
