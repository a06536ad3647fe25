//! The embedded server's folder: the database, the token secret and a lock.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use tempfile::NamedTempFile;

use super::terminal;
use crate::settings::Settings;
use crate::store::Found;
use crate::store::sqlite::{OpenError, SqliteStore};

const DATABASE: &str = "fanline.db";
const SECRET: &str = "secret";
const LOCK: &str = "lock";
const ADDRESS: &str = "address";
const OWNER_ONLY: u32 = 0o600;
/// The size of SQLite's smallest page. SQLite treats a shorter file as a new database, or as no
/// database at all.
const SMALLEST_DATABASE_BYTES: u64 = 512;

pub struct DataFolder<'a> {
    path: &'a Path,
    configured_secret: Option<&'a str>,
    /// A cluster never takes its secret from a folder, because each node would make a different one.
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
        let file = create_private(&self.path.join(LOCK))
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
        self.make_files_private()?;
        let database = self.path.join(DATABASE);
        if !self.has_database()? {
            self.create_database(&database)
                .with_context(|| format!("cannot create {}", database.display()))?;
        }
        let store = SqliteStore::open(&database)
            .with_context(|| format!("cannot open {}", database.display()))?;
        Ok((lock, store))
    }

    /// Returns whether the database exists. It is an error if the file was cut short, or is missing
    /// while its write-ahead log is there, because SQLite would start an empty database in its place
    /// and delete that log.
    fn has_database(&self) -> Result<bool> {
        let database = self.path.join(DATABASE);
        let shown = database.display();
        let write_ahead_log = self.path.join(format!("{DATABASE}-wal"));
        let damage = match fs::metadata(&database) {
            Ok(file) if file.len() >= SMALLEST_DATABASE_BYTES => return Ok(true),
            Ok(file) => format!("has only {} bytes, so it was cut short", file.len()),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(error).with_context(|| format!("cannot open {shown}"));
            }
            Err(_) if database.is_symlink() => "is a link to a file that is missing".into(),
            Err(_) if write_ahead_log.exists() => "is missing, but its -wal file is there".into(),
            Err(_) => return Ok(false),
        };
        bail!("{shown} {damage}; restore it from a backup, or delete {shown}* to start empty")
    }

    /// Builds the database under a temporary name and then renames it, so that a crash here leaves no
    /// file that looks cut short. Only the owner can access it, and SQLite gives its `-wal` and
    /// `-shm` files the same permissions.
    fn create_database(&self, database: &Path) -> Result<()> {
        let draft = NamedTempFile::with_prefix_in(DATABASE, self.path)?.into_temp_path();
        drop(SqliteStore::open(&draft)?);
        draft.persist(database)?;
        Ok(File::open(self.path)?.sync_all()?)
    }

    /// Removes other users' access to Fanline's files. The folder may be open to others, as a
    /// container's volume often is, and the files may have been copied there with wider permissions.
    /// Other programs' files are left alone, in case the folder is shared.
    fn make_files_private(&self) -> Result<()> {
        let listing = fs::read_dir(self.path)
            .with_context(|| format!("cannot list the data folder {}", self.path.display()))?;
        for entry in listing {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let name = name.to_string_lossy();
            let is_ours = name.starts_with(DATABASE) || [SECRET, LOCK, ADDRESS].contains(&&*name);
            if is_ours
                && let Ok(file) = fs::metadata(&path)
                && file.permissions().mode() & 0o077 != 0
            {
                let owners_part = Permissions::from_mode(file.permissions().mode() & 0o700);
                fs::set_permissions(&path, owners_part).with_context(|| {
                    format!(
                        "other users have access to {}, and that cannot be changed",
                        path.display()
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Opens the database without taking the lock or changing anything. If an older release wrote it
    /// and `copy_dir` is given, this opens an upgraded copy in that folder instead.
    pub fn open_read_only(&self, copy_dir: Option<&Path>) -> Result<SqliteStore> {
        let database = self.path.join(DATABASE);
        let shown = database.display();
        ensure!(self.has_database()?, "there is no {shown}; give the server's --data or --config");
        match (SqliteStore::open_read_only(&database), copy_dir) {
            (Err(OpenError::Older), Some(copy_dir)) => {
                SqliteStore::open_copy(&database, &copy_dir.join(DATABASE)).with_context(|| {
                    format!("cannot upgrade a copy of {shown} in {}", copy_dir.display())
                })
            }
            (opened, _) => opened.with_context(|| format!("cannot open {shown}")),
        }
    }

    /// Fails if a server could not use the folder, and changes nothing.
    pub fn check(&self) -> Result<Found> {
        let folder = std::path::absolute(self.path).context("store.data is empty")?;
        let nearest = folder.ancestors().find(|it| it.exists()).unwrap_or(&folder);
        tempfile::tempfile_in(nearest)
            .with_context(|| format!("cannot write to {}", nearest.display()))?;
        self.existing_secret()?;
        if !self.has_database()? {
            return Ok(Found::Nothing);
        }
        let database = self.path.join(DATABASE);
        match SqliteStore::open_read_only(&database) {
            Ok(_) => Ok(Found::Current),
            Err(OpenError::Older) => Ok(Found::Older),
            Err(error) => Err(error).with_context(|| format!("cannot open {}", database.display())),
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
            if self.configured_secret.is_none() {
                self.make_files_private()?;
            }
            return Ok(secret);
        }
        self.create()?;
        let path = self.path.join(SECRET);
        write_secret(self.path, &path)
            .with_context(|| format!("cannot write {}", path.display()))?;
        self.existing_secret()?.with_context(|| format!("{} has disappeared", path.display()))
    }
}

fn create_private(path: &Path) -> std::io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(OWNER_ONLY).open(path)
}

pub fn random_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(URL_SAFE_NO_PAD.encode(random))
}

/// Writes a new secret atomically, readable by its owner alone. If two processes race, the first
/// one's secret is kept.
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
    /// Writes the server's address into the data folder, so that commands like `fanline feed` can
    /// find the server from the folder alone.
    pub fn announce(&self, address: SocketAddr) -> Result<()> {
        create_private(&self.address_file)
            .and_then(|mut file| file.write_all(format!("{address}\n").as_bytes()))
            .with_context(|| format!("cannot write {}", self.address_file.display()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.address_file));
    }
}
