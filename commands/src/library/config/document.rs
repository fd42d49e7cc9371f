//! A TOML file that can say on which line, and under which name, each of its values stands.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use super::error::ConfigError;
use super::files;
use super::values::Whole;

/// The version of both TOML formats. A file without a `version` has version 1.
pub(super) const VERSION: u64 = 1;

pub(super) struct Document {
    path: PathBuf,
    text: String,
    entries: Vec<Entry>,
}

/// A key, a table or an element of a list.
struct Entry {
    /// As in `validator.2.weight`.
    path: String,
    /// As in `validator "node2": weight`.
    label: String,
    key_start: usize,
    value_start: usize,
}

#[derive(Deserialize)]
struct Versioned {
    version: Option<Whole<u64>>,
}

impl Document {
    pub(super) fn read(path: &Path) -> Result<Self, ConfigError> {
        let text = files::read_text(&files::open(path)?, path)?;
        let mut document = Self { path: path.into(), text, entries: Vec::new() };
        let root = DeTable::parse(&document.text).map_err(|error| document.syntax(&error))?;
        list_table(root.get_ref(), "", "", &mut document.entries);
        // Before anything else, since a later format's settings would be refused as unknown.
        match document.parse::<Versioned>()?.version {
            Some(Whole(version)) if version != VERSION => Err(document.refuse(
                "version",
                format!("version is {version}, but this release reads only version {VERSION}"),
            )),
            _ => Ok(document),
        }
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let starts_here = |entry: &&Entry| {
                !span.is_empty() && [entry.key_start, entry.value_start].contains(&span.start)
            };
            let cause = match self.entries.iter().rfind(starts_here) {
                Some(entry) => format!("{}: {}", entry.label, error.message()),
                None => error.message().into(),
            };
            self.refuse_at(span.start, &cause)
        })
    }

    /// An error on the line of `path` or, if the file leaves that out, of the table around it.
    pub(super) fn refuse(&self, path: &str, cause: impl AsRef<str>) -> ConfigError {
        match (self.entry(path), path.rsplit_once('.')) {
            (Some(entry), _) => self.refuse_at(entry.key_start, cause.as_ref()),
            (None, Some((table, _))) => self.refuse(table, cause),
            (None, None) => self.refuse_at(0, cause.as_ref()),
        }
    }

    /// Like [`Self::refuse`] for a setting that may contradict another. If the file leaves it at
    /// its default, the line at fault is that of the other, which `cause` names.
    pub(super) fn refuse_setting(&self, setting: &str, cause: &str) -> ConfigError {
        let named = |entry: &&Entry| {
            entry.path.split_once('.').is_some_and(|(table, name)| {
                setting.starts_with(table) && cause.split(' ').any(|word| word == name)
            })
        };
        let entry = self.entry(setting).or_else(|| self.entries.iter().find(named));
        self.refuse(entry.map_or(setting, |entry| &entry.path), cause)
    }

    /// Points at `setting` in place of a path that leads nowhere, which may be the secret itself.
    pub(super) fn without_path(&self, error: ConfigError, setting: &str) -> ConfigError {
        let ConfigError::Read { error, .. } = error else { return error };
        self.refuse(setting, format!("{setting}: cannot read the file that it names: {error}"))
    }

    fn entry(&self, path: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.path == path)
    }

    /// Quotes only a setting's name: the rest of the line may be a misplaced secret.
    fn syntax(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().unwrap_or_default().start;
        let line = self.text.lines().nth(files::line_at(self.text.as_bytes(), offset) - 1);
        let name = line.and_then(|line| line.split_once(" = ")).map(|(name, _)| name.trim());
        let is_name = |name: &&str| name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
        let label = name.filter(is_name).map(|name| format!("{name}: ")).unwrap_or_default();
        // Text copied from a web page brings these along, and no editor shows them.
        let is_lookalike = |c: &char| (c.is_whitespace() && !c.is_ascii()) || "“”‘’".contains(*c);
        let hint = line.and_then(|line| line.chars().find(is_lookalike)).map(|c| {
            format!(" (the line has U+{:04X}: use plain spaces and straight quotes)", u32::from(c))
        });
        let (fault, hint) = (error.message(), hint.unwrap_or_default());
        self.refuse_at(offset, &format!("{label}not valid TOML: {fault}{hint}"))
    }

    fn refuse_at(&self, offset: usize, cause: &str) -> ConfigError {
        let line = files::line_at(self.text.as_bytes(), offset);
        // A quoted key can hold any character, and the message has to stay one line of text.
        let cause = cause.replace(char::is_control, "\u{fffd}");
        ConfigError::Invalid { path: self.path.clone(), line, cause }
    }
}

fn list_table(table: &DeTable<'_>, path: &str, label: &str, entries: &mut Vec<Entry>) {
    for (key, value) in table {
        let (path, label) = (format!("{path}{key}"), format!("{label}{key}"));
        entries.push(Entry {
            path: path.clone(),
            label: label.clone(),
            key_start: key.span().start,
            value_start: value.span().start,
        });
        match value.get_ref() {
            DeValue::Table(table) => {
                list_table(table, &format!("{path}."), &format!("{label}."), entries);
            }
            DeValue::Array(elements) => {
                for (index, element) in elements.iter().enumerate() {
                    let name = element.get_ref().get("name");
                    let label = match name.and_then(|name| name.get_ref().as_str()) {
                        Some(name) => format!("{label} {name:?}"),
                        None => format!("{label} number {}", index + 1),
                    };
                    let (path, start) = (format!("{path}.{index}"), element.span().start);
                    let (inner_path, inner_label) = (format!("{path}."), format!("{label}: "));
                    entries.push(Entry { path, label, key_start: start, value_start: start });
                    if let DeValue::Table(table) = element.get_ref() {
                        list_table(table, &inner_path, &inner_label, entries);
                    }
                }
            }
            _ => {}
        }
    }
}
