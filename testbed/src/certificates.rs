//! An authority of our own, and its certificate for a server at 127.0.0.1.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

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
