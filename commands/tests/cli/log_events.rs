//! Every log line in the source against the manual's tables: its event, its level and its fields.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const CRATES: [&str; 4] = ["commands", "engine", "storage", "transport"];
const PAGES: [&str; 3] = ["monitoring", "sharding", "signer"];
const LEVELS: [&str; 5] = ["trace", "debug", "info", "warn", "error"];
/// The formatter writes these, so a field of the same name would repeat a key in JSON.
const RESERVED: [&str; 4] = ["timestamp", "level", "target", "message"];
/// The one place that logs the engine's `Event`s, through a macro of its own.
const PROTOCOL_LINES: &str = "engine/src/driver/log/lines.rs";

type Names = BTreeSet<String>;

/// All that the lines of one event have between them.
#[derive(Default)]
struct Shape {
    levels: Names,
    fields: Names,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        _ if path.file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|end| end == "rs").then_some(path)),
    }
}

fn is_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// The arguments of each call of the macro `name`, with the text before the call.
fn calls<'a>(text: &'a str, name: &str) -> Vec<(&'a str, Vec<&'a str>)> {
    let opening = format!("{name}!(");
    let starts = text.match_indices(&opening).filter(|(at, _)| !text[..*at].ends_with(is_word));
    starts.map(|(at, _)| (&text[..at], arguments(&text[at + opening.len()..]))).collect()
}

fn arguments(text: &str) -> Vec<&str> {
    let (mut all, mut start, mut depth, mut is_quoted) = (Vec::new(), 0, 0, false);
    let mut letters = text.char_indices();
    while let Some((at, letter)) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            '"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            ',' | ')' if depth == 0 => {
                all.push(text[start..at].trim());
                start = at + 1;
                if letter == ')' {
                    break;
                }
            }
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
    }
    all
}

/// The names of the arguments before the message, but for `repeats`, which any line may have.
fn fields(arguments: &[&str]) -> Names {
    let named = arguments.iter().take_while(|one| !one.is_empty() && !one.starts_with('"'));
    let names = named.map(|one| one.split('=').next().unwrap().trim_matches(['%', '?', ' ']));
    names.filter(|name| *name != "repeats").map(String::from).collect()
}

/// The odd parts of `text` between `mark`s that are single words.
fn marked(text: &str, mark: char) -> impl Iterator<Item = &str> {
    text.split(mark).skip(1).step_by(2).filter(|part| part.chars().all(is_word))
}

/// The variant that a pattern starts with, and whether it is the one of two that has `connected: true`.
fn variant(pattern: &str) -> (&str, bool) {
    let pattern = pattern.split("=>").next().unwrap();
    (pattern.split(|letter| !is_word(letter)).next().unwrap(), pattern.contains("connected: true"))
}

fn logged() -> BTreeMap<String, Shape> {
    let mut events = BTreeMap::<String, Shape>::new();
    let mut add = |event: &str, level: &str, arguments: &[&str]| {
        let shape = events.entry(event.into()).or_default();
        shape.levels.insert(level.to_lowercase());
        shape.fields.extend(fields(arguments));
    };
    for path in CRATES.iter().flat_map(|name| sources(root().join(name).join("src"))) {
        let text = read(&path);
        let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        assert!(calls(text, "event").is_empty() || path.ends_with(PROTOCOL_LINES), "{path:?}");
        for level in LEVELS {
            for (_, arguments) in calls(text, level) {
                let names: Vec<_> = match arguments[0] {
                    // A variable, which holds one of the names in its file.
                    "event" => marked(text, '"').filter(|word| word.contains('_')).collect(),
                    first => marked(first.strip_prefix("event = ").unwrap_or(""), '"').collect(),
                };
                assert!(!names.is_empty(), "{path:?} logs {arguments:?} without an event first");
                names.into_iter().for_each(|name| add(name, level, &arguments[1..]));
            }
        }
    }

    let (naming, lines) = (read("engine/src/api/event.rs"), read(PROTOCOL_LINES));
    let naming = naming.split_once("impl Event {").unwrap().1.split_once("\n}").unwrap().0;
    let names: BTreeMap<_, _> = (naming.lines())
        .filter_map(|arm| Some((arm, marked(arm, '"').next()?)))
        .flat_map(|(arm, name)| arm.split("Self::").skip(1).map(move |one| (variant(one), name)))
        .collect();
    for (before, arguments) in calls(lines.split_once("match event {").unwrap().1, "line") {
        let arm = before.rsplit_once("\n        Event::").unwrap().1;
        add(names[&variant(arm)], arguments[0], &arguments[2..]);
    }
    events
}

/// The rows of a page's tables of events, with their cells by heading.
fn rows(page: &str) -> Vec<BTreeMap<&str, &str>> {
    let cells = |line| str::trim_matches(line, '|').split('|').map(str::trim);
    let tables = page
        .split("\n\n")
        .filter(|it| it.starts_with("| event |") || it.starts_with("| log event"));
    let mut rows = Vec::new();
    for table in tables {
        let headings = cells(table.lines().next().unwrap()).map(|it| it.trim_start_matches("log "));
        rows.extend(table.lines().skip(2).map(|row| headings.clone().zip(cells(row)).collect()));
    }
    rows
}

#[test]
fn every_log_line_has_the_event_level_and_fields_that_the_manual_gives() {
    let (logged, mut faults) = (logged(), Vec::new());
    let (mut with_level, mut with_fields) = (Vec::new(), Vec::new());
    for name in PAGES {
        let page = read(format!("docs/{name}.md"));
        for row in rows(&page) {
            // The formatter gives `other` to the lines of other crates.
            let events: Vec<_> = marked(row["event"], '`').filter(|it| *it != "other").collect();
            if let Some(unknown) = events.iter().find(|event| !logged.contains_key(**event)) {
                faults.push(format!("{unknown} is never logged"));
                continue;
            }
            let owned = events.iter().map(|event| event.to_string());
            if let Some(levels) = row.get("level") {
                with_level.extend(owned.clone());
                for (event, level) in events.iter().zip(levels.split(", ").cycle()) {
                    // The prose may give a second level.
                    let is_told = |one: &String| {
                        let mut prose = row.iter().filter(|(heading, _)| **heading != "level");
                        one == level || prose.any(|(_, cell)| cell.contains(&format!(" {one}")))
                    };
                    let used = &logged[*event].levels;
                    if !used.contains(level) || !used.iter().all(is_told) {
                        faults.push(format!("{event} has the levels {used:?}"));
                    }
                }
            }
            if let Some(cell) = row.get("fields") {
                with_fields.extend(owned);
                let used: Names = events.iter().flat_map(|it| logged[*it].fields.clone()).collect();
                if used != marked(cell, '`').map(String::from).collect() {
                    faults.push(format!("{} has the fields {used:?}", row["event"]));
                }
            }
        }
    }
    for (event, shape) in &logged {
        for (what, listed) in [("level", &with_level), ("fields", &with_fields)] {
            let count = listed.iter().filter(|one| *one == event).count();
            if count != 1 {
                faults.push(format!("the manual gives the {what} of {event} {count} times"));
            }
        }
        let reserved = RESERVED.iter().filter(|name| shape.fields.contains(**name));
        faults.extend(reserved.map(|name| format!("{event} has the reserved field {name}")));
    }
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn every_alert_has_a_test_and_a_runbook_and_watches_events_that_exist() {
    let (alerts, logged) = (read("commands/dist/alerts.yml"), logged());
    let after = |text: &str, mark| -> Names {
        text.split(mark).skip(1).map(|rest| rest.lines().next().unwrap().into()).collect()
    };
    let names = after(&alerts, "- alert: ");
    assert_eq!(names, after(&read("commands/dist/alerts.test.yml"), "- alertname: "));
    assert_eq!(names, after(&read("docs/runbooks.md"), "\n### "));
    for selector in after(&alerts, "{event=") {
        for event in selector.split('"').nth(1).unwrap().split('|') {
            assert!(logged.contains_key(event), "{event}");
        }
    }
}
