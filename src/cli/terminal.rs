//! Writes to the terminal. Unlike `println!`, nothing here panics when a pipe is closed.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressStyle};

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

/// Formats a count with its noun, like `1 post` or `1,200 posts`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Draws the bar from now on, if standard error is a terminal.
pub fn show(bar: &ProgressBar, length: u64, template: &str) {
    bar.set_style(ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar()));
    bar.set_length(length);
    bar.set_draw_target(ProgressDrawTarget::stderr());
}
