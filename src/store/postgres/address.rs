//! Reads `store.url` as libpq would, including the parameters and variables about encryption, which
//! the driver does not know.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{self, ChannelBinding, SslMode};

use super::{OpenError, explain};
use crate::tls::{Check, Identity, PemFile, Tls};

/// Providers put these in their URLs for other clients, and they change nothing here.
const FOR_OTHERS: [&str; 7] = [
    "pgbouncer",
    "supa",
    "schema",
    "connection_limit",
    "pool_timeout",
    "statement_cache_size",
    "uselibpqcompat",
];

/// The parameters about encryption, each with the variable that counts if the URL leaves it out.
const ENCRYPTION: [(&str, &str); 10] = [
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("gssencmode", "PGGSSENCMODE"),
];

/// For each address of a host's name, so that one which drops packets does not hide the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// The values of those in [`ENCRYPTION`] that are set.
type TlsOptions = BTreeMap<&'static str, String>;

pub struct Address {
    pub hosts: Vec<Host>,
    pub tls: Tls,
}

pub struct Host {
    /// For messages.
    pub name: String,
    /// It names this host alone.
    pub config: Config,
}

fn refuse<T>(cause: &str) -> Result<T, OpenError> {
    Err(OpenError::Url(cause.into()))
}

impl Address {
    /// No error quotes the URL, which may hold a password.
    pub fn parse(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, OpenError> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return refuse("it must begin with postgres:// or postgresql://");
        }
        let (login, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
        if base.contains('@') || pairs.clone().any(|(key, _)| key.contains('@')) {
            return refuse("an @ in a user or password must be written %40");
        }

        let from_variable =
            |&(key, name): &(_, _)| Some((key, variable(name).filter(|it| !it.is_empty())?));
        let mut options: TlsOptions = ENCRYPTION.iter().filter_map(from_variable).collect();
        let mut for_driver = Vec::new();
        for (key, value) in pairs {
            match (key, value) {
                ("ssl", "true") => drop(options.insert("requiressl", "1".into())),
                // Fanline always looks for the primary.
                ("target_session_attrs", "primary") => {}
                _ if FOR_OTHERS.contains(&key) => {}
                _ => match ENCRYPTION.iter().find(|(known, _)| *known == key) {
                    Some((key, _)) => {
                        options.insert(key, percent_decode_str(value).decode_utf8_lossy().into());
                    }
                    None => for_driver.push(format!("{key}={value}")),
                },
            }
        }
        let config = format!("{login}{base}?{}", for_driver.join("&")).parse::<Config>();
        let mut config = config.map_err(|error| OpenError::Url(explain(&error)))?;
        let tls = configure_tls(&options, &mut config)?;
        Ok(Self { hosts: split_by_host(&config)?, tls })
    }
}

/// Sets up what the options ask for, and refuses those that cannot be met.
fn configure_tls(options: &TlsOptions, config: &mut Config) -> Result<Tls, OpenError> {
    let option = |key| options.get(key).map(String::as_str);
    if !matches!(option("gssencmode"), None | Some("disable" | "prefer")) {
        return refuse(
            "gssencmode (or PGGSSENCMODE) must be disable or prefer, since Fanline has no GSSAPI; use sslmode",
        );
    }
    if option("sslcrl").or(option("sslcrldir")).is_some() {
        return refuse(
            "Fanline cannot check the revocation list of sslcrl or sslcrldir (or PGSSLCRL, PGSSLCRLDIR)",
        );
    }
    config.channel_binding(match option("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        None | Some("prefer") => ChannelBinding::Prefer,
        Some("require") => ChannelBinding::Require,
        _ => {
            return refuse(
                "channel_binding (or PGCHANNELBINDING) must be disable, prefer or require",
            );
        }
    });
    let needs_tls_1_3 = match option("ssl_min_protocol_version") {
        None | Some("TLSv1" | "TLSv1.1" | "TLSv1.2") => false,
        Some("TLSv1.3") => true,
        _ => {
            return refuse(
                "ssl_min_protocol_version (or PGSSLMINPROTOCOLVERSION) must be TLSv1.2 or TLSv1.3",
            );
        }
    };

    let roots = option("sslrootcert");
    let mode = match option("sslmode").unwrap_or("prefer") {
        "disable" | "allow" | "prefer" if option("requiressl") == Some("1") => "require",
        mode => mode,
    };
    let (use_tls, check) = match mode {
        "disable" => (SslMode::Disable, Check::Nothing),
        "verify-full" => (SslMode::Require, Check::IssuerAndName),
        // Anyone can get a certificate from the system's authorities, for some name.
        _ if roots == Some("system") => (SslMode::Require, Check::IssuerAndName),
        "verify-ca" => (SslMode::Require, Check::Issuer),
        "require" if roots.is_some() => (SslMode::Require, Check::Issuer),
        "require" | "no-verify" => (SslMode::Require, Check::Nothing),
        "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
        _ => {
            return refuse(
                "sslmode must be disable, prefer, require, verify-ca or verify-full, also in PGSSLMODE",
            );
        }
    };
    config.ssl_mode(use_tls);
    let file = |setting| Some(PemFile { setting, path: option(setting)?.into() });
    let identity = match (file("sslcert"), file("sslkey")) {
        (None, None) => None,
        (Some(certificate), Some(key)) => Some(Identity { certificate, key }),
        _ => return refuse("sslcert and sslkey go together"),
    };
    let roots = file("sslrootcert").filter(|_| roots != Some("system"));
    Ok(Tls { check, needs_tls_1_3, roots, identity })
}

/// The driver would try the hosts one after the other, and wait without end for one that is frozen.
fn split_by_host(all: &Config) -> Result<Vec<Host>, OpenError> {
    let (names, addresses, ports) = (all.get_hosts(), all.get_hostaddrs(), all.get_ports());
    let count = names.len().max(addresses.len());
    if count == 0 {
        return refuse("it names no host");
    }
    if ![0, count].contains(&names.len().min(addresses.len()))
        || (ports.len() > 1 && ports.len() != count)
    {
        return refuse("it must give as many values for hostaddr and port as for host");
    }
    let host = |index: usize| {
        let mut config = without_hosts(all);
        let port = *ports.get(index).or(ports.first()).unwrap_or(&5432);
        config.port(port);
        let mut name = String::new();
        if let Some(&address) = addresses.get(index) {
            config.hostaddr(address);
            name = format!("{address}:{port}");
        }
        match names.get(index) {
            Some(config::Host::Tcp(host)) => {
                config.host(host);
                name = format!("{host}:{port}");
            }
            // PostgreSQL has no TLS on a local socket, and libpq ignores sslmode there.
            Some(config::Host::Unix(folder)) if addresses.is_empty() => {
                config.host_path(folder).ssl_mode(SslMode::Disable);
                name = folder.display().to_string();
            }
            _ => {}
        }
        Host { name, config }
    };
    Ok((0..count).map(host).collect())
}

/// The driver's configuration has no way to remove a host, so the rest is copied.
fn without_hosts(all: &Config) -> Config {
    let mut config = Config::new();
    config
        .application_name(all.get_application_name().unwrap_or("fanline"))
        .connect_timeout(*all.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT))
        .ssl_mode(all.get_ssl_mode())
        .ssl_negotiation(all.get_ssl_negotiation())
        .channel_binding(all.get_channel_binding())
        .keepalives(all.get_keepalives())
        .keepalives_idle(all.get_keepalives_idle());
    all.get_user().map(|user| config.user(user));
    all.get_password().map(|password| config.password(password));
    all.get_dbname().map(|name| config.dbname(name));
    all.get_options().map(|options| config.options(options));
    all.get_tcp_user_timeout().map(|&time| config.tcp_user_timeout(time));
    all.get_keepalives_interval().map(|time| config.keepalives_interval(time));
    all.get_keepalives_retries().map(|count| config.keepalives_retries(count));
    config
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
            ("?sslmode=verify-full&ssl=true", Require, IssuerAndName, None),
            ("?target_session_attrs=primary&gssencmode=prefer", Prefer, Nothing, None),
        ] {
            let url = format!("postgresql://app:p%40s?s@db.example.com:6543/main{query}");
            let Address { hosts, tls } = Address::parse(&url, |_| None).unwrap();
            let config = &hosts[0].config;
            let expected = (mode, check, roots.map(Into::into));
            assert_eq!(
                (config.get_ssl_mode(), tls.check, tls.roots.map(|it| it.path)),
                expected,
                "{query}"
            );
            assert_eq!(config.get_password(), Some(&b"p@s?s"[..]));
        }
    }

    #[test]
    fn a_variable_counts_where_the_url_is_silent() {
        let variables = |name: &str| match name {
            "PGSSLMODE" => Some("verify-full".into()),
            "PGCHANNELBINDING" => Some("require".into()),
            "PGSSLMINPROTOCOLVERSION" => Some("TLSv1.3".into()),
            _ => None,
        };
        for (query, check) in [("", Check::IssuerAndName), ("?sslmode=verify-ca", Check::Issuer)] {
            let address = Address::parse(&format!("postgres://db/main{query}"), variables).unwrap();
            assert_eq!((address.tls.check, address.tls.needs_tls_1_3), (check, true));
            assert_eq!(address.hosts[0].config.get_channel_binding(), ChannelBinding::Require);
        }
    }

    #[test]
    fn each_host_gets_all_the_other_parameters() {
        let query = "options=-cx%3D1&application_name=a&connect_timeout=9&tcp_user_timeout=8&keepalives=0\
            &keepalives_idle=7&keepalives_interval=6&keepalives_retries=5&sslnegotiation=direct";
        let url = |hosts| format!("postgres://app:pw@{hosts}/main?{query}");
        let hosts = Address::parse(&url("a:1,b"), |_| None).unwrap().hosts;
        assert!(hosts.iter().map(|host| &host.name).eq(["a:1", "b:5432"]));
        assert_eq!(hosts[1].config, url("b").parse().unwrap());
    }

    #[test]
    fn a_bad_url_gets_its_cause_and_keeps_its_password() {
        for (url, cause) in [
            ("mysql://app:hunter2@db/main", "postgres://"),
            ("postgres://app:hunter2@db/main?sslmode=on", "sslmode must be"),
            ("postgres://app:hunter2@db/main?sslmod=require", "unknown option `sslmod`"),
            ("postgres://app:hunter2@db/main?gssencmode=require", "no GSSAPI"),
            ("postgres://app:hunter2@db/main?sslcrl=revoked.pem", "revocation list"),
            ("postgres://app:hunter2@db:x/main", "port"),
            ("postgres://app:p@?hunter2@db/main", "%40"),
            ("postgres://app:p@hunter2@db/main", "%40"),
        ] {
            let error = Address::parse(url, |_| None).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
