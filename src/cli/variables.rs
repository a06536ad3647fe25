//! Reads settings from the environment.
//!
//! A variable that looks like a setting and is none is an error. If it were ignored, a misspelt
//! `FANLINE_STORE_URL` would start a server on an empty data folder.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

use crate::settings::Settings;

const MAX_FILE_BYTES: usize = 64 << 10;

/// The settings that the environment gives, as `section.key` and a value.
pub fn settings(defaults: &Settings) -> Result<Vec<(String, String)>> {
    let sections = serde_json::to_value(defaults)?;
    let mut found: Vec<(String, String)> = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let Some(rest) = name.strip_prefix("FANLINE_").map(str::to_lowercase) else { continue };
        let (section, key) = rest.split_once('_').unwrap_or((&rest, ""));
        let exists = |key: &&str| sections[section].get(key).is_some();
        let (key, value) = if exists(&key) {
            (key, value.into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?)
        } else if let Some(key) = key.strip_suffix("_file").filter(exists) {
            ensure!(
                is_secret_or_url(key, &sections[section][key]),
                "{name}: only a secret, a token or a URL can be read from a file"
            );
            // The path is not shown, because the secret itself may have been put in its place.
            (
                key,
                read_value(Path::new(&value))
                    .with_context(|| format!("cannot use the file that {name} names"))?,
            )
        } else if looks_like_a_setting(&rest, &value.to_string_lossy(), &sections)
            && !is_from_kubernetes(&rest, &value.to_string_lossy())
        {
            bail!("{name} is not a setting; {}", advice(section, &sections));
        } else {
            continue;
        };
        let setting = format!("{section}.{key}");
        if found.iter().any(|(earlier, _)| *earlier == setting) {
            let name = format!("FANLINE_{section}_{key}").to_uppercase();
            bail!("both {name} and {name}_FILE are set; remove one of them");
        }
        found.push((setting, value));
    }
    Ok(found)
}

/// None of them has a default. That tells them from `limits.avatar_url`, which is a size.
fn is_secret_or_url(key: &str, default: &Value) -> bool {
    default.is_null() && matches!(key.rsplit('_').next(), Some("secret" | "token" | "url"))
}

/// Returns the file's one line, without the white space that editors and `echo` leave around it.
fn read_value(path: &Path) -> Result<String> {
    let file = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?);
    let text = std::io::read_to_string(file.take(MAX_FILE_BYTES as u64 + 1))?;
    ensure!(text.len() <= MAX_FILE_BYTES, "it is larger than {} KiB", MAX_FILE_BYTES >> 10);
    let value = text.trim();
    ensure!(!value.is_empty(), "it is empty");
    ensure!(!value.contains(['\r', '\n']), "it has more than one line");
    Ok(value.into())
}

/// Whether an unknown variable was probably meant as a setting. Names of one word, like `FANLINE_URL`
/// and `FANLINE_TOKEN`, are left to the application, unless they are the name of a section or say
/// where the data is.
fn looks_like_a_setting(name: &str, value: &str, sections: &Value) -> bool {
    let is_database = matches!(value.split_once("://"), Some(("postgres" | "postgresql", _)));
    let names_the_data = is_database || matches!(name, "data" | "config");
    name.contains('_') || sections.get(name).is_some() || names_the_data
}

/// For a service named `fanline` or `fanline-…`, Kubernetes gives every pod variables such as
/// `FANLINE_API_SERVICE_HOST`, `FANLINE_API_PORT=tcp://…` and `FANLINE_API_PORT_7410_TCP_ADDR`.
fn is_from_kubernetes(name: &str, value: &str) -> bool {
    let is_protocol = |word: &str| matches!(word, "tcp" | "udp" | "sctp");
    let words: Vec<_> = name.split('_').collect();
    (0..words.len()).any(|start| match words[start..] {
        ["service", "host"] | ["service", "port", ..] => true,
        ["port"] => value.split_once("://").is_some_and(|(scheme, _)| is_protocol(scheme)),
        ["port", number, protocol, ..] => number.parse::<u16>().is_ok() && is_protocol(protocol),
        _ => false,
    })
}

fn advice(section: &str, sections: &Value) -> String {
    let names = |table: &Value| {
        let names = table.as_object().into_iter().flat_map(|table| table.keys());
        names.map(|name| name.to_uppercase()).collect::<Vec<_>>().join(", ")
    };
    match sections.get(section) {
        Some(keys) => {
            format!("FANLINE_{}_ goes on with one of {}", section.to_uppercase(), names(keys))
        }
        None => {
            format!("each is FANLINE_<SECTION>_<KEY>, and the sections are {}", names(sections))
        }
    }
}
