//! An outside ranker that can be made to fail in every way.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::free_port;
use crate::http::Request;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Conduct {
    #[default]
    OldestFirst,
    /// This body, with status 200.
    Says(&'static str),
    Hangs,
    /// Sends the head and the body's beginning, and then nothing.
    Stalls,
    HangsUp,
    RefusesConnections,
    /// With the right scores.
    Answers500,
    TooFewScores,
    Nulls,
    /// Valid JSON with the right scores, and no length in advance.
    Sends100Megabytes,
}

#[derive(Clone, Default)]
pub struct Heard {
    pub connections: usize,
    pub calls: usize,
    pub last_body: Value,
    pub last_authorization: Option<String>,
}

#[derive(Default)]
struct State {
    conduct: Conduct,
    heard: Heard,
    /// By the order in which they came, until they end.
    open: HashMap<usize, TcpStream>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Ranker {
    port: u16,
    state: Shared,
    listening: Option<JoinHandle<()>>,
}

impl Ranker {
    pub fn start() -> Result<Self> {
        let mut ranker = Self { port: free_port(), state: Shared::default(), listening: None };
        ranker.behave(Conduct::default())?;
        Ok(ranker)
    }

    /// By name, so that it has to be looked up.
    pub fn url(&self) -> String {
        format!("http://localhost:{}/rank", self.port)
    }

    pub fn heard(&self) -> Heard {
        self.state.lock().heard.clone()
    }

    /// For the calls from now on.
    pub fn behave(&mut self, conduct: Conduct) -> Result<()> {
        self.state.lock().conduct = conduct;
        if conduct != Conduct::RefusesConnections && self.listening.is_none() {
            let (listener, state) =
                (TcpListener::bind(("127.0.0.1", self.port))?, self.state.clone());
            self.listening = Some(thread::spawn(move || listen(&listener, &state)));
        } else if let Some(thread) =
            self.listening.take_if(|_| conduct == Conduct::RefusesConnections)
        {
            // One more connection wakes it, unless another has already.
            drop(TcpStream::connect(("127.0.0.1", self.port)));
            thread.join().ok().context("the ranker panicked")?;
            self.state
                .lock()
                .open
                .values()
                .for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
        }
        Ok(())
    }
}

impl Drop for Ranker {
    fn drop(&mut self) {
        drop(self.behave(Conduct::RefusesConnections));
    }
}

fn listen(listener: &TcpListener, shared: &Shared) {
    for stream in listener.incoming().flatten() {
        let (mut state, shared) = (shared.lock(), shared.clone());
        if state.conduct == Conduct::RefusesConnections {
            return;
        }
        state.heard.connections += 1;
        let number = state.heard.connections;
        state.open.extend(stream.try_clone().map(|copy| (number, copy)));
        thread::spawn(move || {
            let mut stream = BufReader::new(stream);
            while answer(&mut stream, &shared).is_ok() {}
            shared.lock().open.remove(&number);
        });
    }
}

fn answer(stream: &mut BufReader<TcpStream>, shared: &Shared) -> Result<()> {
    let request = Request::read(stream)?;
    let last_body: Value = serde_json::from_slice(&request.body)?;
    let last_authorization = request.header("authorization").map(Into::into);
    let count = last_body["candidates"].as_array().context("no candidates")?.len();
    let conduct = {
        let State { conduct, heard, .. } = &mut *shared.lock();
        *heard = Heard { calls: heard.calls + 1, last_body, last_authorization, ..*heard };
        *conduct
    };
    let (stream, scores) =
        (stream.get_mut(), json!({ "scores": Vec::from_iter(0..count) }).to_string());
    let whole = |status: u16, body: &str| {
        format!("HTTP/1.1 {status} \r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    let text = match conduct {
        Conduct::OldestFirst => whole(200, &scores),
        Conduct::Says(body) => whole(200, body),
        Conduct::Hangs => String::new(),
        Conduct::Stalls => whole(200, &scores).replace("]}", ""),
        Conduct::HangsUp | Conduct::RefusesConnections => anyhow::bail!("hanging up"),
        Conduct::Answers500 => whole(500, &scores),
        Conduct::TooFewScores => whole(200, &json!({ "scores": vec![1; count - 1] }).to_string()),
        Conduct::Nulls => whole(200, &json!({ "scores": vec![(); count] }).to_string()),
        Conduct::Sends100Megabytes => {
            stream.write_all(
                format!("HTTP/1.1 200 \r\nConnection: close\r\n\r\n{scores}").as_bytes(),
            )?;
            io::copy(&mut io::repeat(b' ').take(100_000_000), stream)?;
            anyhow::bail!("that is all");
        }
    };
    Ok(stream.write_all(text.as_bytes())?)
}
