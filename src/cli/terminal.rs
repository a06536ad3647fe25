//! Writes to the terminal. Unlike `println!`, nothing here panics when a pipe is closed.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// Writes a command's result. A reader that stops early, like `head`, is no error.
pub fn print(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes one line to standard error.
pub fn note(text: impl Display) {
    drop(writeln!(io::stderr(), "{}", one_line(&text.to_string())));
}

/// Escapes control characters, so that a user's text can neither steer the terminal nor forge a line.
pub fn one_line(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line
}
