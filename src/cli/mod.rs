//! The command line.

mod backends;
mod data_folder;
mod demo;
mod feed;
mod import;
mod restored;
mod serve;
mod settings;
mod terminal;
mod token;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// A feed server: exact home timelines from one binary
#[derive(Parser)]
#[command(name = "fanline", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the HTTP API
    Serve(serve::Args),
    /// Serve a generated community that keeps posting, from a throwaway folder
    Demo(demo::Args),
    /// Print a token for a user
    Token(token::Args),
    /// Print a user's home feed from a running server
    Feed(feed::Args),
    /// Load users, posts, follows, likes, blocks or mutes from a file
    Import(import::Args),
    /// Void all timelines after PostgreSQL was restored from a backup
    Restored(settings::Sources),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        // The connection pool warns of each connection of an outage that the view reports once.
        .with(
            Targets::new()
                .with_default(LevelFilter::INFO)
                .with_target("deadpool", LevelFilter::OFF),
        )
        .init();
    let result = match cli.command {
        Command::Serve(args) => serve::run(args),
        Command::Demo(args) => demo::run(args),
        Command::Token(args) => token::run(args),
        Command::Feed(args) => feed::run(args),
        Command::Import(args) => import::run(args),
        Command::Restored(sources) => restored::run(sources),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
