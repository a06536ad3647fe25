//! The embedded server's folder: the database, the token secret and a lock.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tempfile::NamedTempFile;

use super::terminal;
use crate::settings::Settings;
use crate::store::sqlite::{OpenError, SqliteStore};

const DATABASE: &str = "fanline.db";
const SECRET: &str = "secret";
const LOCK: &str = "lock";
const ADDRESS: &str = "address";

pub struct DataFolder<'a> {
    path: &'a Path,
    configured_secret: Option<&'a str>,
    /// Each node would make a secret of its own, so a cluster takes none from a folder.
    is_of_cluster: bool,
}

/// The sole right to write to a folder. The system releases it however the process ends.
pub struct Lock {
    address_file: PathBuf,
    _file: File,
}

impl<'a> DataFolder<'a> {
    pub fn of(settings: &'a Settings) -> Self {
        Self {
            path: &settings.store.data,
            configured_secret: settings.auth.secret.as_deref(),
            is_of_cluster: settings.timelines.url.is_some(),
        }
    }

    fn create(&self) -> Result<()> {
        ensure!(!self.path.as_os_str().is_empty(), "bad setting: store.data is empty");
        DirBuilder::new()
            .mode(0o700)
            .recursive(true)
            .create(self.path)
            .with_context(|| format!("cannot create the data folder {}", self.path.display()))
    }

    /// Creates the folder and the database if need be.
    pub fn open(&self) -> Result<(Lock, SqliteStore)> {
        let shown = self.path.display();
        self.create()?;
        let file = File::create(self.path.join(LOCK))
            .with_context(|| format!("cannot write to the data folder {shown}"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("the data folder {shown} is in use by another Fanline server or import")
            }
            Err(TryLockError::Error(cause)) => {
                bail!("cannot lock the data folder {shown}: {cause}")
            }
        }
        let lock = Lock { address_file: self.path.join(ADDRESS), _file: file };
        let database = self.path.join(DATABASE);
        let store = SqliteStore::open(&database)
            .with_context(|| format!("cannot open {}", database.display()))?;
        Ok((lock, store))
    }

    /// Takes no lock and changes nothing. With `spare`, an older release's database is upgraded in a
    /// copy there.
    pub fn open_beside(&self, spare: Option<&Path>) -> Result<SqliteStore> {
        let database = self.path.join(DATABASE);
        let shown = database.display();
        ensure!(
            database.try_exists().with_context(|| format!("cannot open {shown}"))?,
            "there is no {shown}; give the server's --data or --config"
        );
        match (SqliteStore::open_beside(&database), spare) {
            (Err(OpenError::Older), Some(spare)) => {
                SqliteStore::open_copy(&database, &spare.join(DATABASE)).with_context(|| {
                    format!("cannot upgrade a copy of {shown} in {}", spare.display())
                })
            }
            (opened, _) => opened.with_context(|| format!("cannot open {shown}")),
        }
    }

    /// Where the server that holds the folder listens.
    pub fn address(&self) -> Option<SocketAddr> {
        fs::read_to_string(self.path.join(ADDRESS)).ok()?.trim().parse().ok()
    }

    /// `auth.secret`, or else the folder's own if it has one.
    pub fn existing_secret(&self) -> Result<Option<String>> {
        if let Some(secret) = self.configured_secret {
            return Ok(Some(secret.into()));
        }
        ensure!(!self.is_of_cluster, "a cluster has no token secret of its own; set auth.secret");
        let path = self.path.join(SECRET);
        match fs::read_to_string(&path) {
            Ok(text) if text.trim().is_empty() => bail!("{} is empty", path.display()),
            Ok(text) => Ok(Some(text.trim().into())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// The existing secret, or else a new one that is kept in the folder.
    pub fn secret(&self) -> Result<String> {
        if let Some(secret) = self.existing_secret()? {
            return Ok(secret);
        }
        self.create()?;
        let path = self.path.join(SECRET);
        write_secret(self.path, &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.existing_secret()?.with_context(|| format!("{} has disappeared", path.display()))
    }
}

pub fn random_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(URL_SAFE_NO_PAD.encode(random))
}

/// The file appears whole and readable by its owner alone. Of two that race, the first wins.
fn write_secret(folder: &Path, path: &Path) -> Result<()> {
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(random_secret()?.as_bytes())?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Ok(_) => terminal::note(format_args!("made a token secret in {}", path.display())),
        Err(lost) if lost.error.kind() == ErrorKind::AlreadyExists => {}
        Err(failed) => return Err(failed.error.into()),
    }
    Ok(())
}

impl Lock {
    /// Lets `fanline feed` find this server from the folder alone.
    pub fn announce(&self, address: SocketAddr) -> Result<()> {
        fs::write(&self.address_file, format!("{address}\n"))
            .with_context(|| format!("cannot write {}", self.address_file.display()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.address_file));
    }
}
