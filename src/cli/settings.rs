//! Gathers the settings: defaults, then the file, then variables, then flags.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use config::{Config, ConfigError, File, FileFormat};

use super::{logging, variables};
use crate::settings::{Machine, Role, Settings};

#[derive(clap::Args, Default)]
pub struct Sources {
    /// The data folder [default: ./fanline-data]
    #[arg(long, value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Sources {
    pub fn load(self) -> Result<Settings> {
        self.load_as(None)
    }

    pub fn load_as(self, role: Option<Role>) -> Result<Settings> {
        self.load_over(&Settings::default(), |settings| {
            settings.node.role = role.unwrap_or(settings.node.role);
        })
    }

    /// Loads the file and the variables over `defaults`, and then applies `flags`, which overrides
    /// them all. It also starts logging, as the loaded settings say.
    pub fn load_over(self, defaults: &Settings, flags: impl Fn(&mut Settings)) -> Result<Settings> {
        let mut given = Config::builder();
        if let Some(path) = &self.config {
            given = given.add_source(read_file(path)?);
        }
        for (key, value) in variables::settings(defaults)? {
            given = given.set_override(key, value)?;
        }
        let given = given.build()?;
        let layers =
            Config::builder().add_source(Config::try_from(defaults)?).add_source(given.clone());
        let mut settings: Settings = serde_path_to_error::deserialize(layers.build()?)
            .map_err(|error| anyhow!("bad setting {}: {}", error.path(), cause(error.inner())))?;
        flags(&mut settings);
        let is_given = |name: &str| given.get::<config::Value>(name).is_ok();
        (settings.check().and_then(|()| settings.fit(Machine::this_one(), is_given)))
            .map_err(|cause| anyhow!("bad setting: {cause}"))?;
        if let Some(data) = self.data {
            settings.store.data = data;
        }
        logging::start(&settings.logging);
        Ok(settings)
    }
}

fn cause(error: &ConfigError) -> String {
    match error {
        ConfigError::At { error, .. } => cause(error),
        ConfigError::Type { expected, .. } if expected.contains("unsigned") => {
            "must be a whole number, and not negative".into()
        }
        ConfigError::Type { unexpected, expected, .. } => format!("{unexpected} is not {expected}"),
        other => other.to_string(),
    }
}

fn read_file(path: &Path) -> Result<Config> {
    let text = std::fs::read_to_string(path)
        .with_context(|| format!("cannot read the settings file {}", path.display()))?;
    Config::builder().add_source(File::from_str(&text, FileFormat::Toml)).build().map_err(|error| {
        // Only the first and last lines of the parser's report are shown. Those between them quote
        // the file, which may hold a secret.
        let report = error.to_string();
        let mut lines = report.lines();
        let (place, cause) = (lines.next().unwrap_or_default(), lines.last().unwrap_or_default());
        anyhow!("{}: {place}: {cause}", path.display())
    })
}
