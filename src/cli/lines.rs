//! A file as numbered lines of bounded length.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

const BOM: &[u8] = "\u{feff}".as_bytes();
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Why reading stops, and where.
pub struct BadLine {
    pub line: u64,
    pub cause: String,
}

impl BadLine {
    pub fn new(line: u64, cause: impl Display) -> Self {
        Self { line, cause: cause.to_string() }
    }
}

pub struct Lines {
    input: Box<dyn BufRead + Send>,
    /// The number of the last line that was read to its end.
    pub number: u64,
    max_row: usize,
}

impl Lines {
    /// The input is UTF-8, or UTF-16 with a byte order mark, and may be gzipped.
    pub fn new(mut input: impl Read + Send + 'static, max_row: usize) -> io::Result<Self> {
        let mut magic = Vec::new();
        input.by_ref().take(2).read_to_end(&mut magic)?;
        let is_gzip = magic == GZIP_MAGIC;
        let input = Cursor::new(magic).chain(input);
        let bytes: Box<dyn Read + Send> =
            if is_gzip { Box::new(MultiGzDecoder::new(input)) } else { Box::new(input) };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Self { input: Box::new(BufReader::with_capacity(1 << 16, text)), number: 0, max_row })
    }

    /// Replaces `row` with the next line that is not blank. Returns false at the end of the input.
    pub fn next(&mut self, row: &mut Vec<u8>) -> Result<bool, BadLine> {
        loop {
            row.clear();
            let has_line = self.append(row)?;
            // Concatenated files have a byte order mark where each part begins.
            if row.starts_with(BOM) {
                row.drain(..BOM.len());
            }
            if !has_line || !row.trim_ascii().is_empty() {
                return Ok(has_line);
            }
        }
    }

    /// Adds the next line to `row`, with its LF, CRLF or CR. Returns false at the end of the input.
    pub fn append(&mut self, row: &mut Vec<u8>) -> Result<bool, BadLine> {
        let before = row.len();
        self.read_line(row).map_err(|cause| BadLine::new(self.number + 1, cause))?;
        self.number += u64::from(row.len() > before);
        Ok(row.len() > before)
    }

    /// Skips blanks and line ends, and returns the next byte without consuming it, or `None` at the
    /// end of the input.
    pub fn peek(&mut self) -> Result<Option<u8>, BadLine> {
        loop {
            let next = self.input.fill_buf().map(|buffer| buffer.first().copied());
            match next.map_err(|cause| BadLine::new(self.number + 1, cause))? {
                Some(byte) if byte.is_ascii_whitespace() => self.skip_byte()?,
                next => return Ok(next),
            }
        }
    }

    pub fn skip_byte(&mut self) -> Result<(), BadLine> {
        self.read_byte().map(drop).map_err(|cause| BadLine::new(self.number + 1, cause))
    }

    /// The bytes from here on, for a parser that finds the end of a row by itself.
    pub fn row_reader(&mut self) -> impl Read {
        RowReader { lines: self, length: 0 }
    }

    fn read_byte(&mut self) -> io::Result<Option<u8>> {
        let Some(&byte) = self.input.fill_buf()?.first() else { return Ok(None) };
        self.input.consume(1);
        if byte == b'\n' || (byte == b'\r' && !self.input.fill_buf()?.starts_with(b"\n")) {
            self.number += 1;
        }
        Ok(Some(byte))
    }

    fn too_long(&self) -> io::Error {
        io::Error::other(format!("the row is longer than {} bytes", self.max_row))
    }

    fn read_line(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let buffer = self.input.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.map_or(buffer.len(), |end| end + 1);
            row.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if row.len() > self.max_row {
                return Err(self.too_long());
            }
            if end.is_some() && row.ends_with(b"\r") && self.input.fill_buf()?.starts_with(b"\n") {
                row.push(b'\n');
                self.input.consume(1);
            }
            if end.is_some() || taken == 0 {
                return Ok(());
            }
        }
    }
}

/// Gives one byte at a time, so that whatever follows the row stays unread.
struct RowReader<'a> {
    lines: &'a mut Lines,
    length: usize,
}

impl Read for RowReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(first) = buffer.first_mut() else { return Ok(0) };
        if self.length == self.lines.max_row {
            return Err(self.lines.too_long());
        }
        let Some(byte) = self.lines.read_byte()? else { return Ok(0) };
        *first = byte;
        self.length += 1;
        Ok(1)
    }
}

pub fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "the text is not UTF-8; save the file as UTF-8".into())
}
