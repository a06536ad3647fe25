//! Keeps the manual and the OpenAPI document in step with the server.

use fanline::http::Code;
use fanline::settings::Settings;
use serde_json::{Value, json};

use super::client::Client;
use super::process::{Folder, Server};

const API: &str = include_str!("../../../docs/api.md");
const SETTINGS: &str = include_str!("../../../docs/settings.md");

fn openapi(server: &Server) -> Value {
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
    for code in Code::ALL {
        let row =
            format!("| {} | `{}` | {} |", code.status().as_u16(), code.name(), code.meaning());
        assert!(API.contains(&row), "{row}");
    }
    for (section, keys) in json!(Settings::default()).as_object().unwrap() {
        for key in keys.as_object().unwrap().keys() {
            assert!(SETTINGS.contains(&format!("| `{section}.{key}` |")), "{section}.{key}");
        }
    }
}

/// The properties of an object's schema, through references and `allOf`.
fn properties(document: &Value, schema: &Value) -> serde_json::Map<String, Value> {
    if let Some(reference) = schema["$ref"].as_str() {
        return properties(document, document.pointer(&reference[1..]).expect(reference));
    }
    match schema["allOf"].as_array() {
        Some(parts) => parts.iter().flat_map(|part| properties(document, part)).collect(),
        None => schema["properties"].as_object().cloned().unwrap_or_default(),
    }
}

fn assert_same_fields(document: &Value, schema: &Value, value: &Value) {
    match value {
        Value::Array(items) => {
            items.iter().for_each(|item| assert_same_fields(document, &schema["items"], item));
        }
        Value::Object(fields) => {
            let properties = properties(document, schema);
            assert!(properties.keys().eq(fields.keys()), "{value} does not fit {schema}");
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
    for route in routes(&server) {
        let Some(path) = route.strip_prefix("GET ").filter(|path| *path != "/openapi.json") else {
            continue;
        };
        let answer =
            admin.get(&path.replace("posts/{id}", &format!("posts/{id}")).replace("{id}", "root"));
        let content = &document["paths"][path]["get"]["responses"]["200"]["content"];
        assert_same_fields(&document, &content["application/json"]["schema"], &answer);
    }
}
