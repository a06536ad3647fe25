//! Variables that end in `_FILE`.

use super::process::{Folder, SECRET, Server, error_line};

#[test]
fn a_secrets_file_is_read_however_it_was_saved() {
    let utf_16 =
        format!("\u{feff}{SECRET}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [SECRET.into(), format!("{SECRET}\n"), format!("\u{feff}{SECRET} \r\n\r\n")];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf_16]) {
        let folder = Folder::new();
        folder.write("secret", bytes);
        let mut serve = folder.command("serve --listen 127.0.0.1:0");
        Server::start(serve.env("FANLINE_AUTH_SECRET_FILE", "secret")).user("ana").get("/v1/me");
    }
}

#[test]
fn every_secret_and_url_can_come_from_a_file() {
    let folder = Folder::new();
    folder.write("empty", "\n");
    let settings = "auth.secret auth.previous_secret auth.jwks_url webhooks.url webhooks.secret \
        webhooks.previous_secret tracing.otlp_url store.url store.log_url timelines.url \
        region.writer_url ranking.url ranking.token";
    for setting in settings.split(' ') {
        let name = format!("FANLINE_{}_FILE", setting.replace('.', "_").to_uppercase());
        let error = error_line(folder.command("check").env(&name, "empty").output().unwrap());
        assert!(error.ends_with(&format!("{name} names: it is empty")), "{error}");
    }
}

#[test]
fn a_file_that_cannot_be_used_is_refused_without_quoting_it() {
    let folder = Folder::new();
    folder.write("good", SECRET);
    folder.write("two", "hunter2\nhunter2");
    folder.write("binary", b"hunter2\xff");
    let file = "FANLINE_AUTH_SECRET_FILE";
    for (variables, cause) in [
        (&[(file, "hunter2")][..], "No such file"),
        (&[(file, ".")], "Is a directory"),
        (&[(file, "two")], "more than one line"),
        (&[(file, "binary")], "UTF-8"),
        (&[(file, "/dev/zero")], "larger than 64 KiB"),
        (&[(file, "good"), ("FANLINE_AUTH_SECRET", "hunter2")], "both FANLINE_AUTH_SECRET and"),
        (&[("FANLINE_HTTP_LISTEN_FILE", "good")], "only a secret, a token or a URL"),
        (&[("FANLINE_LIMITS_AVATAR_URL_FILE", "good")], "only a secret, a token or a URL"),
        (&[("FANLINE_AUTH_SECRT_FILE", "good")], "is not a setting"),
    ] {
        let error = error_line(
            folder.command("token ana").envs(variables.iter().copied()).output().unwrap(),
        );
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}
