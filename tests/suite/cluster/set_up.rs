//! Starting nodes: what they accept, and what they refuse.

use std::thread;

use fanline_testbed::{Certificates, Redis, RedisCluster, free_port};

use super::deployment::{Deployment, texts, warm};
use crate::server::check::{check_fails, check_passes};
use crate::server::process::{Folder, Server, check_refuses, error_line, eventually};

#[track_caller]
fn refused(deployment: &Deployment, cause: &str) {
    check_refuses(&mut deployment.serve(), cause);
}

fn check_works(node: &Server) {
    node.user("ana").done("PUT /v1/me/following/bo");
    let text = fastrand::u64(..).to_string();
    node.user("bo").post(&text);
    warm(node, "ana");
    assert_eq!(texts(node, "ana")[0], text);
}

#[test]
fn settings_that_make_no_cluster_are_refused() {
    let (store, timelines) =
        (("STORE_URL", "postgres://a@127.0.0.1:1/b"), ("TIMELINES_URL", "redis://127.0.0.1:1"));
    for (line, variables, cause) in [
        ("serve", &[store, timelines][..], "set auth.secret or auth.jwks_url"),
        ("token ana", &[store, timelines], "set auth.secret"),
        ("serve", &[timelines], "timelines.url needs store.url"),
        ("serve --role api", &[store], "needs store.url and timelines.url"),
        ("serve", &[("STORE_URL", "sqlite://b")], "postgres://"),
        ("serve", &[store, ("STORE_SCHEMA", "a\"b")], "store.schema"),
        ("restored", &[], "store.url is not set"),
    ] {
        let folder = Folder::new();
        let variables = variables.iter().map(|(name, value)| (format!("FANLINE_{name}"), value));
        let error = error_line(folder.command(line).envs(variables).output().unwrap());
        assert!(error.contains(cause) && !folder.path("fanline-data").exists(), "{error}");
    }
}

#[test]
#[ignore = "needs servers"]
fn nodes_that_start_at_once_make_one_schema_and_touch_no_other() {
    let (deployment, _redis) = Deployment::with_redis();
    deployment.postgres.sql("CREATE TABLE posts AS SELECT 'theirs' AS text").unwrap();
    let nodes = thread::scope(|scope| {
        [(); 5].map(|()| scope.spawn(|| deployment.node())).map(|it| it.join().unwrap())
    });
    nodes.iter().for_each(check_works);
    let found = "SELECT (SELECT count(*) FROM fanline.state), (SELECT text FROM posts), (SELECT count(*) FROM pg_proc WHERE pronamespace = 'public'::regnamespace)";
    assert_eq!(deployment.postgres.sql(found).unwrap(), "1|theirs|0");
    assert!(!deployment.folder.path("fanline-data").exists());
}

#[test]
#[ignore = "needs servers"]
fn a_database_that_would_not_do_is_refused() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let (url, sql) =
        (deployment.postgres.url(), |it: &Deployment, sql| it.postgres.sql(sql).unwrap());
    drop(deployment.node());
    sql(&deployment, "ALTER ROLE app SET default_transaction_isolation = serializable");
    refused(&deployment, "ALTER ROLE app SET default_transaction_isolation = 'read committed'");
    sql(&deployment, "ALTER ROLE app RESET ALL; UPDATE fanline.fanline_format SET version = 99");
    refused(&deployment, "format version 99");
    sql(&deployment, "CREATE TABLE invoices ()");
    deployment.set("FANLINE_STORE_SCHEMA", "public");
    refused(&deployment, "another program's tables");
    sql(&deployment, "CREATE DATABASE postgres1 ENCODING LATIN1 TEMPLATE template0");
    deployment.set("FANLINE_STORE_URL", format!("{url}1"));
    refused(&deployment, "needs UTF8");
}

#[test]
#[ignore = "needs servers"]
fn a_role_needs_only_its_schema_and_commits_are_synced_whatever_it_says() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let grant = "CREATE ROLE feeds LOGIN; CREATE SCHEMA fanline AUTHORIZATION feeds; ALTER ROLE feeds SET synchronous_commit = off";
    deployment.postgres.sql(grant).unwrap();
    let url = deployment.postgres.url().replace("app@", "feeds@");
    deployment.set("FANLINE_STORE_URL", url);
    let node = deployment.node();
    // A deferred trigger runs as the commit does.
    let spy = "CREATE FUNCTION spy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_setting('synchronous_commit') = 'on'; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER spy AFTER INSERT ON fanline.log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION spy()";
    deployment.postgres.sql(spy).unwrap();
    check_works(&node);
}

#[test]
#[ignore = "needs servers"]
fn timelines_in_process_allow_one_node() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let mut on_redis = deployment.serve();
    deployment.unset("FANLINE_TIMELINES_URL");
    let first = deployment.node();
    check_works(&first);
    thread::scope(|scope| {
        scope.spawn(|| refused(&deployment, "set timelines.url on all of them"));
        check_refuses(&mut on_redis, "another node is running");
    });
    // One that crashed is not in the way for long.
    drop(first);
    check_works(&deployment.node());
}

#[test]
#[ignore = "needs servers"]
fn with_only_a_jwks_no_secret_signs_tokens() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.unset("FANLINE_AUTH_SECRET");
    deployment.set("FANLINE_AUTH_JWKS_URL", format!("http://127.0.0.1:{}/keys", free_port()));
    deployment.set("FANLINE_AUTH_ISSUER", "provider");
    deployment.set("FANLINE_AUTH_AUDIENCE", "feed");
    let node = deployment.node();
    node.user("ana").call("GET /v1/me").problem(401, "unauthorized", "secret");
    // Until the provider answers, no token gets in.
    node.user("ana").call("GET /readyz").problem(503, "keys_unavailable", "auth.jwks_url");
}

#[test]
#[ignore = "needs servers"]
fn postgres_over_tls_checks_what_sslmode_says() {
    let (mut deployment, _redis) = Deployment::with_redis();
    let [ours, others] = [(); 2].map(|()| Certificates::new().unwrap());
    deployment.postgres.require_tls(&ours, "hunter2").unwrap();
    let [ours, others] =
        [&ours, &others].map(|it| format!("sslrootcert={}", it.authority().display()));
    for (login, query, refusal) in [
        ("hunter2@127.0.0.1", String::new(), None),
        ("hunter2@127.0.0.1", "sslmode=require&channel_binding=require".into(), None),
        ("hunter2@127.0.0.1", format!("sslmode=verify-full&{ours}"), None),
        ("hunter2@localhost", format!("sslmode=verify-ca&{ours}"), None),
        ("hunter2@localhost", format!("sslmode=verify-full&{ours}"), Some("not valid for name")),
        (
            "hunter2@127.0.0.1",
            format!("sslmode=require&{others}"),
            Some("invalid peer certificate"),
        ),
        ("hunter2@127.0.0.1", "sslmode=verify-full".into(), Some("invalid peer certificate")),
        (
            "hunter2@127.0.0.1",
            "sslmode=verify-ca&sslrootcert=absent".into(),
            Some("sslrootcert: cannot use absent"),
        ),
        ("hunter2@127.0.0.1", "sslmode=disable".into(), Some("no encryption")),
        ("hunter22@127.0.0.1", String::new(), Some("password authentication failed")),
    ] {
        let port = deployment.postgres.port;
        deployment
            .set("FANLINE_STORE_URL", format!("postgresql://app:{login}:{port}/postgres?{query}"));
        match refusal {
            Some(cause) => refused(&deployment, cause),
            None => drop(deployment.node().user("bo").post("hi")),
        }
    }
}

#[test]
#[ignore = "needs servers"]
fn redis_takes_a_password_and_tls_alone_and_as_a_cluster() {
    let certificates = Certificates::new().unwrap();
    let [authority, server, key] =
        [certificates.authority(), certificates.server(), certificates.key()]
            .map(|it| it.display().to_string());
    for scheme in ["rediss", "rediss+cluster"] {
        let (port, bus, is_cluster) =
            (free_port(), free_port(), if scheme == "rediss" { "no" } else { "yes" });
        let options = format!(
            "--tls-port {port} --tls-cert-file {server} --tls-key-file {key} --tls-ca-cert-file {authority} --tls-auth-clients no \
             --cluster-enabled {is_cluster} --tls-cluster yes --cluster-port {bus} --cluster-announce-ip 127.0.0.1"
        );
        let redis = Redis::start(&options.split(' ').collect::<Vec<_>>()).unwrap();
        if is_cluster == "yes" {
            redis.call::<()>("CLUSTER ADDSLOTSRANGE 0 16383").unwrap();
        }
        redis.call::<()>("CONFIG SET requirepass hunter2").unwrap();
        let mut deployment = Deployment::on(&format!("{scheme}://:hunter2@127.0.0.1:{port}"));
        refused(&deployment, "invalid peer certificate");
        deployment.set("FANLINE_TIMELINES_CA_FILE", &authority);
        check_works(&deployment.node());
        deployment.set("FANLINE_TIMELINES_URL", format!("{scheme}://:hunter22@127.0.0.1:{port}"));
        refused(&deployment, "another user or password");
        deployment.set("FANLINE_TIMELINES_URL", format!("{scheme}://127.0.0.1:{port}"));
        refused(&deployment, "another user or password");
    }
}

#[test]
#[ignore = "needs servers"]
fn the_log_is_trimmed_while_nodes_follow_it() {
    let (mut deployment, _redis) = Deployment::with_redis();
    deployment.set("FANLINE_LOG_RETENTION", "300ms");
    let nodes = deployment.two_nodes();
    for node in nodes.iter().cycle().take(3) {
        check_works(node);
        eventually(|| deployment.postgres.sql("SELECT count(*) FROM fanline.log").unwrap() == "0");
    }
    assert_eq!(texts(&nodes[1], "ana").len(), 3);
}

#[test]
#[ignore = "needs servers"]
fn a_url_of_the_wrong_kind_for_its_servers_is_refused() {
    let (mut deployment, redis) = Deployment::with_redis();
    deployment.set("FANLINE_TIMELINES_URL", redis.url().replace("redis:", "redis+cluster:"));
    refused(&deployment, "cluster support disabled");
    deployment.set("FANLINE_TIMELINES_URL", format!("{}/99", redis.url()));
    refused(&deployment, "DB index");
    let cluster = RedisCluster::start().unwrap();
    deployment.set("FANLINE_TIMELINES_URL", cluster.servers[0].url());
    refused(&deployment, "must begin with redis+cluster");
}

#[test]
#[ignore = "needs servers"]
fn check_tries_postgresql_and_redis_and_creates_nothing() {
    let (mut deployment, mut redis) = Deployment::with_redis();
    check_passes(&mut deployment.command("check"), "store.url", "no store yet");
    check_passes(&mut deployment.command("check"), "timelines.url", "it answers");
    assert_eq!(deployment.postgres.sql("SELECT to_regnamespace('fanline') IS NULL").unwrap(), "t");
    assert_eq!(redis.call::<u64>("DBSIZE").unwrap(), 0);

    deployment.postgres.sql("CREATE ROLE guest LOGIN").unwrap();
    let as_guest = deployment.postgres.url().replacen("app", "guest", 1);
    check_fails(
        deployment.command("check").env("FANLINE_STORE_URL", as_guest),
        "store.url",
        "CREATE",
    );
    drop(deployment.node());
    check_passes(&mut deployment.command("check"), "store.url", "this release's format");

    redis.call::<()>("ACL SETUSER default -eval").unwrap();
    check_fails(&mut deployment.command("check"), "timelines.url", "permission");
    redis.crash();
    deployment.postgres.crash();
    for setting in ["store.url", "timelines.url"] {
        check_fails(&mut deployment.command("check"), setting, "refused");
    }
}
