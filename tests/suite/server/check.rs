//! `fanline check`.

use std::process::Command;

use fanline_testbed::free_port;

use super::process::{Folder, error_line};

/// Runs the command, and returns its line about one setting. It must fail if, and only if, a check has.
#[track_caller]
fn verdict(check: &mut Command, setting: &str) -> String {
    let output = check.output().unwrap();
    let lines = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success() != lines.contains("FAILED") && !lines.contains("hunter2"),
        "{lines}"
    );
    let line = lines.lines().find(|line| line.contains(&format!(" {setting}: ")));
    line.unwrap_or_else(|| panic!("{lines}")).into()
}

#[track_caller]
pub fn check_passes(check: &mut Command, setting: &str, words: &str) {
    let line = verdict(check, setting);
    assert!(line.starts_with("ok ") && line.contains(words), "{line}");
}

#[track_caller]
pub fn check_fails(check: &mut Command, setting: &str, words: &str) {
    let line = verdict(check, setting);
    assert!(line.starts_with("FAILED ") && line.contains(words), "{line}");
}

#[test]
fn it_tells_what_a_folder_has_and_changes_nothing() {
    let folder = Folder::new();
    let check = || folder.command("check");
    check_passes(&mut check(), "store.data", "no store yet");
    assert!(!folder.path("fanline-data").exists());
    let with_short_secret = check().env("FANLINE_AUTH_SECRET", "short").output().unwrap().stdout;
    assert!(String::from_utf8(with_short_secret).unwrap().contains("may be guessed"));
    let server = folder.serve();
    check_passes(&mut check(), "store.data", "this release's format");
    check_passes(check().env("FANLINE_HTTP_LISTEN", &server.address), "http.listen", "in use");
    drop(server);

    folder.query::<i64>("PRAGMA user_version = 3");
    check_passes(&mut check(), "store.data", "older release");
    assert_eq!(folder.query::<i64>("PRAGMA user_version"), [3]);
    folder.query::<i64>("PRAGMA user_version = 99");
    check_fails(&mut check(), "store.data", "use a newer release");
    check_fails(
        &mut folder.command("check --data fanline-data/lock/below"),
        "store.data",
        "cannot write",
    );
    check_fails(check().env("FANLINE_HTTP_LISTEN", "7410"), "http.listen", "cannot listen");
    assert!(
        error_line(check().env("FANLINE_TRACING_SAMPLE", "5").output().unwrap())
            .contains("tracing.sample")
    );
}

#[test]
fn it_tries_each_address_and_goes_on_after_a_failure() {
    let folder = Folder::new();
    let server = folder.serve();
    let check = |url: &str| {
        let mut check = folder.command("check");
        let urls = ["RANKING_URL", "WEBHOOKS_URL", "TRACING_OTLP_URL", "AUTH_JWKS_URL"];
        check.envs(urls.map(|name| (format!("FANLINE_{name}"), format!("{url}?key=hunter2"))));
        check.envs([("FANLINE_AUTH_ISSUER", "a"), ("FANLINE_AUTH_AUDIENCE", "b")]);
        check.env("FANLINE_WEBHOOKS_SECRET", format!("whsec_{}", "A".repeat(32)));
        check
    };
    let (open, closed) = (
        format!("http://{}/healthz", server.address),
        format!("http://127.0.0.1:{}/", free_port()),
    );
    for setting in ["ranking.url", "webhooks.url", "tracing.otlp_url"] {
        check_passes(&mut check(&open), setting, "status 200");
        check_fails(&mut check(&closed), setting, "refused");
    }
    check_fails(&mut check(&open), "auth.jwks_url", "missing field `keys`");
    check_fails(&mut check(&closed), "auth.jwks_url", "refused");
}
