//! Reads `store.url` as libpq would, including the TLS parameters that the driver does not know.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::tls::{Check, Tls};
use super::{OpenError, explain};

/// Providers put these in their URLs for other clients, and they change nothing here.
const FOR_OTHERS: [&str; 8] = [
    "pgbouncer",
    "supa",
    "schema",
    "connection_limit",
    "pool_timeout",
    "statement_cache_size",
    "uselibpqcompat",
    "gssencmode",
];

pub struct Address {
    pub config: Config,
    pub tls: Tls,
}

impl Address {
    /// For messages.
    pub fn hosts(&self) -> String {
        let ports = self.config.get_ports().iter().cycle().chain([&5432].into_iter().cycle());
        let name = |(host, port): (&Host, _)| match host {
            Host::Tcp(name) => format!("{name}:{port}"),
            Host::Unix(folder) => folder.display().to_string(),
        };
        self.config.get_hosts().iter().zip(ports).map(name).collect::<Vec<_>>().join(",")
    }

    /// No error quotes the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, OpenError> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(OpenError::Url("it must begin with postgres:// or postgresql://".into()));
        }
        let (login, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        if base.contains('@')
            || query
                .split('&')
                .any(|pair| pair.split('=').next().is_some_and(|key| key.contains('@')))
        {
            return Err(OpenError::Url("an @ in a user or password must be written %40".into()));
        }
        let (mut mode, mut tls, mut others) = (Cow::from("prefer"), Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy();
            match key {
                "sslmode" => mode = value,
                "ssl" if value == "true" => mode = "require".into(),
                "sslrootcert" => tls.roots = Some(value.as_ref().into()),
                "sslcert" => tls.certificate = Some(value.as_ref().into()),
                "sslkey" => tls.key = Some(value.as_ref().into()),
                _ if FOR_OTHERS.contains(&key) => {}
                _ => others.push(pair),
            }
        }
        let config = format!("{login}{base}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|error| OpenError::Url(explain(&error)))?;

        let use_tls;
        (use_tls, tls.check) = match &*mode {
            "disable" => (SslMode::Disable, Check::Nothing),
            "verify-full" => (SslMode::Require, Check::IssuerAndName),
            // Anyone can get a certificate from the system's authorities, for some name.
            _ if tls.roots.take_if(|roots| roots.as_os_str() == "system").is_some() => {
                (SslMode::Require, Check::IssuerAndName)
            }
            "verify-ca" => (SslMode::Require, Check::Issuer),
            "require" if tls.roots.is_some() => (SslMode::Require, Check::Issuer),
            "require" | "no-verify" => (SslMode::Require, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
            _ => {
                let cause = "sslmode must be disable, prefer, require, verify-ca or verify-full";
                return Err(OpenError::Url(cause.into()));
            }
        };
        tls.roots.take_if(|roots| roots.as_os_str() == "system");
        // A replica would let a read pass the barrier without the latest writes.
        config.ssl_mode(use_tls).target_session_attrs(TargetSessionAttrs::ReadWrite);
        if config.get_application_name().is_none() {
            config.application_name("fanline");
        }
        Ok(Self { config, tls })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_mean_what_they_do_to_libpq() {
        use {Check::*, SslMode::*};
        for (query, mode, check, roots) in [
            ("", Prefer, Nothing, None),
            ("?sslmode=disable", Disable, Nothing, None),
            ("?sslmode=require&channel_binding=require", Require, Nothing, None),
            ("?sslmode=require&supa=base-pooler.x&pgbouncer=true", Require, Nothing, None),
            ("?ssl=true&options=endpoint%3Dep-1", Require, Nothing, None),
            ("?sslrootcert=a%20b.pem&sslmode=require", Require, Issuer, Some("a b.pem")),
            ("?sslmode=verify-ca&sslrootcert=ca.pem", Require, Issuer, Some("ca.pem")),
            ("?sslmode=verify-full", Require, IssuerAndName, None),
            ("?sslmode=verify-full&sslrootcert=system", Require, IssuerAndName, None),
            ("?sslrootcert=system", Require, IssuerAndName, None),
        ] {
            let url = format!("postgresql://app:p%40s?s@db.example.com:6543/main{query}");
            let Address { config, tls } = Address::parse(&url).unwrap();
            let expected = (mode, check, roots.map(Into::into));
            assert_eq!((config.get_ssl_mode(), tls.check, tls.roots), expected, "{query}");
            assert_eq!(config.get_password(), Some(&b"p@s?s"[..]));
        }
    }

    #[test]
    fn a_bad_url_gets_its_cause_and_keeps_its_password() {
        for (url, cause) in [
            ("mysql://app:hunter2@db/main", "postgres://"),
            ("postgres://app:hunter2@db/main?sslmode=on", "sslmode must be"),
            ("postgres://app:hunter2@db/main?sslmod=require", "unknown option `sslmod`"),
            ("postgres://app:hunter2@db:x/main", "port"),
            ("postgres://app:p@?hunter2@db/main", "%40"),
            ("postgres://app:p@hunter2@db/main", "%40"),
        ] {
            let error = Address::parse(url).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
