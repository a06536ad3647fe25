//! All integration tests, in one binary to keep builds quick.

mod cluster;
mod contracts;
mod model;
mod scenarios;
mod server;
mod support;
