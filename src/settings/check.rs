//! The bounds of the settings, and which of them go together.

use std::time::Duration;

use axum::http::Uri;

use super::{DAY, KIB, MAX_BODY, MAX_DATA_DEPTH, MAX_WEBHOOK_BATCH, MIB, MINUTE, Role, Settings};
use crate::model::EVENT_TYPES;

impl Settings {
    /// Names the first setting that is out of bounds.
    pub fn check(&self) -> Result<(), String> {
        let Self {
            http,
            auth,
            store,
            feed,
            ranking,
            log,
            erasure,
            fanout,
            timelines,
            cache,
            limits,
            ..
        } = self;
        const ANY: u64 = i64::MAX as u64;
        for (name, value, most) in [
            ("http.max_connections", http.max_connections as u64, 10_000_000),
            ("http.buffers", http.buffers, 1 << 38),
            ("region.connections", self.region.connections as u64, 10_000),
            ("store.connections", store.connections as u64, 1_000),
            ("store.replicas", store.replicas as u64, 9),
            ("store.overlay", store.overlay, 1 << 38),
            ("store.writer_cache", store.writer_cache, 1 << 40),
            ("ranking.window", ranking.window as u64, 200),
            ("ranking.affinity_signals", ranking.affinity_signals as u64, 2_000),
            ("ranking.max_run", ranking.max_run as u64, 200),
            ("ranking.max_answer", ranking.max_answer, 16 * MIB),
            ("ranking.connections", ranking.connections as u64, 10_000),
            ("ranking.breaker_failures", ranking.breaker_failures.into(), 1_000_000),
            ("ranking.shadow_per_second", ranking.shadow_per_second as u64, 10_000),
            ("ranking.shadow_log_size", ranking.shadow_log_size, ANY),
            ("stream.max_open", self.stream.max_open as u64, 10_000_000),
            ("stream.per_user", self.stream.per_user as u64, 10_000_000),
            ("stream.backlog", self.stream.backlog as u64, 10_000),
            ("stream.memory", self.stream.memory, 1 << 38),
            ("webhooks.batch", self.webhooks.batch as u64, MAX_WEBHOOK_BATCH as u64),
            ("erasure.rows", erasure.rows as u64, 100_000),
            ("fanout.pull_followers", fanout.pull_followers, ANY),
            ("fanout.pull_daily_writes", fanout.pull_daily_writes, ANY),
            ("fanout.large_followers", fanout.large_followers, ANY),
            ("fanout.call_entries", fanout.call_entries as u64, 100_000),
            ("timelines.cap", timelines.cap as u64, 100_000),
            ("timelines.head", timelines.head as u64, 100_000),
            ("timelines.buckets", timelines.buckets.into(), 4_096),
            ("timelines.rebuilds", timelines.rebuilds as u64, 256),
            ("cache.author_posts", cache.author_posts as u64, 100_000),
            ("cache.inbox_items", cache.inbox_items as u64, 10_000),
            ("cache.reader_likes", cache.reader_likes as u64, 100_000),
            ("cache.reader_blocks", cache.reader_blocks as u64, 100_000),
            ("cache.tail_events", cache.tail_events as u64, 100_000_000),
            ("cache.pulled_authors", cache.pulled_authors as u64, 100_000_000),
            ("cache.rate_limits", cache.rate_limits as u64, 100_000_000),
            ("cache.tokens", cache.tokens as u64, 100_000_000),
            ("limits.data_depth", limits.data_depth as u64, MAX_DATA_DEPTH as u64),
            ("limits.body", limits.body, MAX_BODY),
        ] {
            if !(1..=most).contains(&value) {
                return Err(format!("{name} must be between 1 and {most}, not {value}"));
            }
        }
        for (name, value) in [
            ("http.header_timeout", http.header_timeout),
            ("http.body_timeout", http.body_timeout),
            ("http.idle_timeout", http.idle_timeout),
            ("auth.jwks_refresh", auth.jwks_refresh),
            ("region.timeout", self.region.timeout),
            ("store.timeout", store.timeout),
            ("store.poll", store.poll),
            ("feed.stale_after", feed.stale_after),
            ("ranking.recency_half_life", ranking.recency_half_life),
            ("ranking.affinity_half_life", ranking.affinity_half_life),
            ("ranking.breaker_rest", ranking.breaker_rest),
            ("erasure.rest", erasure.rest),
            ("notifications.retention", self.notifications.retention),
            ("log.retention", log.retention),
            ("fanout.policy_interval", fanout.policy_interval),
            ("fanout.rest", fanout.rest),
            ("timelines.idle", timelines.idle),
            ("timelines.timeout", timelines.timeout),
            ("stream.heartbeat", self.stream.heartbeat),
            ("overload.delay", self.overload.delay),
        ] {
            if !(Duration::from_millis(1)..=DAY * 36_525).contains(&value) {
                return Err(format!("{name} must be between 1ms and 100years"));
            }
        }
        for (name, value) in [
            ("auth.secret", &auth.secret),
            ("auth.previous_secret", &auth.previous_secret),
            ("auth.issuer", &auth.issuer),
            ("auth.audience", &auth.audience),
            ("store.url", &store.url),
            ("store.log_url", &store.log_url),
            ("ranking.token", &ranking.token),
            ("timelines.url", &timelines.url),
            ("node.name", &self.node.name),
        ] {
            if value.as_deref() == Some("") {
                return Err(format!("{name} is empty; give it a value or leave it out"));
            }
        }
        if http.drain > MINUTE * 10 {
            return Err("http.drain can be at most 10m".into());
        }
        if self.overload.highest_step > 4 {
            return Err("overload.highest_step must be between 0 and 4".into());
        }
        if self.overload.lowest_step > self.overload.highest_step {
            return Err("overload.lowest_step cannot be above overload.highest_step".into());
        }
        if self.store.niceness > 19 {
            return Err(format!(
                "store.niceness must be between 0 and 19, not {}",
                self.store.niceness
            ));
        }
        if auth.jwks_url.as_deref().is_some_and(|url| web_address(url).is_none()) {
            return Err("auth.jwks_url must be an https:// or http:// address".into());
        }
        if auth.jwks_url.is_some() && (auth.issuer.is_none() || auth.audience.is_none()) {
            return Err("auth.jwks_url needs auth.issuer and auth.audience, or the provider's \
                tokens for other tenants and applications would get in"
                .into());
        }
        match http.allowed_origins.iter().find(|origin| *origin != "*" && !is_origin(origin)) {
            Some(origin) => Err(format!(
                "http.allowed_origins: {origin:?} is not an origin as browsers send it, like \
                 https://example.com, in lower case and without a path, a final slash or the default port"
            )),
            None => self.check_ranking().and_then(|()| self.check_webhooks()).and_then(|()| {
                Ok(self.check_back_ends().and(self.check_region()).and(self.check_tracing())?)
            }),
        }
    }

    fn check_ranking(&self) -> Result<(), String> {
        let Self { ranking, .. } = self;
        for (name, weight) in [
            ("ranking.recency_weight", ranking.recency_weight),
            ("ranking.affinity_weight", ranking.affinity_weight),
            ("ranking.engagement_weight", ranking.engagement_weight),
        ] {
            if !(0.0..=1_000.0).contains(&weight) {
                return Err(format!("{name} must be between 0 and 1000, not {weight}"));
            }
        }
        let url = ranking.url.as_deref().map(web_address);
        Err(if !(Duration::from_millis(1)..=Duration::from_secs(10)).contains(&ranking.budget) {
            "ranking.budget must be at least 1ms and at most 10s"
        } else if url == Some(None) {
            "ranking.url must be an https:// or http:// address"
        } else if url.flatten().as_ref().is_some_and(has_password) {
            "ranking.url cannot hold a user or a password; use ranking.token"
        } else if ranking.token.iter().any(|it| !it.bytes().all(|byte| byte.is_ascii_graphic())) {
            "ranking.token must be printable ASCII, without blanks"
        } else {
            return Ok(());
        }
        .into())
    }

    fn check_webhooks(&self) -> Result<(), String> {
        let Self { webhooks, .. } = self;
        webhooks.keys()?;
        if let Some(unknown) = webhooks.types.iter().find(|it| !EVENT_TYPES.contains(&it.as_str()))
        {
            return Err(format!(
                "webhooks.types: {unknown:?} is none of {}",
                EVENT_TYPES.join(", ")
            ));
        }
        let url = webhooks.url.as_deref().map(web_address);
        Err(if !(Duration::from_millis(1)..=MINUTE * 5).contains(&webhooks.timeout) {
            "webhooks.timeout must be at least 1ms and at most 5m"
        } else if url == Some(None) {
            "webhooks.url must be an https:// or http:// address"
        } else if url.flatten().as_ref().is_some_and(has_password) {
            "webhooks.url cannot hold a user or a password; the endpoint can check each call's signature"
        } else if webhooks.url.is_some() && webhooks.secret.is_none() {
            "webhooks.url needs webhooks.secret, with which each call is signed"
        } else {
            return Ok(());
        }
        .into())
    }

    fn check_tracing(&self) -> Result<(), &'static str> {
        let url = self.tracing.otlp_url.as_deref().map(web_address);
        if !(0.0..=1.0).contains(&self.tracing.sample) {
            Err("tracing.sample must be between 0 and 1")
        } else if url == Some(None) {
            Err(
                "tracing.otlp_url must be an https:// or http:// address, like http://collector:4318",
            )
        } else if url.flatten().as_ref().is_some_and(has_password) {
            Err("tracing.otlp_url cannot hold a user or a password; use OTEL_EXPORTER_OTLP_HEADERS")
        } else {
            Ok(())
        }
    }

    fn check_region(&self) -> Result<(), &'static str> {
        let Self { region, store, .. } = self;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_name = |name: &str| (1..=63).contains(&name.len()) && name.chars().all(is_plain);
        if !region.name.as_deref().is_none_or(is_name) {
            return Err(
                "region.name must be 1 to 63 letters, digits, dots, hyphens and underscores",
            );
        }
        let Some(text) = &region.writer_url else { return Ok(()) };
        let url =
            web_address(text).ok_or("region.writer_url must be an https:// or http:// address")?;
        if has_password(&url) || text.contains(['?', '#']) {
            Err("region.writer_url cannot hold a user, a password, a query or a fragment")
        } else if region.ca_file.is_some() && url.scheme_str() != Some("https") {
            Err("region.ca_file needs a region.writer_url with https")
        } else if store.url.is_none() {
            Err("region.writer_url needs store.url, which names this region's replica")
        } else if region.name.is_none() {
            Err("region.writer_url needs region.name, the same on all nodes of this region")
        } else {
            Ok(())
        }
    }

    fn check_back_ends(&self) -> Result<(), &'static str> {
        let Self { node, store, timelines, limits, .. } = self;
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        if !(1..=63).contains(&store.schema.len()) || !store.schema.chars().all(is_plain) {
            Err("store.schema must be 1 to 63 lower-case letters, digits and underscores")
        } else if store.is_cassandra() && store.log_url.is_none() {
            Err("a cassandra:// store.url needs store.log_url, as in kafka://host:9092/topic")
        } else if !store.is_cassandra() && store.log_url.is_some() {
            Err("store.log_url needs a store.url like cassandra://host:9042/keyspace")
        } else if !store.is_cassandra() && store.ca_file.is_some() {
            Err("store.ca_file is for Cassandra and Kafka; a PostgreSQL URL takes sslrootcert")
        } else if store.is_cassandra() && limits.body > 4 * MIB {
            Err("limits.body can be at most 4MiB with Cassandra, which refuses larger rows")
        } else if timelines.durable && !store.is_cassandra() {
            Err("timelines.durable needs a store.url like cassandra://host:9042/keyspace")
        } else if timelines.durable && timelines.url.is_none() {
            Err("timelines.durable needs timelines.url, because Redis holds the newest ids of each")
        } else if timelines.url.is_some() && store.url.is_none() {
            Err("timelines.url needs store.url: with SQLite, timelines are kept in process")
        } else if node.role != Role::All && timelines.url.is_none() {
            Err("a --role (node.role) other than all needs store.url and timelines.url")
        } else if store.url.is_some() && limits.external_id > 2 * KIB {
            Err("limits.external_id can be at most 2KiB with store.url, which indexes it")
        } else {
            Ok(())
        }
    }
}

fn has_password(url: &Uri) -> bool {
    url.authority().is_some_and(|it| it.as_str().contains('@'))
}

fn web_address(text: &str) -> Option<Uri> {
    let uri: Uri = text.parse().ok()?;
    // `Uri` reports no port when the port is out of range, so a missing port is accepted only if
    // nothing follows the host.
    let is_whole = uri.port().is_some() || uri.authority()?.as_str().ends_with(uri.host()?);
    (is_whole && matches!(uri.scheme_str(), Some("http" | "https"))).then_some(uri)
}

/// Whether the text is an origin exactly as a browser sends it. Any scheme is allowed, since apps in
/// a web view send their own.
fn is_origin(text: &str) -> bool {
    let plain = |uri: Uri| Some(format!("{}://{}", uri.scheme()?, uri.authority()?).to_lowercase());
    let default_port = if text.starts_with("https:") { ":443" } else { ":80" };
    !text.ends_with(default_port)
        && !text.contains(['*', '@'])
        && text.parse().ok().and_then(plain).is_some_and(|it| it == text)
}
