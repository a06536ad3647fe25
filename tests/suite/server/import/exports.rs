//! Made-up files in the shapes that other programs export, with the commands of the manual.

use serde_json::json;

use super::{Store, store_with};

#[test]
fn mastodons_follows_import_with_their_owner_set() {
    let file =
        "Account address,Show boosts,Notify on new posts,Languages\ncy@a.example,true,false,\n";
    let line = "follows f.csv --map 'followee=Account address' --set follower=ana";
    let (store, rest) = (Store::new(), "--ignore 'Show boosts,Notify on new posts,Languages'");
    store.refuses("follows f.csv", file, &["\"Account address\"", "--map", "--set"]);
    store.refuses(line, file, &[rest]);
    store.import(&format!("{line} {rest}"), file);
    assert_eq!(store.rows("follow", "user target"), ["ana|cy@a.example"]);
}

#[test]
fn mastodons_outbox_is_refused_with_the_way_to_take_its_rows_out() {
    let outbox = |items| {
        let item = json!({ "type": "Create", "object": { "content": "x".repeat(500) } });
        json!({ "@context": ["a", {}], "totalItems": items, "orderedItems": vec![item; items] })
    };
    let store = Store::new();
    store.refuses("posts f.json", &outbox(1).to_string(), &["jq -c '.orderedItems[]'"]);
    for contents in [format!("{:#}", outbox(1)), outbox(3_000).to_string()] {
        store.refuses("posts f.json --skip-invalid", &contents, &["line 1: ", "jq -c '.KEY[]'"]);
    }
}

#[test]
fn a_twitter_archive_imports_without_its_first_words() {
    let array = r#"[
      { "tweet": { "id_str": "12", "in_reply_to_status_id_str": "11", "full_text": "Also", "lang": "en",
                   "created_at": "Wed Oct 10 20:19:24 +0000 2018" } },
      { "tweet": { "id_str": "11", "in_reply_to_status_id_str": "5", "full_text": "@bo Yes",
                   "created_at": "Wed Oct 10 20:18:00 +0000 2018", "entities": { "urls": [] } } }
    ]"#;
    let store = Store::new();
    store.refuses("posts tweets.js", &format!("window.YTD.tweets.part0 = {array}"), &["sed '1s/"]);
    store.refuses("posts f.json", array, &["--map can also name \"tweet.id_str\""]);
    let line = "posts f.json --set author=ana --orphans keep --ignore tweet \
        --map external_id=tweet.id_str --map reply_to=tweet.in_reply_to_status_id_str \
        --map text=tweet.full_text --map created_at=tweet.created_at \
        --date-format '%a %b %d %H:%M:%S %z %Y'";
    store.import(line, array);
    assert_eq!(
        store.rows("post", "external_id reply_to text created_at"),
        ["11|-|@bo Yes|2018-10-10T20:18:00.000Z", "12|11|Also|2018-10-10T20:19:24.000Z"]
    );
}

#[test]
fn ldbc_has_two_columns_of_one_name_and_two_for_the_parent() {
    let knows = "Person.id|Person.id|creationDate\n1|2|2010-03-13T02:10:23.099+0000\n";
    let store = Store::new();
    store.refuses("follows f.csv", knows, &["\"Person.id\", \"Person.id#2\""]);
    let line = "follows f.csv --map follower=Person.id --map followee=Person.id#2";
    store.import(&format!("{line} --ignore creationDate"), knows);
    assert_eq!(store.rows("follow", "user target"), ["1|2"]);

    let comments = "id|creationDate|content|creator|replyOfPost|replyOfComment\n\
        7|2010-03-13T02:10:23.099+0000|yes, thanks|1||\n\
        8|2010-03-14T02:10:23.099+0000|no|2|7|\n9|2010-03-15T02:10:23.099+0000|ok|1||8\n";
    let line = "posts f.csv --map external_id=id --map created_at=creationDate --map text=content \
        --map author=creator --map reply_to=replyOfPost --map reply_to=replyOfComment";
    store.import(line, comments);
    assert_eq!(store.rows("post", "text reply_to"), ["no|7", "ok|8", "yes, thanks|-"]);
}

#[test]
fn gephis_tables_of_nodes_and_edges_import() {
    let store =
        store_with("users f.csv --map name=Label --ignore timeset", "Id,Label,timeset\n0,Ana,\n");
    let edges = "Source,Target,Type,Id,Label,Weight\n0,1,Directed,0,,1.0\n";
    let line = "follows f.csv --map follower=Source --map followee=Target";
    store.import(&format!("{line} --ignore Type,Label,Weight"), edges);
    assert_eq!(store.rows("user", "id name"), ["0|Ana", "1|-"]);
    assert_eq!(store.rows("follow", "user target"), ["0|1"]);
}
