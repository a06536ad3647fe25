use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use super::client::Client;
use super::process::{Folder, Running, Server, error_line, eventually};

#[test]
fn serve_token_and_feed_work_together_without_any_setting() {
    let folder = Folder::new();
    assert!(folder.refuse("feed ana").contains("no token secret in ./fanline-data"));
    let server = Server::start(&mut folder.command("serve --listen 127.0.0.1:0"));
    let secret = folder.path("fanline-data/secret").metadata().unwrap();
    assert_eq!(secret.permissions().mode() & 0o777, 0o600);

    let ana = Client::with_token(&server.address, &folder.run("token ana --ttl 5m"));
    ana.post("two\nlines \u{1b}[31m");
    assert_eq!(ana.call("GET /v1/admin/status").status, 403);
    let admin = Client::with_token(&server.address, &folder.run("token root --admin"));
    assert_eq!(admin.get("/v1/admin/status")["version"], env!("CARGO_PKG_VERSION"));
    let feed = folder.run("feed ana");
    assert!(feed.ends_with("Z  ana: two\\nlines \\u{1b}[31m\n(1 post, merged)"), "{feed}");
    assert!(folder.run("feed ana --ranked").ends_with(", ranked order, cohort ranked)"));

    let elsewhere = Client::with_token(&server.address, &folder.run("token ana --data other"));
    assert_eq!(elsewhere.call("GET /v1/me").status, 401);
}

#[test]
fn what_is_in_use_gets_one_clear_line() {
    let folder = Folder::new();
    let server = folder.serve();
    folder.write("follows.txt", "a b\n");
    for line in ["serve --listen 127.0.0.1:0", "import follows follows.txt"] {
        assert!(folder.refuse(line).contains("the data folder ./fanline-data is in use"));
    }
    let error = folder.refuse(&format!("serve --data other --listen {}", server.address));
    assert!(
        error.contains(&format!("cannot listen on {}", server.address)) && error.contains("in use")
    );
}

#[test]
fn a_bad_setting_gets_one_clear_line() {
    let folder = Folder::new();
    for (toml, words) in [
        ("[timelines]\ncapacity = 5", "timelines.capacity"),
        ("[timeline]\ncap = 5", "`timeline`"),
        ("[timelines]\ncap = 0", "timelines.cap must be between 1 and"),
        ("[timelines]\ncap = -1", "timelines.cap"),
        ("[timelines]\nidle = 30", "timelines.idle: \"30\" is not a duration"),
        ("[cache]\nposts = 'lots'", "cache.posts: \"lots\" is not a size"),
        ("[fanout]\nmode = 'both'", "expected one of `hybrid`, `push`, `pull`"),
        ("[auth]\njwks_url = 'keys.json'", "auth.jwks_url must be an https://"),
        (
            "[http]\nallowed_origins = ['https://app.test/']",
            "\"https://app.test/\" is not an origin",
        ),
        ("[http]\nallowed_origins = 'https://app.test:443'", "the default port"),
        ("[http]\nallowed_origins = 'app.test'", "\"app.test\" is not an origin"),
        ("[ranking]\nwindow = 201", "ranking.window must be between 1 and 200"),
        ("[ranking]\naffinity_weight = nan", "ranking.affinity_weight must be between 0 and"),
        ("[ranking]\nurl = 'ranker:7500'", "ranking.url must be an https://"),
        ("[ranking]\nurl = 'http://127.0.0.1:99999/'", "ranking.url must be an https://"),
        ("[overload]\nhighest_step = 5", "overload.highest_step must be between"),
        ("[overload]\nlowest_step = 5", "overload.lowest_step cannot be above"),
        ("[ranking]\nurl = 'http://me:hunter2@127.0.0.1/'", "use ranking.token"),
        ("[ranking]\ntoken = 'hunter2 '", "ranking.token must be printable"),
        ("[auth]\nsecret = ''", "auth.secret is empty"),
        ("[auth]\nsecret = hunter2", "bad.toml: TOML parse error at line 2"),
    ] {
        folder.write("bad.toml", toml);
        let error = folder.refuse("serve --listen 127.0.0.1:0 --config bad.toml");
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
    assert!(folder.refuse("serve --config absent.toml").contains("absent.toml"));
    let output = folder.command("token ana").env("FANLINE_TIMELINES_CAP", "many").output().unwrap();
    assert!(error_line(output).contains("timelines.cap"));
    assert!(!folder.path("fanline-data").exists());
}

#[test]
fn a_flag_outranks_a_variable_which_outranks_the_file() {
    let folder = Folder::new();
    folder.write("fanline.toml", "[store]\ndata = 'file'");
    for (variable, flag, used) in [
        (None, "", "file"),
        (Some("variable"), "", "variable"),
        (Some("unused"), " --data flag", "flag"),
    ] {
        let mut command = folder.command(&format!("token ana --config fanline.toml{flag}"));
        command
            .envs(variable.map(|value| ("FANLINE_STORE_DATA", value)))
            .env("FANLINE_PORT", "tcp://x");
        assert!(command.output().unwrap().status.success());
        assert!(folder.path(used).join("secret").exists(), "{used}");
    }
}

#[test]
fn the_demo_lives_and_cleans_up() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("tmp")).unwrap();
    let mut command = folder.command("demo --listen 127.0.0.1:0");
    command.env("TMPDIR", folder.path("tmp")).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut demo = Running(command.spawn().unwrap());
    let lines = BufReader::new(demo.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    let printed: Vec<_> = lines.take_while(|line| !line.starts_with("Ctrl-C")).collect();
    assert_eq!(printed.iter().filter(|line| line.contains("Z  ")).count(), 10, "{printed:?}");

    let curl: Vec<_> =
        printed.iter().find(|line| line.starts_with("curl")).unwrap().split('\'').collect();
    let (name, value) = curl[1].split_once(": ").unwrap();
    let (address, path) = curl[3].strip_prefix("http://").unwrap().split_once('/').unwrap();
    let page = Client::anonymous(address).header(name, value).get(&format!("/{path}"));
    assert_eq!(page["items"].as_array().unwrap().len(), 5);

    let data = std::fs::read_dir(folder.path("tmp")).unwrap().next().unwrap().unwrap().path();
    let token = folder.command("token root --admin --data").arg(&data).output().unwrap();
    let status = || {
        Client::with_token(address, &super::process::stdout(token.clone())).get("/v1/admin/status")
    };
    eventually(|| status()["fanout"]["pulled_authors"] == 3);
    let position = status()["log_position"].take();
    eventually(|| status()["log_position"] != position);

    demo.terminate();
    assert!(demo.0.wait().unwrap().success());
    assert!(!data.exists());
}

#[test]
fn settings_for_cassandra_must_go_together() {
    let folder = Folder::new();
    let refusal = |variables: &[(&str, &str)]| {
        error_line(folder.command("export").envs(variables.iter().copied()).output().unwrap())
    };
    let tables = ("FANLINE_STORE_URL", "cassandra://127.0.0.1:1/Feeds");
    let (log, durable) = (
        ("FANLINE_STORE_LOG_URL", "kafka://127.0.0.1:1/feeds"),
        ("FANLINE_TIMELINES_DURABLE", "true"),
    );
    assert!(refusal(&[tables]).contains("needs store.log_url"));
    assert!(refusal(&[log]).contains("store.log_url needs a store.url"));
    assert!(refusal(&[durable]).contains("timelines.durable needs a store.url"));
    assert!(refusal(&[tables, log, durable]).contains("timelines.durable needs timelines.url"));
    let cause = if cfg!(feature = "cassandra") {
        "the keyspace must be"
    } else {
        "the Cargo feature `cassandra`"
    };
    assert!(refusal(&[tables, log]).contains(cause));
}
