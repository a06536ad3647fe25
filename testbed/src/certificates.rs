//! An authority of our own, and its certificate for a server at 127.0.0.1.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::process::{Home, output};

pub struct Certificates(Home);

impl Certificates {
    pub fn new() -> Result<Self> {
        let certificates = Self(Home::new()?);
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for options in [
            "-subj /CN=authority -keyout ca.key -out ca.crt",
            "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let mut openssl = Command::new("openssl");
            output(
                openssl
                    .current_dir(certificates.0.path(""))
                    .args(request.split(' '))
                    .args(options.split(' ')),
            )?;
        }
        std::fs::set_permissions(certificates.key(), Permissions::from_mode(0o644))?;
        Ok(certificates)
    }

    /// The server's certificate is X.509 version 1, and is for an RSA key.
    pub fn of_version_1() -> Result<Self> {
        let certificates = Self::new()?;
        let openssl = |line: &str| {
            output(
                Command::new("openssl").current_dir(certificates.0.path("")).args(line.split(' ')),
            )
        };
        openssl(
            "req -new -newkey rsa:2048 -nodes -subj /CN=server -keyout server.key -out request",
        )?;
        // From OpenSSL 3.2 on, only `req -x509v1` makes that version.
        let signing = "-in request -days 2 -CA ca.crt -CAkey ca.key -out server.crt";
        openssl(&format!("req -x509v1 -config /dev/null {signing}"))
            .or_else(|_| openssl(&format!("x509 -req {signing}")))?;
        ensure!(openssl("x509 -in server.crt -noout -text")?.contains("Version: 1 "));
        std::fs::set_permissions(certificates.key(), Permissions::from_mode(0o644))?;
        Ok(certificates)
    }

    pub fn authority(&self) -> PathBuf {
        self.0.path("ca.crt")
    }

    pub fn server(&self) -> PathBuf {
        self.0.path("server.crt")
    }

    pub fn key(&self) -> PathBuf {
        self.0.path("server.key")
    }
}
