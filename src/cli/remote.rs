//! Calls a running server, with tokens made from its own secret.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::blocking::Client;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::data_folder::DataFolder;
use super::settings::Sources;
use super::terminal;
use crate::http;
use crate::model::UserId;
use crate::settings::{Auth, Settings};

const TIMEOUT: Duration = Duration::from_secs(30);
const TRIES: usize = 600;
const TRIES_PER_NOTE: usize = 30;
const RETRY_AFTER: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[group(id = "server")]
pub struct Args {
    /// Where the server listens [default: the server that holds the data folder, or http.listen]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub struct Remote {
    client: Client,
    address: String,
    secret: String,
    auth: Auth,
}

struct Answer {
    status: StatusCode,
    body: String,
}

impl Args {
    pub fn load(self) -> Result<(Remote, Settings)> {
        let settings = self.sources.load()?;
        let folder = DataFolder::of(&settings);
        let secret = folder.existing_secret()?.with_context(|| {
            let folder = settings.store.data.display();
            format!("no token secret in {folder}; give the server's --data, or set auth.secret")
        })?;
        let announced = folder.address().map(|address| address.to_string());
        let address = self.listen.or(announced).unwrap_or_else(|| settings.http.listen.clone());
        Ok((Remote::new(address, secret, settings.auth.clone())?, settings))
    }
}

impl Remote {
    /// The HTTP client blocks, so a `Remote` must be made and used outside async code.
    pub fn new(address: String, secret: String, auth: Auth) -> Result<Self> {
        // The server speaks plain HTTP, so there is no need to load certificates.
        let client = Client::builder().no_proxy().tls_certs_only([]).timeout(TIMEOUT).build()?;
        Ok(Self { client, address, secret, auth })
    }

    pub fn get(&self, path: &str, user: &UserId) -> Result<String> {
        self.succeeded(self.send(Method::GET, path, user, None)?)
    }

    /// Calls with an admin token, to which no rate limit applies. While the server answers 503, as it
    /// does when overloaded, the call is tried up to `TRIES` times.
    pub fn call_as_admin(&self, method: Method, path: &str, user: &UserId) -> Result<String> {
        let send = || self.send(method.clone(), path, user, Some(http::ADMIN_SCOPE));
        let mut answer = send()?;
        for tries in 1..TRIES {
            if answer.status == StatusCode::SERVICE_UNAVAILABLE {
                if tries % TRIES_PER_NOTE == 5 {
                    terminal::note(format_args!("still trying: {}", self.refusal(&answer)));
                }
                std::thread::sleep(RETRY_AFTER);
                answer = send()?;
            }
        }
        self.succeeded(answer)
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        user: &UserId,
        scope: Option<&str>,
    ) -> Result<Answer> {
        let Self { client, address, secret, auth } = self;
        let token = http::mint(secret, auth, user, scope, TIMEOUT)?;
        let request = client.request(method, format!("http://{address}{path}")).bearer_auth(token);
        let response = request.send().map_err(reqwest::Error::without_url);
        let response =
            response.with_context(|| format!("no Fanline server answers at {address}"))?;
        Ok(Answer { status: response.status(), body: response.text()? })
    }

    fn refusal(&self, Answer { status, body }: &Answer) -> String {
        let problem: Value = serde_json::from_str(body).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("is it a Fanline server?");
        format!("{} answered {status}: {detail}", self.address)
    }

    fn succeeded(&self, answer: Answer) -> Result<String> {
        ensure!(answer.status.is_success(), self.refusal(&answer));
        Ok(answer.body)
    }
}
