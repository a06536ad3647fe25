//! Calls a running server, with tokens made from its own secret.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Request, StatusCode};

use super::data_folder::DataFolder;
use super::settings::Sources;
use super::terminal;
use crate::http;
use crate::model::UserId;
use crate::settings::{Auth, Settings};

const TIMEOUT: Duration = Duration::from_secs(30);
const TRIES: usize = 600;
const TRIES_PER_NOTE: usize = 30;
const REST: Duration = Duration::from_secs(1);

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
    agent: Agent,
    address: String,
    secret: String,
    auth: Auth,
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
        Ok((Remote::new(address, secret, settings.auth.clone()), settings))
    }
}

impl Remote {
    pub fn new(address: String, secret: String, auth: Auth) -> Self {
        let config = Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent =
            config.timeout_global(Some(TIMEOUT)).max_idle_connections_per_host(8).build().into();
        Self { agent, address, secret, auth }
    }

    pub fn get(&self, path: &str, user: &UserId) -> Result<String> {
        self.succeeded(self.send("GET", path, user, None)?)
    }

    /// As an admin, whom no rate limit stops, and waiting out a server that is overloaded.
    pub fn insist(&self, method: &str, path: &str, user: &UserId) -> Result<String> {
        let send = || self.send(method, path, user, Some(http::ADMIN_SCOPE));
        let mut answer = send()?;
        for tries in 1..TRIES {
            if answer.0 == StatusCode::SERVICE_UNAVAILABLE {
                if tries % TRIES_PER_NOTE == 5 {
                    terminal::note(format_args!("still trying: {}", self.refusal(&answer)));
                }
                std::thread::sleep(REST);
                answer = send()?;
            }
        }
        self.succeeded(answer)
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        user: &UserId,
        scope: Option<&str>,
    ) -> Result<(StatusCode, String)> {
        let Self { agent, address, secret, auth } = self;
        let token = http::mint(secret, auth, user, scope, TIMEOUT)?;
        let request = Request::builder().method(method).uri(format!("http://{address}{path}"));
        let request = request.header("Authorization", format!("Bearer {token}")).body("");
        let answer = request.map_err(Into::into).and_then(|request| agent.run(request));
        let mut answer =
            answer.with_context(|| format!("no Fanline server answers at {address}"))?;
        Ok((answer.status(), answer.body_mut().read_to_string()?))
    }

    fn refusal(&self, (status, body): &(StatusCode, String)) -> String {
        let problem: Value = serde_json::from_str(body).unwrap_or_default();
        let detail = problem["detail"].as_str().unwrap_or("is it a Fanline server?");
        format!("{} answered {status}: {detail}", self.address)
    }

    fn succeeded(&self, answer: (StatusCode, String)) -> Result<String> {
        ensure!(answer.0.is_success(), self.refusal(&answer));
        Ok(answer.1)
    }
}
