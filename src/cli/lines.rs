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
    /// The number of the line that was read last.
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

    /// Replaces `row` with the next line that is not blank. False at the end.
    pub fn next(&mut self, row: &mut Vec<u8>) -> Result<bool, BadLine> {
        loop {
            row.clear();
            let has_line = self.append(row)?;
            // Joined files have a byte order mark at each seam.
            if row.starts_with(BOM) {
                row.drain(..BOM.len());
            }
            if !has_line || !row.trim_ascii().is_empty() {
                return Ok(has_line);
            }
        }
    }

    /// Adds the next line to `row`, with its LF, CRLF or CR. False at the end.
    pub fn append(&mut self, row: &mut Vec<u8>) -> Result<bool, BadLine> {
        let before = row.len();
        self.read_line(row).map_err(|cause| BadLine::new(self.number + 1, cause))?;
        self.number += u64::from(row.len() > before);
        Ok(row.len() > before)
    }

    fn read_line(&mut self, row: &mut Vec<u8>) -> io::Result<()> {
        loop {
            let buffer = self.input.fill_buf()?;
            let end = memchr::memchr2(b'\n', b'\r', buffer);
            let taken = end.map_or(buffer.len(), |end| end + 1);
            row.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if row.len() > self.max_row {
                let most = self.max_row;
                return Err(io::Error::other(format!("the row is longer than {most} bytes")));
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

pub fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| "the text is not UTF-8; save the file as UTF-8".into())
}
