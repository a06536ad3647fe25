//! A server starts on the data that its operator meant, keeps it private, or does not start.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::process::{Folder, Server, check_refuses};

#[test]
fn every_file_is_its_owners_alone_also_in_an_open_folder() {
    let folder = Folder::new();
    let data = folder.path("fanline-data");
    fs::create_dir(&data).unwrap();
    fs::set_permissions(&data, Permissions::from_mode(0o755)).unwrap();
    for _ in ["new files", "existing files"] {
        let server = Server::start(&mut folder.command("serve --listen 127.0.0.1:0"));
        let mut files: Vec<_> = fs::read_dir(&data).unwrap().map(|it| it.unwrap().path()).collect();
        files.sort();
        let names = files.iter().map(|file| file.file_name().unwrap());
        let all = ["address", "fanline.db", "fanline.db-shm", "fanline.db-wal", "lock", "secret"];
        assert!(names.eq(all), "{files:?}");
        drop(server);
        for file in &files {
            assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600, "{file:?}");
            fs::set_permissions(file, Permissions::from_mode(0o664)).unwrap();
        }
    }
}

#[test]
fn a_database_that_was_cut_short_or_lost_is_refused_and_its_log_is_kept() {
    let folder = Folder::new();
    folder.serve().user("ana").post("in the write-ahead log");
    let database = folder.path("fanline-data/fanline.db");
    let whole = fs::read(&database).unwrap();
    folder.write("edges", "ana bo");
    let check = |cause| {
        for line in ["serve --listen 127.0.0.1:0", "export", "import follows edges"] {
            check_refuses(&mut folder.command(line), cause);
        }
    };
    for (length, cause) in [(0, "has only 0 bytes"), (1, "was cut short")] {
        fs::write(&database, &whole[..length]).unwrap();
        check(cause);
    }
    fs::remove_file(&database).unwrap();
    check("its -wal file is there");
    fs::write(&database, whole).unwrap();
    assert_eq!(folder.serve().user("ana").get("/v1/me")["post_count"], 1);
}

#[test]
fn a_misspelt_variable_is_refused_and_those_of_kubernetes_and_the_application_are_not() {
    let folder = Folder::new();
    for (name, advice) in [
        ("FANLINE_STORE_URI", "TIMEOUT, URL"),
        ("FANLINE_DATABASE_URL", "STORE, STREAM"),
        ("FANLINE_TIMELINE_URL", "TIMELINES"),
        ("FANLINE_HTTP_PORT", "LISTEN"),
        ("FANLINE_DATA", "FANLINE_DATA is not a setting"),
    ] {
        check_refuses(folder.command("serve --listen 127.0.0.1:0").env(name, "7410"), advice);
    }
    let mut serve = folder.command("serve --listen 127.0.0.1:0");
    check_refuses(serve.env("FANLINE_DB", "postgres://127.0.0.1/app"), "FANLINE_DB is not a");
    assert!(!folder.path("fanline-data").exists());

    let mut serve = folder.command("serve --listen 127.0.0.1:0");
    for service in ["FANLINE", "FANLINE_STORE", "FANLINE_API_CANARY"] {
        for (suffix, value) in [
            ("SERVICE_HOST", "127.0.0.1"),
            ("SERVICE_PORT", "7410"),
            ("SERVICE_PORT_HTTP_ALT", "7410"),
            ("PORT", "tcp://127.0.0.1:7410"),
            ("PORT_7410_TCP", "tcp://127.0.0.1:7410"),
            ("PORT_7410_TCP_PROTO", "tcp"),
            ("PORT_7410_TCP_PORT", "7410"),
            ("PORT_7410_UDP_ADDR", "127.0.0.1"),
        ] {
            serve.env(format!("{service}_{suffix}"), value);
        }
    }
    Server::start(serve.envs([("FANLINE_CHECKOUT", "."), ("FANLINE_URL", "http://127.0.0.1")]));
}
