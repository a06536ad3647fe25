//! Real nodes on real servers, and the faults that they must ride out.

#[cfg(feature = "cassandra")]
mod cassandra;
mod deploy;
mod deployment;
mod guides;
mod history;
mod imports;
mod nodes;
mod notifications;
mod operating;
mod outages;
mod postgres_hosting;
mod ranking;
mod redis_faults;
mod regions;
mod replication;
mod restores;
mod routes;
mod set_up;
mod streams;
mod traffic;
mod upgrades;
mod workers;
