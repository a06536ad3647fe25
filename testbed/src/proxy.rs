//! A network path to a server, which can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use anyhow::Result;

pub struct Proxy {
    pub port: u16,
    /// Odd while it is cut. A connection works only in the period in which it was made.
    period: Arc<AtomicU32>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Result<Self> {
        let (listener, period) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(AtomicU32::new(0)));
        let proxy = Self { port: listener.local_addr()?.port(), period: period.clone() };
        let connect = move |client: TcpStream| {
            let (server, made) =
                (TcpStream::connect(("127.0.0.1", server_port))?, period.load(Relaxed));
            for (from, to) in [(client.try_clone()?, server.try_clone()?), (server, client)] {
                let period = period.clone();
                to.set_nodelay(true)?;
                thread::spawn(move || {
                    carry(from, to, || made % 2 == 0 && period.load(Relaxed) == made)
                });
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
        self.period.fetch_or(1, Relaxed);
    }

    pub fn mend(&self) {
        self.period.fetch_add(self.period.load(Relaxed) % 2, Relaxed);
    }
}

fn carry(mut from: TcpStream, mut to: TcpStream, works: impl Fn() -> bool) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if works() && to.write_all(&buffer[..length]).is_err() {
            break;
        }
    }
    drop(to.shutdown(Shutdown::Both));
}
