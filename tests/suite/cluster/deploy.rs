//! What is in `deploy/`, as far as it runs without Docker.

use std::process::Command;
use std::time::Duration;

use fanline::settings::Settings;
use fanline_testbed::{Prometheus, Webhook};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::server::client::Client;
use crate::server::operating::{Scrape, warm};
use crate::server::process::{Folder, eventually, stdout};
use crate::server::webhooks;

const ALERTS: &str = include_str!("../../../deploy/prometheus/alerts.yml");
pub const CASSANDRA_ALERTS: &str = include_str!("../../../deploy/prometheus/cassandra-alerts.yml");

#[test]
fn the_deployment_files_name_only_settings_that_exist() {
    let text = concat!(
        include_str!("../../../deploy/compose.yaml"),
        include_str!("../../../deploy/compose.cassandra.yaml"),
        include_str!("../../../deploy/Dockerfile"),
        include_str!("../../../deploy/fanline.service")
    );
    let (known, names) = (json!(Settings::default()), text.split("FANLINE_").skip(1));
    assert!(names.clone().count() > 4);
    for name in names {
        let name = name.split([':', '=']).next().unwrap().to_lowercase();
        let (section, key) = name.split_once('_').unwrap();
        assert!(known[section].get(key.trim_end_matches("_file")).is_some(), "{name}");
    }
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit() {
    let (folder, unit) = (Folder::new(), include_str!("../../../deploy/fanline.service"));
    folder.write(
        "fanline.service",
        unit.replace("/usr/local/bin/fanline", env!("CARGO_BIN_EXE_fanline")),
    );
    let verdict = Command::new("systemd-analyze")
        .arg("verify")
        .arg(folder.path("fanline.service"))
        .output()
        .unwrap();
    // A directive that it does not know is only a warning.
    let warnings = String::from_utf8(verdict.stderr).unwrap();
    assert!(verdict.status.success() && !warnings.contains("fanline"), "{warnings}");
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value =
        serde_json::from_str(include_str!("../../../deploy/grafana-dashboard.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().filter_map(|it| it["targets"].as_array());
    let queries = targets.flatten().map(|it| it["expr"].as_str().unwrap());
    queries.map(|it| it.replace("$job", "fanline").replace("$__rate_interval", "1m")).collect()
}

#[test]
fn the_rules_and_the_dashboard_ask_only_for_series_that_exist() {
    let folder = Folder::new();
    let text = ALERTS.to_owned() + &dashboard_queries().join(" ");
    let webhook = Webhook::start().unwrap();
    assert!(count_series(&Scrape::of(&webhooks::serve(&folder, &webhook, &[])), &text) > 60);
}

/// How often the text names a series. The scrape must have each.
pub fn count_series(scrape: &Scrape, text: &str) -> usize {
    let mut count = 0;
    for (start, _) in text.match_indices("fanline_").chain(text.match_indices("process_")) {
        let rest = &text[start..];
        let (name, rest) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap());
        let labels = rest.strip_prefix('{').map_or("", |it| it.split('}').next().unwrap());
        let labels = labels.split(", ").filter(|it| !it.is_empty() && !it.starts_with("job="));
        scrape.sum(&format!(
            "{name} {}",
            labels.collect::<Vec<_>>().join(" ").replace(['"', '!'], "")
        ));
        count += 1;
    }
    count
}

#[test]
fn every_alert_has_a_test_and_an_entry_in_the_runbook() {
    let alerts = [ALERTS, CASSANDRA_ALERTS].concat();
    let names: Vec<_> =
        alerts.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    assert!(names.len() > 6);
    for name in names {
        let link = format!("runbook: docs/runbook.md#{}\n", name.to_lowercase());
        assert!(
            alerts.contains(&link)
                && include_str!("../../../deploy/prometheus/alerts.test.yml").contains(&link)
        );
        assert!(
            include_str!("../../../docs/runbook.md").contains(&format!("\n## {name}\n")),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs servers"]
fn with_fanout_paused_the_age_alert_fires_in_prometheus_and_every_panel_has_data() {
    let folder = Folder::new();
    let server = folder.serve();
    let token = stdout(folder.as_operator("token prometheus --admin --ttl 1y"));
    let config = include_str!("../../../deploy/prometheus/prometheus.yml");
    let config = config.replace("127.0.0.1:7410", &server.address).replace("15s", "1s");
    let prometheus = Prometheus::start(
        &config,
        &[
            ("alerts.yml", ALERTS),
            ("cassandra-alerts.yml", CASSANDRA_ALERTS),
            ("fanline.token", &token),
        ],
    )
    .unwrap();
    let ask = |query: &str| {
        let path =
            format!("GET /api/v1/query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        let mut answer = Client::anonymous(&prometheus.address()).call(&path);
        assert!([200, 503].contains(&answer.status), "{query}: {}", answer.text);
        Vec::from_iter(
            answer.json["data"]["result"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .map(|it| it["metric"].take()),
        )
    };
    let firing = || {
        Vec::from_iter(
            ask(r#"ALERTS{alertstate="firing"}"#).iter().map(|it| it["alertname"].clone()),
        )
    };

    server.user("ana").done("PUT /v1/me/following/bo");
    warm(&server, "ana");
    server.admin().done("POST /v1/admin/fanout/pause");
    server.user("bo").post("late");
    dashboard_queries().iter().for_each(|query| eventually(|| !ask(query).is_empty()));
    assert!(
        ask(
            r#"ALERTS and on () fanline_fanout_oldest_pending_seconds{lane="small"} > bool 60 == 0"#
        )
        .is_empty()
    );
    std::thread::sleep(Duration::from_secs(30));
    eventually(|| firing() == ["FanlineSmallLaneLate"]);
    server.admin().done("POST /v1/admin/fanout/resume");
    eventually(|| firing().is_empty());
}
