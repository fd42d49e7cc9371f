//! The log of the test that runs on this thread.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Once;

thread_local!(static LINES: RefCell<Vec<String>> = RefCell::default());

struct Lines;

impl Write for Lines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        LINES.with_borrow_mut(|lines| lines.push(String::from_utf8_lossy(line).into()));
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn capture() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_writer(|| Lines).init());
}

pub fn lines(event: &str) -> Vec<String> {
    LINES.with_borrow(|lines| lines.iter().filter(|line| line.contains(event)).cloned().collect())
}
