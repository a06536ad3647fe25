//! An HTTP client that does so little for each request that the server is what is measured.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

/// `route` is a method and a path.
pub fn request(route: &str, token: &str, body: &str) -> Vec<u8> {
    let length =
        if body.is_empty() { String::new() } else { format!("Content-Length: {}\r\n", body.len()) };
    format!(
        "{route} HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}\r\n{length}\r\n{body}"
    )
    .into()
}

/// Adds a header line to a request that has no body.
pub fn with_header(request: &[u8], line: &str) -> Vec<u8> {
    [request.trim_ascii_end(), format!("\r\n{line}\r\n\r\n").as_bytes()].concat()
}

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, buffer: Vec::with_capacity(32 << 10) })
    }

    /// The answer's body. Any status but a success is an error, so no refusal counts as work.
    pub async fn send(&mut self, request: &[u8]) -> Result<&[u8]> {
        let (status, body) = self.exchange(request).await?;
        ensure!(status < 300, "the server answered {status}: {}", String::from_utf8_lossy(body));
        Ok(body)
    }

    pub async fn exchange(&mut self, request: &[u8]) -> Result<(u16, &[u8])> {
        self.stream.write_all(request).await?;
        self.buffer.clear();
        let (status, start, length) = loop {
            self.receive().await?;
            if let Some(head) = self.head()? {
                break head;
            }
        };
        while self.buffer.len() < start + length {
            self.receive().await?;
        }
        Ok((status, &self.buffer[start..]))
    }

    pub async fn json(&mut self, request: &[u8]) -> Result<Value> {
        Ok(serde_json::from_slice(self.send(request).await?)?)
    }

    /// Sends a request whose answer has no end.
    pub async fn listen(&mut self, request: &[u8]) -> Result<()> {
        self.stream.write_all(request).await?;
        self.buffer = Vec::with_capacity(1 << 10);
        self.until(b"\r\n\r\n").await?;
        ensure!(self.head()?.is_some_and(|(status, ..)| status == 200), "a stream was refused");
        Ok(())
    }

    pub async fn hear(&mut self, words: &[u8]) -> Result<()> {
        self.until(words).await.map(|()| self.buffer.clear())
    }

    async fn until(&mut self, words: &[u8]) -> Result<()> {
        while !self.buffer.windows(words.len()).any(|it| it == words) {
            self.receive().await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Result<()> {
        ensure!(self.stream.read_buf(&mut self.buffer).await? > 0, "the server hung up");
        Ok(())
    }

    /// The status, and where the body starts and how long it is.
    fn head(&self) -> Result<Option<(u16, usize, usize)>> {
        let mut headers = [httparse::EMPTY_HEADER; 12];
        let mut head = httparse::Response::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(&self.buffer)? else { return Ok(None) };
        let length = match head.headers.iter().find(|header| header.name == "content-length") {
            Some(header) => str::from_utf8(header.value)?.parse()?,
            None => 0,
        };
        Ok(Some((head.code.context("no status")?, start, length)))
    }
}
