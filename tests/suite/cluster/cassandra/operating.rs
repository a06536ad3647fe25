//! What works on PostgreSQL works here too.

use std::io::Write;
use std::process::Stdio;

use fanline_testbed::Signal;

use super::{Place, cluster_at, metric, on_cassandra, until_applied, writer_among};
use crate::cluster::deploy::{CASSANDRA_ALERTS, count_series};
use crate::cluster::deployment::{Cluster, texts, until_delivered, warm};
use crate::cluster::routes::on_postgres;
use crate::cluster::traffic::Traffic;
use crate::cluster::{imports, nodes, operating, streams};
use crate::server::operating::Scrape;
use crate::server::operating::dumps::export_under_load;
use crate::server::process::{Folder, Running, check_refuses, error_line, eventually, stdout};

fn with_cluster(test: impl FnOnce(&mut Cluster)) {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    test(&mut cluster);
}

macro_rules! as_on_postgres {
    ($($test:ident: $check:path;)*) => {
        $(#[test]
        #[ignore = "needs servers"]
        fn $test() {
            with_cluster(|cluster| $check(cluster));
        })*
    };
}

as_on_postgres! {
    what_one_node_hides_is_gone_on_another_at_once: nodes::check_hiding_holds_on_another_node;
    a_poller_sees_each_post_once: nodes::check_a_poller_sees_each_post_once;
    a_stream_resumes_on_another_node: streams::check_stream_resumes_on_another_node;
    a_threshold_set_on_one_node_is_applied_by_the_other: operating::check_threshold_across_roles;
    a_dump_restores_beside_running_nodes: operating::check_restore_beside_nodes;
    the_same_files_give_the_same_reports_ids_and_feeds_as_on_sqlite: imports::check_imports_equal_sqlites;
}

#[test]
#[ignore = "needs servers"]
fn an_export_under_load_comes_here_from_postgres_and_goes_on_to_sqlite() {
    let from_postgres = on_postgres(|| export_under_load(&Folder::new()));
    let from_cassandra = on_cassandra(|| {
        from_postgres.check_restored_in(&Folder::new());
        export_under_load(&Folder::new())
    });
    from_cassandra.check_restored_in(&Folder::new());
}

#[test]
#[ignore = "needs servers"]
fn a_warm_page_makes_no_query() {
    with_cluster(|cluster| {
        cluster.set("FANLINE_FEED_CHECK_EVERY", "0s");
        let (writer, reader) = (cluster.node(), cluster.node_as("api"));
        writer.user("ana").done("PUT /v1/me/following/bo");
        writer.user("bo").post("hi");
        warm(&reader, "ana");
        until_applied(&reader);
        assert_eq!(texts(&reader, "ana"), ["hi"]);
        // A scrape makes some queries itself.
        let reads = || metric(&reader, "fanline_cassandra_reads_total");
        let (first, second) = (reads(), reads());
        for n in 0..50 {
            writer.user(&format!("u{n}")).post("elsewhere");
            assert_eq!(texts(&reader, "ana"), ["hi"]);
        }
        assert!(reads() - second <= second - first + 5.0);
    });
}

fn follows(count: usize) -> String {
    (0..count).map(|n| format!("f{n} star{}\n", n % 7)).collect()
}

#[test]
#[ignore = "needs servers"]
fn an_import_is_the_writer_for_a_while_and_only_one_runs() {
    with_cluster(|cluster| {
        let nodes = cluster.two_nodes();
        let traffic = Traffic::start(&nodes);
        let mut import = cluster.command("import follows - --format edges");
        let mut import = Running(import.stdin(Stdio::piped()).spawn().unwrap());
        let mut input = import.0.stdin.take().unwrap();
        input.write_all(follows(1_500).as_bytes()).unwrap();
        eventually(|| nodes.iter().all(|node| metric(node, "fanline_is_writer") == 0.0));
        traffic.go_on();
        cluster.folder.write("more.txt", "ana bo\n");
        let second = cluster.command("import follows more.txt --format edges").output().unwrap();
        assert!(error_line(second).contains("another import is running"));

        drop(input);
        assert!(import.0.wait().unwrap().success());
        writer_among(&nodes);
        assert_eq!(nodes[1].admin().get("/v1/users/star3")["follower_count"], 214);
        traffic.finish_unharmed(&nodes[0]);
    });
}

#[test]
#[ignore = "needs servers"]
fn a_restore_that_is_interrupted_shows_nothing_and_the_next_one_starts_clean() {
    let (large, small) = (Folder::new(), Folder::new());
    large.write("follows.txt", follows(1_000));
    large.run("import follows follows.txt --format edges");
    small.serve().user("f1").post("only this");
    let (large, small) = (large.run("export"), small.run("export"));
    let place = Place::new();
    let (cluster, _redis) = cluster_at(&place);
    let node = cluster.node();
    let mut restore = cluster.command("import dump -");
    let mut restore = Running(restore.stdin(Stdio::piped()).spawn().unwrap());
    // Its users are written once their follows begin, and then it waits for the rest.
    let all_but_the_end = &large.as_bytes()[..large.len() - 100];
    restore.0.stdin.as_ref().unwrap().write_all(all_but_the_end).unwrap();
    eventually(|| !place.cql::<(i64,)>("SELECT key FROM KEYSPACE_NAME.users LIMIT 1").is_empty());
    restore.signal(Signal::STOP);

    node.user("ana").call("PUT /v1/me/following/bo").problem(503, "store_unavailable", "a restore");
    check_refuses(&mut cluster.serve(), "run `fanline import dump` again");
    assert!(error_line(cluster.command("export").output().unwrap()).contains("interrupted"));
    cluster.folder.write("dump", &small);
    stdout(cluster.command("import dump dump").output().unwrap());
    // The first one thaws and gets the rest of its dump, and must neither add to the store nor delete it.
    restore.signal(Signal::CONT);
    restore.0.stdin.take().unwrap().write_all(&large.as_bytes()[all_but_the_end.len()..]).unwrap();
    assert!(!restore.0.wait().unwrap().success());
    let again = stdout(cluster.command("export").output().unwrap());
    assert_eq!(again.split_once('\n').unwrap().1, small.split_once('\n').unwrap().1);
    node.user("f2").done("PUT /v1/me/following/f1");
    assert_eq!(texts(&node, "f2"), ["only this"]);
}

#[test]
#[ignore = "needs servers"]
fn each_year_has_its_tables_and_those_that_have_ended_are_compressed_harder() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    cluster.set("FANLINE_LOG_RETENTION", "2s");
    cluster.folder.write(
        "posts.csv",
        "author,created_at,text\nbo,2019-12-31T23:59:59Z,old\nbo,2020-01-01T00:00:00Z,older\n",
    );
    stdout(cluster.command("import posts posts.csv").output().unwrap());
    assert_eq!(
        place.cql::<(String,)>("SELECT text FROM KEYSPACE_NAME.bodies_2019"),
        [("old".into(),)]
    );
    let compressor = |table: &str| {
        let cql = format!(
            "SELECT compression['class'] FROM system_schema.tables WHERE keyspace_name = 'KEYSPACE_NAME' AND table_name = '{table}'"
        );
        place.cql::<(String,)>(&cql).remove(0).0
    };
    assert!(compressor("bodies_2019").ends_with("ZstdCompressor"));

    // As if that year had ended since its table was made.
    place.run_cql(
        "ALTER TABLE KEYSPACE_NAME.posts_2020 WITH compression = {'class': 'LZ4Compressor'}",
    );
    let node = cluster.node();
    node.user("bo").post("new");
    eventually(|| compressor("posts_2020").ends_with("ZstdCompressor"));
    assert!(
        compressor(&format!("bodies_{}", jiff::Timestamp::now().strftime("%Y")))
            .ends_with("LZ4Compressor")
    );
    assert_eq!(texts(&node, "bo"), ["new", "older", "old"]);
    // No table has this year.
    node.user("bo").call("GET /v1/posts/5").expect(404);
}

#[test]
#[ignore = "needs servers"]
fn after_restored_no_earlier_timeline_is_used() {
    with_cluster(|cluster| {
        cluster.set("FANLINE_TIMELINES_DURABLE", "true");
        let node = cluster.node();
        node.user("ana").done("PUT /v1/me/following/bo");
        warm(&node, "ana");
        until_delivered(&node);
        assert!(
            error_line(cluster.command("restored").output().unwrap()).contains("stop them first")
        );
        drop(node);
        stdout(cluster.command("restored").output().unwrap());
        assert_eq!(cluster.node().user("ana").get("/v1/feed/home")["source"], "merged");
    });
}

#[test]
#[ignore = "needs servers"]
fn the_alerts_ask_only_for_series_that_exist() {
    with_cluster(|cluster| {
        assert_eq!(count_series(&Scrape::of(&cluster.node()), CASSANDRA_ALERTS), 5)
    });
}

#[test]
#[ignore = "needs servers"]
fn markers_and_webhooks_work_across_nodes() {
    let place = Place::new();
    let (mut cluster, _redis) = cluster_at(&place);
    crate::cluster::notifications::check_that_another_node_goes_on_with_the_call_of_a_killed_one(
        &mut cluster,
    );
}
