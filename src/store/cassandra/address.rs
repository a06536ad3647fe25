//! Reads `store.url` and `store.log_url`, which have the same form.

use percent_encoding::percent_decode_str;

use crate::store::OpenError;
use crate::tls::Check;

const MECHANISMS: [&str; 3] = ["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"];

/// What differs between the two URLs.
pub struct UrlForm {
    setting: &'static str,
    scheme: &'static str,
    default_port: u16,
    /// What the path names, and what that name must be like.
    named: &'static str,
    name_rule: &'static str,
    is_valid_name: fn(&str) -> bool,
    takes_mechanism: bool,
}

pub const CASSANDRA: UrlForm = UrlForm {
    setting: "store.url",
    scheme: "cassandra",
    default_port: 9042,
    named: "keyspace",
    name_rule: "1 to 48 lower-case letters, digits and underscores",
    is_valid_name: |name| {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        (1..=48).contains(&name.len()) && name.chars().all(is_plain)
    },
    takes_mechanism: false,
};

pub const KAFKA: UrlForm = UrlForm {
    setting: "store.log_url",
    scheme: "kafka",
    default_port: 9092,
    named: "topic",
    name_rule: "1 to 200 letters, digits, dots, hyphens and underscores",
    is_valid_name: |name| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".-_".contains(c);
        (1..=200).contains(&name.len()) && name.chars().all(is_plain)
    },
    takes_mechanism: true,
};

pub struct Address {
    /// Each with its port.
    pub hosts: Vec<String>,
    /// The keyspace or the topic.
    pub name: String,
    pub login: Option<Login>,
    /// `None` without TLS.
    pub tls: Option<Check>,
}

pub struct Login {
    pub user: String,
    pub password: String,
    /// Kafka's SASL mechanism.
    pub mechanism: &'static str,
}

impl UrlForm {
    /// An error never quotes the URL, because it may hold a password.
    pub fn parse(&self, url: &str) -> Result<Address, OpenError> {
        self.try_parse(url).map_err(|cause| OpenError::Url(format!("{}: {cause}", self.setting)))
    }

    fn try_parse(&self, url: &str) -> Result<Address, String> {
        let Self { scheme, named, name_rule, .. } = self;
        let malformed = || {
            format!(
                "it must be {scheme}://[user:password@]host:port,…/{named}, with {scheme}+tls for TLS"
            )
        };
        let (tls, rest) = match url.strip_prefix(scheme).and_then(|rest| rest.split_once("://")) {
            Some(("", rest)) => (None, rest),
            Some(("+tls", rest)) => (Some(Check::IssuerAndName), rest),
            _ => return Err(malformed()),
        };
        let (login, rest) = match rest.rsplit_once('@') {
            Some((login, rest)) => (Some(Login::parse(login)?), rest),
            None => (None, rest),
        };
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, name) = rest.split_once('/').ok_or_else(malformed)?;
        let hosts = hosts.split(',').map(|host| self.with_port(host)).collect::<Option<_>>();
        if !(self.is_valid_name)(name) {
            return Err(format!("the {named} must be {name_rule}"));
        }
        let mut address =
            Address { hosts: hosts.ok_or_else(malformed)?, name: name.into(), login, tls };
        for (option, value) in form_urlencoded::parse(query.as_bytes()) {
            self.set_option(&mut address, &option, &value)?;
        }
        Ok(address)
    }

    fn with_port(&self, host: &str) -> Option<String> {
        let (name, port) = match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
            Some((name, port)) => (name, port.parse().ok()?),
            None => (host, self.default_port),
        };
        (!name.is_empty() && !name.contains(char::is_whitespace)).then(|| format!("{name}:{port}"))
    }

    fn set_option(&self, address: &mut Address, option: &str, value: &str) -> Result<(), String> {
        match option {
            "verify" => {
                let check = address.tls.as_mut();
                *check.ok_or(format!("verify needs {}+tls://", self.scheme))? = match value {
                    "name" => Check::IssuerAndName,
                    "issuer" => Check::Issuer,
                    _ => return Err("verify must be name or issuer".into()),
                };
            }
            "mechanism" if self.takes_mechanism => {
                let login =
                    address.login.as_mut().ok_or("mechanism needs a user and a password")?;
                let known = MECHANISMS.into_iter().find(|it| it.eq_ignore_ascii_case(value));
                login.mechanism =
                    known.ok_or(format!("mechanism must be one of {}", MECHANISMS.join(", ")))?;
            }
            _ if self.takes_mechanism => {
                return Err("its only options are verify and mechanism".into());
            }
            _ => return Err("its only option is verify".into()),
        }
        Ok(())
    }
}

impl Login {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (user, password) =
            text.split_once(':').ok_or("a user needs a password, as in user:password@")?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self { user: decode(user), password: decode(password), mechanism: MECHANISMS[0] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_has_hosts_a_login_and_options() {
        let url =
            "kafka+tls://ana:p%40ss/w?rd@one,two:7,[::1]/Feeds.log?mechanism=plain&verify=issuer";
        let Address { hosts, name, login, tls } = KAFKA.parse(url).unwrap();
        assert_eq!(hosts, ["one:9092", "two:7", "[::1]:9092"]);
        assert_eq!((&*name, tls), ("Feeds.log", Some(Check::Issuer)));
        let Login { user, password, mechanism } = login.unwrap();
        assert_eq!([&user, &password, mechanism], ["ana", "p@ss/w?rd", "PLAIN"]);
    }

    #[test]
    fn a_bad_url_is_explained_and_not_quoted() {
        for (url, cause) in [
            ("cassandra://ana:secret@one", "it must be cassandra://"),
            ("cassandra://ana:secret@one:70000/feeds", "it must be cassandra://"),
            ("cassandra://one,/feeds", "it must be cassandra://"),
            ("cassandras://one/feeds", "cassandra+tls"),
            ("cassandra://secret@one/feeds", "needs a password"),
            ("cassandra://one/Feeds\"", "lower-case"),
            ("cassandra://one/feeds?verify=issuer", "needs cassandra+tls"),
            ("cassandra://one/feeds?password=secret", "only option"),
        ] {
            let error = CASSANDRA.parse(url).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("secret"), "{url}: {error}");
        }
    }
}
