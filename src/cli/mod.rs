//! The command line.

mod backends;
mod check;
mod data_folder;
mod demo;
mod dump;
mod export;
mod feed;
mod import;
mod lines;
mod logging;
mod plan;
mod readers;
mod remote;
mod restored;
mod serve;
mod settings;
mod shared_store;
mod terminal;
mod token;
mod variables;
mod verify;
mod warm;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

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
    /// Validate the settings and try each connection, without changing anything
    Check(settings::Sources),
    /// Serve a generated community that keeps posting, from a throwaway folder
    Demo(demo::Args),
    /// Print a token for a user
    Token(token::Args),
    /// Print a user's home feed from a running server
    Feed(feed::Args),
    /// Load users, posts, follows, likes, blocks, mutes or a dump from a file
    Import(import::Args),
    /// Write everything, or one user's data, to standard output as JSON Lines
    Export(export::Args),
    /// Compare a running server's feeds with their definition
    Verify(verify::Args),
    /// Have a running server build timelines ahead of their readers
    Warm(warm::Args),
    /// Predict what each pull threshold would cost
    Plan(plan::Args),
    /// Void all timelines after a shared store was restored or changed in place
    Restored(settings::Sources),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Serve(args) => serve::run(args),
        Command::Check(sources) => check::run(sources),
        Command::Demo(args) => demo::run(args),
        Command::Token(args) => token::run(args),
        Command::Feed(args) => feed::run(args),
        Command::Import(args) => import::run(args),
        Command::Export(args) => export::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Warm(args) => warm::run(args),
        Command::Plan(args) => plan::run(args),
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
