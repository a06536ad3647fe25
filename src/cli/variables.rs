//! Reads settings from the environment.
//!
//! A variable that looks like a setting and is none is an error. If it were ignored, a misspelt
//! `FANLINE_STORE_URL` would start a server on an empty data folder.

use anyhow::{Result, anyhow, bail};
use serde_json::Value;

use crate::settings::Settings;

/// The settings that the environment gives, as `section.key` and a value.
pub fn settings(defaults: &Settings) -> Result<Vec<(String, String)>> {
    let sections = serde_json::to_value(defaults)?;
    let mut found = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        let Some(rest) = name.strip_prefix("FANLINE_").map(str::to_lowercase) else { continue };
        let (section, key) = rest.split_once('_').unwrap_or((&rest, ""));
        if sections[section].get(key).is_some() {
            let value = value.into_string().map_err(|_| anyhow!("{name} is not UTF-8"))?;
            found.push((format!("{section}.{key}"), value));
        } else if looks_like_a_setting(&rest, &value.to_string_lossy(), &sections)
            && !is_from_kubernetes(&rest, &value.to_string_lossy())
        {
            bail!("{name} is not a setting; {}", advice(section, &sections));
        }
    }
    Ok(found)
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
