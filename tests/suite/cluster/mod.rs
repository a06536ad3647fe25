//! Real nodes on real PostgreSQL and Redis servers, and the faults that they must ride out.

mod deployment;
mod history;
mod imports;
mod moving;
mod nodes;
mod postgres_faults;
mod ranking;
mod redis_faults;
mod routes;
mod set_up;
mod traffic;
mod workers;
