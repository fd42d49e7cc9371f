//! Writing for people and scripts, without the panic of `println!` on a closed pipe.

use std::fmt::Display;
use std::io::{self, Write};

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::failure::{Attempt, Result};

/// Writes a line to standard output. A reader that has left, as `head` does, is no failure.
pub fn print(text: impl Display) -> Result {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.to("write to standard output"),
    }
}

pub fn print_json(value: &impl Serialize) -> Result {
    print(serde_json::to_string_pretty(value).map_err(io::Error::from).to("write JSON")?)
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{}", one_line(&text.to_string()));
}

/// Escapes control characters, so that text can neither forge a line nor drive the terminal.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}

/// Lines up columns by their width on a terminal, which is not their length in every script.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|i| rows.iter().map(|row| row[i].width()).max().unwrap_or(0));
    let lines = rows.iter().map(|row| {
        let cells = row.iter().zip(widths);
        let padded =
            cells.map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
        padded.collect::<String>().trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_in_any_script() {
        let rows = [["name", "n"], ["東京都", "1"], ["é\n", "2"]].map(|row| row.map(String::from));
        assert_eq!(table(rows), "name    n\n東京都  1\né\\n     2");
    }
}
