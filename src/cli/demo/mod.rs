//! `fanline demo`.

mod community;

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::sync::mpsc;

use self::community::{Community, POPULAR, PULL_FOLLOWERS, READER};
use super::data_folder::DataFolder;
use super::remote::Remote;
use super::serve::{self, Listen, Server};
use super::settings::Sources;
use super::{feed, terminal};
use crate::clock::Clock;
use crate::http;
use crate::model::UserId;
use crate::settings::Settings;
use crate::store::{Import, ImportPart, Store};
use crate::write::{WriteError, Writer};

const POST_EVERY: Duration = Duration::from_millis(200);
const READ_EVERY: Duration = Duration::from_millis(40);
const TOKEN_LIFETIME: Duration = Duration::from_secs(7 * 86_400);
const SAMPLE_POSTS: u8 = 10;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    listen: Listen,
}

pub fn run(args: Args) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("fanline-demo-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let mut defaults = Settings::default();
    defaults.fanout.pull_followers = PULL_FOLLOWERS;
    let settings = Sources::default().load_over(&defaults, |settings| {
        // The demo must not write to a real store or call a real webhook, nor print a token that is good for a real server.
        settings.store.url = None;
        settings.timelines.url = None;
        settings.store.data = folder.path().into();
        settings.node = defaults.node.clone();
        settings.auth = defaults.auth.clone();
        settings.webhooks = defaults.webhooks.clone();
    })?;

    serve::runtime()?.block_on(async {
        let mut community = Community::new()?;
        populate(&settings, &mut community).await?;
        let server = Server::start(settings.clone(), args.listen).await?;
        let mint = |scope| {
            http::mint(&server.secret, &settings.auth, &READER.parse()?, scope, TOKEN_LIFETIME)
                .map_err(anyhow::Error::from)
        };
        let (token, admin) = (mint(None)?, mint(Some(http::ADMIN_SCOPE))?);
        let (address, writer) = (server.address.to_string(), server.engine.writer.clone());
        let (secret, auth) = (server.secret.clone(), settings.auth.clone());
        let live = async {
            let data = settings.store.data.display().to_string();
            let introduce = move || {
                let remote = Remote::new(address.clone(), secret, auth)?;
                introduce(&remote, &address, [&token, &admin], &data).map(|()| remote)
            };
            let remote = tokio::task::spawn_blocking(introduce).await??;
            let readers = community.people.clone();
            std::thread::spawn(move || keep_reading(&remote, &readers));
            keep_posting(community, writer).await
        };
        tokio::select! {
            stopped = server.run() => stopped,
            failed = live => failed,
        }
    })
}

async fn populate(settings: &Settings, community: &mut Community) -> Result<()> {
    let (_lock, store) = DataFolder::of(settings).open()?;
    let clock = Clock::system();
    for import in community.past(clock.now_ms())? {
        let (sender, parts) = mpsc::channel(import.len() + 1);
        for part in import.into_iter().chain([ImportPart::End]) {
            sender.send(part).await?;
        }
        let (progress, report) = (Box::new(drop), Box::new(|_, _| Ok(())));
        store
            .import(Import { parts, progress, report, clock: clock.clone(), keep_orphans: false })
            .await?;
    }
    Ok(())
}

fn introduce(remote: &Remote, address: &str, [token, admin]: [&str; 2], data: &str) -> Result<()> {
    let page = remote.get(&format!("/v1/feed/home?limit={SAMPLE_POSTS}"), &READER.parse()?)?;
    let sample = feed::describe(&page)?;
    let popular = POPULAR.join(", ");
    Ok(terminal::print(format_args!(
        "Fanline is serving a generated community at http://{address}\n\
         Its members keep posting, reposting and reading. Most are pushed to their followers' timelines;\n\
         {popular} have so many followers that they are pulled.\n\n\
         The home feed of {READER}:\n\n{sample}\n\n\
         Open it in a browser, signed in, and able to be anyone:\n\n\
         http://{address}/#token={admin}\n\n\
         Or read it yourself:\n\n\
         curl -H 'Authorization: Bearer {token}' 'http://{address}/v1/feed/home?limit=5'\n\n\
         For other users' feeds and tokens, give `fanline feed` or `fanline token` --data {data}\n\
         Ctrl-C stops the demo and removes that folder."
    ))?)
}

async fn keep_posting(mut community: Community, writer: Writer) -> Result<()> {
    let send = async |write| match writer.write(write).await {
        // A refusal is no fault: the reader may have deleted their post, or blocked someone.
        Ok(_) | Err(WriteError::Refused(_)) => {}
        Err(error) => tracing::warn!(%error, "a generated write failed"),
    };
    for write in community.first_writes()? {
        send(write).await;
    }
    loop {
        tokio::time::sleep(POST_EVERY).await;
        send(community.next_write()?).await;
    }
}

/// Reads the feeds of random people forever. It goes through HTTP so that the web page's charts have
/// something to show.
fn keep_reading(remote: &Remote, readers: &[UserId]) {
    while let Some(reader) = fastrand::choice(readers) {
        std::thread::sleep(READ_EVERY);
        drop(remote.get("/v1/feed/home", reader));
    }
}
