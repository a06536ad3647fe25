//! Just enough HTTP for the servers that Fanline calls.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpStream;

use anyhow::{Context, Result};

#[derive(Clone)]
pub struct Request {
    head: String,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(stream: &mut BufReader<TcpStream>) -> Result<Self> {
        let mut request = Self { head: String::new(), body: Vec::new() };
        while !request.head.ends_with("\r\n\r\n") {
            anyhow::ensure!(stream.read_line(&mut request.head)? > 0, "the connection has ended");
        }
        request.body = vec![0; request.header("content-length").context("no length")?.parse()?];
        stream.read_exact(&mut request.body)?;
        Ok(request)
    }

    /// The name is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }
}
