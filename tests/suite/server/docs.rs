//! Keeps the manual and the OpenAPI document in step with the server.

use std::fs;
use std::path::Path;

use fanline::http::Code;
use fanline::settings::Settings;
use serde_json::{Value, json};

use super::client::Client;
use super::process::{Folder, Server};

const API: &str = include_str!("../../../docs/api.md");
const SETTINGS: &str = include_str!("../../../docs/settings.md");

pub fn openapi(server: &Server) -> Value {
    Client::anonymous(&server.address).get("/openapi.json")
}

/// Each like `GET /v1/users/{id}`.
pub fn routes(server: &Server) -> Vec<String> {
    let mut routes = Vec::new();
    for (path, methods) in openapi(server)["paths"].as_object().unwrap() {
        let methods = methods.as_object().unwrap().keys();
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    assert!(routes.len() > 20);
    routes
}

#[test]
fn the_manual_lists_every_route_error_and_setting() {
    let folder = Folder::new();
    for route in routes(&folder.serve()) {
        assert!(API.contains(&format!("`{route}`")), "{route}");
    }
    let row = |code: &Code| {
        format!("| {} | `{}` | {} |\n", code.status().as_u16(), code.name(), code.meaning())
    };
    let table: String = Code::ALL.iter().map(row).collect();
    assert!(
        API.ends_with(&format!("|---|\n{table}")),
        "the errors in docs/api.md must be:\n{table}"
    );
    for (section, keys) in json!(Settings::default()).as_object().unwrap() {
        for key in keys.as_object().unwrap().keys() {
            assert!(SETTINGS.contains(&format!("| `{section}.{key}` |")), "{section}.{key}");
        }
    }
}

#[test]
fn each_default_in_the_manual_is_accepted_and_is_the_default() {
    let mut given = config::Config::builder();
    let mut count = 0;
    for line in SETTINGS.lines() {
        if let ["| ", name, " | ", default, ..] = line.split('`').collect::<Vec<_>>()[..]
            && name.contains('.')
            && default != "[]"
        {
            given = given.set_override(name, default).unwrap();
            count += 1;
        }
    }
    let given: Settings = given.build().unwrap().try_deserialize().unwrap();
    assert_eq!(json!(given), json!(Settings::default()));
    assert!(count > 80, "{count}");
}

/// The properties of each form that an object's schema allows, through references, `allOf` and `oneOf`.
fn forms(document: &Value, schema: &Value) -> Vec<serde_json::Map<String, Value>> {
    if let Some(reference) = schema["$ref"].as_str() {
        return forms(document, document.pointer(&reference[1..]).expect(reference));
    }
    let of_parts = |name| Some(schema[name].as_array()?.iter().flat_map(|it| forms(document, it)));
    match (of_parts("allOf"), of_parts("oneOf")) {
        (Some(parts), _) => vec![parts.flatten().collect()],
        (_, Some(forms)) => forms.collect(),
        _ => vec![schema["properties"].as_object().cloned().unwrap_or_default()],
    }
}

fn assert_same_fields(document: &Value, schema: &Value, value: &Value) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| assert_same_fields(document, &schema["items"], item));
        }
        Value::Object(fields) => {
            let form = forms(document, schema).into_iter().find(|it| it.keys().eq(fields.keys()));
            let properties = form.unwrap_or_else(|| panic!("{value} does not fit {schema}"));
            for (name, field) in fields {
                assert_same_fields(document, &properties[name], field);
            }
        }
        _ => {}
    }
}

#[test]
fn answers_have_the_fields_of_their_schemas() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, document) = (server.admin(), openapi(&server));
    let id = admin.post("hi");
    admin.done("PUT /v1/me/following/bo");
    server.user("bo").done("PUT /v1/me/following/root");
    server.user("bo").done(&format!("PUT /v1/posts/{id}/like"));
    admin.done("PUT /v1/me/blocks/cy");
    admin.publish(json!({ "text": "ho", "reply_to": id }));
    for route in routes(&server) {
        let Some(path) = route
            .strip_prefix("GET ")
            .filter(|path| !["/openapi.json", "/metrics", "/v1/feed/home/stream"].contains(path))
        else {
            continue;
        };
        let named = path.replace("posts/{id}", &format!("posts/{id}")).replace("{id}", "root");
        let named = named.replace("{name}", "home");
        let answer = admin.get(&format!("{named}?ids={id}&mode=ranked"));
        let content = &document["paths"][path]["get"]["responses"]["200"]["content"];
        assert_same_fields(&document, &content["application/json"]["schema"], &answer);
    }
}

#[test]
fn the_docs_page_loads_everything_from_the_binary() {
    let folder = Folder::new();
    let server = folder.serve();
    let client = Client::anonymous(&server.address);
    let page = client.call("GET /docs");
    assert!(
        page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'self'")
    );
    let parts: Vec<_> = page.text.split('"').collect();
    let links =
        parts.windows(2).filter(|pair| pair[0].ends_with("src=") || pair[0].ends_with("href="));
    let statuses: Vec<_> =
        links.map(|pair| client.call(&format!("GET /{}", pair[1])).status).collect();
    assert_eq!(statuses, [200; 4]);
    client.call("GET /docs/index.html").problem(404, "not_found", "file");
}

#[test]
fn every_example_of_a_body_works_and_the_first_changes_nothing_for_others() {
    let folder = Folder::new();
    let server = folder.serve();
    let (admin, document, mut count) = (server.admin(), openapi(&server), 0);
    let post = admin.post("hi");
    admin.patch("/v1/admin/fanout", json!({ "pull_followers": 7 })).expect(200);
    let seen = || {
        let paths = [
            "/v1/admin/fanout",
            "/v1/admin/ranking",
            "/v1/users/root",
            "/v1/users/root/posts",
            "/v1/channels/root",
        ];
        paths.map(|path| admin.header("Fanline-User", "bo").call(&format!("GET {path}")).text)
    };
    for is_first in [true, false] {
        let before = seen();
        for route in routes(&server) {
            let (method, path) = route.split_once(' ').unwrap();
            let Some(body) = document["paths"][path][method.to_lowercase()].get("requestBody")
            else {
                continue;
            };
            let examples = body["content"]["application/json"]["examples"].as_object().unwrap();
            assert!(!examples.is_empty(), "{route}");
            let route =
                route.replace("posts/{id}", &format!("posts/{post}")).replace("{id}", "root");
            for example in examples.values().take(if is_first { 1 } else { usize::MAX }) {
                let answer =
                    admin.send(&route.replace("{name}", "home"), example["value"].to_string());
                assert!(answer.status < 300, "{route}: {}", answer.text);
                count += 1;
            }
        }
        assert_eq!(seen() == before, is_first);
    }
    assert!(count > 25);
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page() {
    let (root, mut count) = (Path::new(env!("CARGO_MANIFEST_DIR")), 0);
    let anchor = |heading: &str| {
        let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
        heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(is_kept)
            .collect::<String>()
            .to_lowercase()
            .replace(' ', "-")
    };
    let pages = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().path());
    let pages = Vec::from_iter(pages.filter(|it| it.extension().is_some_and(|it| it == "md")));
    for page in pages.iter().chain(&[root.join("README.md"), root.join("CHANGELOG.md")]) {
        let text = fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading = || {
                let text = fs::read_to_string(&target).unwrap();
                text.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(target.exists() && (wanted.is_empty() || has_heading()), "{page:?}: {link}");
            count += 1;
        }
    }
    assert!(count > 200, "{count}");
    for page in pages {
        let link = format!("(docs/{})", page.file_name().unwrap().display());
        assert!(include_str!("../../../README.md").contains(&link), "{link}");
    }
}
