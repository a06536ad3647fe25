//! nginx as a reverse proxy.

use std::net::TcpStream;

use anyhow::Result;

use crate::Certificates;
use crate::process::{Home, Running, Signal, free_port, system_program};

pub struct Nginx {
    _running: Running,
    _home: Home,
    pub address: String,
}

impl Nginx {
    /// `directives` are those of its one `location`. They may use the cache zone `answers`.
    pub fn start(directives: &str) -> Result<Self> {
        Self::start_with(directives, "")
    }

    pub fn start_with_tls(directives: &str, certificates: &Certificates) -> Result<Self> {
        let (certificate, key) = (certificates.server(), certificates.key());
        let (certificate, key) = (certificate.display(), key.display());
        Self::start_with(
            directives,
            &format!("ssl; ssl_certificate {certificate}; ssl_certificate_key {key}"),
        )
    }

    /// `tls` is what follows the address in its `listen` directive.
    fn start_with(directives: &str, tls: &str) -> Result<Self> {
        let (home, address) = (Home::new()?, format!("127.0.0.1:{}", free_port()));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|module| format!("{module}_temp_path {module};"))
            .join(" ");
        let settings = format!(
            "daemon off; pid pid; events {{}}
             http {{
                 access_log off; {folders}
                 proxy_cache_path cache keys_zone=answers:1m;
                 server {{ listen {address} {tls}; location / {{ {directives} }} }}
             }}"
        );
        std::fs::write(home.path("nginx.conf"), settings)?;
        let mut command = home.command(&system_program("nginx"));
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(home.path(""));
        let is_ready = || TcpStream::connect(&address).is_ok();
        let running = home.serve(&mut command, Signal::TERM, is_ready)?;
        Ok(Self { _running: running, _home: home, address })
    }
}
