//! A network path to a server, which can be cut, or can hold back what is sent.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;

#[derive(Clone, Copy)]
pub enum Direction {
    ToServer,
    ToClient,
}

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
                let state = state.clone();
                to.set_nodelay(true)?;
                thread::spawn(move || state.carry(from, to, direction, made));
            }
            std::io::Result::Ok(())
        };
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|client| drop(connect(client)))
        });
        Ok(proxy)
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

impl State {
    fn carry(&self, mut from: TcpStream, mut to: TcpStream, direction: Direction, made: u32) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            while self.is_holding[direction as usize].load(Relaxed) {
                thread::sleep(Duration::from_millis(2));
            }
            let works = made.is_multiple_of(2) && self.period.load(Relaxed) == made;
            if works && to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    }
}
