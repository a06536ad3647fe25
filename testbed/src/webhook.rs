//! A webhook endpoint that keeps every call, and answers as it is told.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::http::Request;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reply {
    #[default]
    Accept,
    /// A status, and any header lines after it.
    Head(String),
    Hang,
    HangUp,
    /// Status 200, and a body that never ends.
    Flood,
}

#[derive(Clone)]
pub struct WebhookCall {
    pub request: Request,
    pub arrived: Instant,
    pub reply: Reply,
}

impl WebhookCall {
    pub fn id(&self) -> &str {
        self.request.header("webhook-id").unwrap_or_default()
    }

    pub fn items(&self) -> Vec<Value> {
        let mut body: Value = serde_json::from_slice(&self.request.body).unwrap_or_default();
        serde_json::from_value(body["items"].take()).unwrap_or_default()
    }
}

#[derive(Default)]
struct State {
    calls: Vec<WebhookCall>,
    next: VecDeque<Reply>,
    usual: Reply,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Webhook {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Webhook {
    /// A secret that Fanline accepts for calls to it.
    pub const SECRET: &str = "whsec_YSBzZWNyZXQgdGhhdCBvbmx5IHRoZXNlIHRlc3RzIGtub3c=";

    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let webhook =
            Self { url: format!("http://{}/hook", listener.local_addr()?), state: Arc::default() };
        let state = Arc::downgrade(&webhook.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| state.strong_count() > 0) {
                let (mut stream, state) = (BufReader::new(stream), state.clone());
                thread::spawn(move || while answer(&mut stream, &state).is_ok() {});
            }
        });
        Ok(webhook)
    }

    /// The next calls get the `first` replies, and all after those the `usual` one.
    pub fn reply(&self, first: impl IntoIterator<Item = Reply>, usual: Reply) {
        let state = &mut *lock(&self.state);
        (state.next, state.usual) = (first.into_iter().collect(), usual);
    }

    pub fn calls(&self) -> Vec<WebhookCall> {
        lock(&self.state).calls.clone()
    }

    /// Returns the calls, and forgets them.
    pub fn take_calls(&self) -> Vec<WebhookCall> {
        std::mem::take(&mut lock(&self.state).calls)
    }
}

fn answer(stream: &mut BufReader<TcpStream>, state: &Weak<Mutex<State>>) -> Result<()> {
    let request = Request::read(stream)?;
    let reply = {
        let state = state.upgrade().context("the endpoint has stopped")?;
        let state = &mut *lock(&state);
        let reply = state.next.pop_front().unwrap_or_else(|| state.usual.clone());
        state.calls.push(WebhookCall { request, arrived: Instant::now(), reply: reply.clone() });
        reply
    };
    let stream = stream.get_mut();
    match reply {
        Reply::Accept => stream.write_all(b"HTTP/1.1 204 \r\n\r\n")?,
        Reply::Head(head) => write!(stream, "HTTP/1.1 {head}\r\nContent-Length: 0\r\n\r\n")?,
        Reply::Hang => {}
        Reply::HangUp => anyhow::bail!("hanging up"),
        Reply::Flood => {
            io::copy(
                &mut b"HTTP/1.1 200 \r\nConnection: close\r\n\r\n".chain(io::repeat(b' ')),
                stream,
            )?;
        }
    }
    Ok(())
}
