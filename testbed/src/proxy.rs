//! A network path to a server, which can be long, can be cut, or can hold back what is sent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

/// So many reads of one connection may be on their way in each direction.
const CHUNKS_IN_FLIGHT: usize = 1_024;

#[derive(Clone, Copy)]
pub enum Direction {
    ToServer,
    ToClient,
}

#[derive(Clone)]
pub struct Proxy {
    pub port: u16,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    /// Odd while it is cut. A connection works only in the period in which it was made.
    period: AtomicU32,
    /// For each direction.
    is_holding: [AtomicBool; 2],
    delay_us: AtomicU64,
    bytes: AtomicU64,
}

impl Proxy {
    pub fn to(server_port: u16) -> Result<Self> {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0")?, Arc::<State>::default());
        let proxy = Self { port: listener.local_addr()?.port(), state: state.clone() };
        let connect = move |client: TcpStream| {
            let (server, made) =
                (TcpStream::connect(("127.0.0.1", server_port))?, state.period.load(Relaxed));
            for (from, to, direction) in [
                (client.try_clone()?, server.try_clone()?, Direction::ToServer),
                (server, client, Direction::ToClient),
            ] {
                let (sending, delivering) = (state.clone(), state.clone());
                let (sender, chunks) = mpsc::sync_channel(CHUNKS_IN_FLIGHT);
                to.set_nodelay(true)?;
                thread::spawn(move || sending.take(from, sender));
                thread::spawn(move || delivering.deliver(chunks, to, direction, made));
            }
            std::io::Result::Ok(())
        };
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(connect(client)))
        });
        Ok(proxy)
    }

    /// From now on, all that is sent takes so long in each direction. A new connection first takes a round trip.
    pub fn set_delay(&self, delay: Duration) {
        self.state.delay_us.store(delay.as_micros() as u64, Relaxed);
    }

    /// How many bytes it has carried, in both directions.
    pub fn bytes(&self) -> u64 {
        self.state.bytes.load(Relaxed)
    }

    /// All that is sent is lost without a sign, and connections from before never work again.
    pub fn cut(&self) {
        self.state.period.fetch_or(1, Relaxed);
    }

    /// What is sent in this direction waits until the path is mended.
    pub fn hold(&self, direction: Direction) {
        self.state.is_holding[direction as usize].store(true, Relaxed);
    }

    pub fn mend(&self) {
        self.state.period.fetch_add(self.state.period.load(Relaxed) % 2, Relaxed);
        self.state.is_holding.iter().for_each(|it| it.store(false, Relaxed));
    }
}

/// Some bytes, and when they arrive.
type Chunk = (Vec<u8>, Instant);

impl State {
    fn delay(&self) -> Duration {
        Duration::from_micros(self.delay_us.load(Relaxed))
    }

    fn take(&self, mut from: TcpStream, chunks: mpsc::SyncSender<Chunk>) {
        let (mut buffer, connected) = (vec![0; 64 << 10], Instant::now() + self.delay() * 2);
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let arrives = Instant::now().max(connected) + self.delay();
            if chunks.send((buffer[..length].into(), arrives)).is_err() {
                break;
            }
        }
    }

    fn deliver(
        &self,
        chunks: mpsc::Receiver<Chunk>,
        mut to: TcpStream,
        direction: Direction,
        made: u32,
    ) {
        for (bytes, arrives) in chunks {
            thread::sleep(arrives.saturating_duration_since(Instant::now()));
            while self.is_holding[direction as usize].load(Relaxed) {
                thread::sleep(Duration::from_millis(2));
            }
            let works = made.is_multiple_of(2) && self.period.load(Relaxed) == made;
            if works && to.write_all(&bytes).is_err() {
                break;
            }
            self.bytes.fetch_add(bytes.len() as u64, Relaxed);
        }
        drop(to.shutdown(Shutdown::Both));
    }
}
