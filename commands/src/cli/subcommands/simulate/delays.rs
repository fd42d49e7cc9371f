//! A table of the delays between validators, as a spreadsheet saves it.
//!
//! It is a grid with senders down the side and receivers across the top, or a list under the
//! headings `from`, `to` and one for the delay.

use std::time::Duration;

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::cli::support::units::time;

/// By sender and receiver.
pub type Delays = Vec<Vec<Duration>>;

/// The one-way delays between the validators called `names`. A direction that the table leaves out
/// is as slow as the opposite one.
pub fn parse(text: &str, names: &[&str]) -> Result<Delays, String> {
    let ((line, header), rows, delimiter) = (b",;\t".iter())
        .find_map(|delimiter| {
            let mut rows = rows(text, *delimiter);
            let header = rows.find(|(_, row)| Layout::is_header(row, names))?;
            Some((header, rows, *delimiter))
        })
        .ok_or_else(|| {
            format!(
                "no row is a header: start with \"from,to,delay\", or with a corner cell and then \
                 the validators' names, such as {:?}",
                names[0]
            )
        })?;
    let at_header = |cause| format!("line {line}: {cause}");
    let layout = Layout::new(&header, names).map_err(at_header)?;
    let titles = text.lines().take(line as usize - 1);
    let description: Vec<_> = titles.chain([&header[layout.described_by()]]).collect();
    let notation = Notation::new(&description.join(" "), delimiter).map_err(at_header)?;
    let given = vec![vec![None; names.len()]; names.len()];
    let mut table = Table { names, layout, notation, given };
    for (line, row) in rows {
        table.add_row(&header, &row).map_err(|cause| format!("line {line}: {cause}"))?;
    }
    table.complete()
}

/// The rows that are not blank, with their line numbers.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
    let records = builder.from_reader(text.as_bytes()).into_records();
    let records = records.map(|row| row.expect("text in memory can be read in rows of any length"));
    records.filter(|row| row.iter().any(|cell| !cell.is_empty())).map(move |row| {
        // The reader's position is before the line ends that it skipped.
        let (line, byte) = row.position().map_or((1, 0), |at| (at.line(), at.byte() as usize));
        let skipped = text.as_bytes()[byte..].iter().take_while(|byte| b"\r\n".contains(byte));
        (line + skipped.filter(|byte| **byte == b'\n').count() as u64, row)
    })
}

/// Case counts only between names that differ in nothing else.
fn index(names: &[&str], name: &str) -> Result<usize, String> {
    let mut alike = (0..names.len()).filter(|at| names[*at].to_lowercase() == name.to_lowercase());
    let only = alike.next().filter(|_| alike.next().is_none());
    let index = names.iter().position(|one| *one == name).or(only);
    index.ok_or_else(|| format!("the committee has no validator called {name:?}"))
}

fn says(text: &str, words: &[&str]) -> bool {
    text.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|word| words.contains(&word))
}

/// Which column holds what.
#[derive(Clone, Copy)]
enum Layout {
    List {
        from: usize,
        to: usize,
        delay: usize,
    },
    /// Each column after `from` is a receiver's.
    Grid {
        from: usize,
    },
}

impl Layout {
    fn is_header(row: &StringRecord, names: &[&str]) -> bool {
        Self::ends(row).is_some() || Self::corner(row, names).is_some()
    }

    fn ends(row: &StringRecord) -> Option<(usize, usize)> {
        let column = |heading| row.iter().position(|cell| cell.eq_ignore_ascii_case(heading));
        column("from").zip(column("to"))
    }

    fn corner(row: &StringRecord, names: &[&str]) -> Option<usize> {
        row.iter().position(|cell| index(names, cell).is_ok())?.checked_sub(1)
    }

    fn new(header: &StringRecord, names: &[&str]) -> Result<Self, String> {
        let headings = header.iter().enumerate().filter(|(_, heading)| !heading.is_empty());
        if let Some((from, to)) = Self::ends(header) {
            let mut others: Vec<_> =
                headings.filter(|(column, _)| ![from, to].contains(column)).collect();
            if others.len() > 1 {
                others.retain(|(_, heading)| says(heading, &["delay", "latency", "rtt", "ping"]));
            }
            return match others[..] {
                [(delay, _)] => Ok(Self::List { from, to, delay }),
                _ => Err("exactly one column must be headed \"delay\" or \"rtt\"".into()),
            };
        }
        let from = Self::corner(header, names).expect("a header is a list's or a grid's");
        let mut receivers = headings.filter(|(column, _)| *column > from);
        receivers.try_for_each(|(_, name)| index(names, name).map(drop))?;
        Ok(Self::Grid { from })
    }

    /// The column whose heading tells what the delays are.
    fn described_by(self) -> usize {
        let (Self::List { delay: column, .. } | Self::Grid { from: column }) = self;
        column
    }
}

struct Table<'a> {
    names: &'a [&'a str],
    layout: Layout,
    notation: Notation,
    given: Vec<Vec<Option<Duration>>>,
}

impl Table<'_> {
    fn add_row(&mut self, header: &StringRecord, row: &StringRecord) -> Result<(), String> {
        let heading = |column| header.get(column).unwrap_or_default();
        let cell = |column| row.get(column).unwrap_or_default();
        let (Layout::List { from, .. } | Layout::Grid { from }) = self.layout;
        let mut filled = (from + 1..row.len()).filter(|column| !cell(*column).is_empty());
        if let Some(column) = filled.clone().find(|column| heading(*column).is_empty()) {
            return Err(format!("{:?} is in a column without a heading", cell(column)));
        }
        let sender = index(self.names, cell(from))?;
        match self.layout {
            Layout::List { to, delay, .. } => self.add(sender, cell(to), cell(delay)),
            Layout::Grid { .. } => {
                filled.try_for_each(|column| self.add(sender, heading(column), cell(column)))
            }
        }
    }

    fn add(&mut self, from: usize, receiver: &str, cell: &str) -> Result<(), String> {
        let (to, sender) = (index(self.names, receiver)?, self.names[from]);
        if from == to {
            return Ok(());
        }
        let place = || format!("the delay from {sender:?} to {receiver:?}");
        let delay = self
            .notation
            .read(cell)
            .map_err(|cause| format!("{} is {cell:?}: {cause}", place()))?;
        match self.given[from][to].replace(delay) {
            Some(earlier) if earlier != delay => Err(format!("{} is given twice", place())),
            _ => Ok(()),
        }
    }

    fn complete(&self) -> Result<Delays, String> {
        let Self { names, given, .. } = self;
        let delay = |from: usize, to: usize| {
            let delay = given[from][to].or(given[to][from]);
            delay.or((from == to).then_some(Duration::ZERO)).ok_or_else(|| {
                format!("there is no delay between {:?} and {:?}", names[from], names[to])
            })
        };
        (0..names.len()).map(|from| (0..names.len()).map(|to| delay(from, to)).collect()).collect()
    }
}

/// What the titles, the heading of the delays and the file's delimiter, say of the cells.
struct Notation {
    is_in_milliseconds: bool,
    is_round_trip: bool,
    /// The marks that could group thousands. Spreadsheets with decimal commas save semicolons.
    grouping: &'static [char],
}

impl Notation {
    fn new(description: &str, delimiter: u8) -> Result<Self, String> {
        let is_round_trip = says(description, &["rtt", "rtts", "ping", "round", "roundtrip"]);
        if is_round_trip && says(description, &["way", "half"]) {
            return Err(
                "the headings speak of both one-way delays and round trips: keep one".into()
            );
        }
        Ok(Self {
            is_in_milliseconds: says(description, &["ms", "milliseconds"]),
            is_round_trip,
            grouping: if delimiter == b';' { &[',', '.'] } else { &[','] },
        })
    }

    fn read(&self, cell: &str) -> Result<Duration, String> {
        let (number, unit) = cell.split_at(cell.trim_end_matches(char::is_alphabetic).len());
        let number = number.trim();
        let value = number.replace(',', ".").parse::<f64>().ok().filter(|value| *value >= 0.0);
        let value = value.ok_or("write a time such as 40ms")?;
        let groups = number.split_once(self.grouping);
        if groups.is_some_and(|(whole, rest)| whole != "0" && rest.len() == 3) {
            return Err("its mark could be decimal or group thousands; round it".into());
        }
        let unit = match unit {
            "" if self.is_in_milliseconds => "ms",
            "" => return Err("give it a unit, as in 40ms, or put \"ms\" in its heading".into()),
            unit => unit,
        };
        let delay = time(&format!("{value}{unit}"))?;
        Ok(if self.is_round_trip { delay / 2 } else { delay })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 3] = ["oslo", "são paulo", "lima"];
    const GRID: &str = "ms,oslo,são paulo,lima\noslo,0,100,120.5\nsão paulo,90,0,30\nlima,,,0\n";

    #[test]
    fn every_usual_form_of_a_table_gives_the_same_delays() {
        let micros = [[0, 100_000, 120_500], [90_000, 0, 30_000], [120_500, 30_000, 0]];
        let expected: Delays = micros.map(|row| row.map(Duration::from_micros).to_vec()).into();
        for text in [
            GRID.into(),
            format!("\u{feff}{}", GRID.replace('\n', "\r\n")),
            GRID.replace(',', " , "),
            GRID.to_uppercase(),
            GRID.replace("120.5", "1.205E+02"),
            GRID.replace(',', "\t"),
            GRID.replace(',', ";").replace('.', ","),
            GRID.replace("são paulo", "\"são paulo\"").replace('\n', ",\n"),
            format!("Measured in May,,,\n,,,\n{GRID}\n,,,\n"),
            GRID.lines().map(|line| format!(",{line}\n")).collect(),
            "Ping times in ms\ntime,to,from\n200,são paulo,oslo\n180,oslo,são paulo\n\
             241,oslo,lima\n60,lima,são paulo"
                .into(),
            ",lima,são paulo,oslo\nsão paulo,30 ms,-,90ms\noslo,120500us,0.1s".into(),
            "\u{feff}From,To,RTT (ms),note\noslo,são paulo,200\nsão paulo,oslo,180\n\
             lima,oslo,241,by cable\nlima,são paulo,60"
                .into(),
        ] {
            assert_eq!(parse(&text, &NAMES).as_ref(), Ok(&expected), "{text}");
        }
    }

    #[test]
    fn a_table_that_leaves_a_doubt_is_refused_with_the_cause() {
        for (text, cause) in [
            (GRID.replace("ms", ""), "line 2: the delay from \"oslo\" to \"são paulo\" is \"100\""),
            (GRID.replace("ms", "seconds"), "give it a unit"),
            (GRID.replace("120.5", "\"1,205\""), "decimal or group thousands"),
            (GRID.replace(',', ";").replace("120.5", "1.205"), "decimal or group thousands"),
            (GRID.replace("120.5", "120,5"), "line 2: \"5\" is in a column without a heading"),
            (GRID.replace("120.5", "-1"), "a time such as 40ms"),
            (GRID.replace("120.5", "n/a"), "a time such as 40ms"),
            (GRID.replace("120.5", ""), "no delay between \"oslo\" and \"lima\""),
            (GRID.replacen("lima", "quito", 1), "line 1: the committee has no validator"),
            (format!("{GRID}\nrome,1").replace('\n', "\r\n"), "line 6: the committee has no"),
            (
                format!("{GRID}oslo,0,70"),
                "line 5: the delay from \"oslo\" to \"são paulo\" is given",
            ),
            (GRID.replace("ms", "half RTT (ms)"), "both one-way delays and round trips"),
            ("from,to,min rtt,max rtt".into(), "exactly one column"),
            ("oslo,lima,40ms".into(), "no row is a header"),
            (String::new(), "no row is a header"),
        ] {
            let error = parse(&text, &NAMES).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
        assert_eq!(index(&["ab", "AB"], "AB"), Ok(1));
        assert!(index(&["ab", "AB"], "Ab").is_err());
    }
}
