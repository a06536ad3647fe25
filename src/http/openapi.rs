//! Adds to the handlers' OpenAPI document what all of them have in common.

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use super::error::{Code, ProblemBody};
use super::examples;
use super::ids::STORED_ID;
use super::position::AFTER;

const POST_REF: &str = "^([0-9]{1,19}|ext:.+)$";

pub fn complete(document: &OpenApi) -> String {
    let mut document = json!(document);
    document["info"] = json!({
        "title": "Fanline",
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "version": env!("CARGO_PKG_VERSION"),
        "license": { "name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE") },
    });
    // The address is relative to the document's own, so it keeps the prefix of a proxy.
    document["servers"] = json!([{ "url": ".", "description": "This server" }]);
    document["components"]["schemas"]["Problem"] = json!(ProblemBody::schema());
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } });

    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (path, methods) in paths.filter(|(path, _)| path.starts_with("/v1/")) {
        for (method, operation) in methods.as_object_mut().into_iter().flatten() {
            let is_admin = path.starts_with("/v1/admin/");
            operation["security"] = json!([{ "token": [] }]);
            add_problems(&common_codes(method, operation, is_admin), &mut operation["responses"]);
            if path.contains("/posts/{id}") {
                operation["parameters"][0]["schema"]["pattern"] = json!(POST_REF);
            }
            let names_a_user = !path.contains("/posts/{id}") && !path.contains("/channels/{id}");
            if path.contains("{user}") || (path.contains("{id}") && names_a_user) {
                add_parameter(&mut operation["parameters"], stored_id());
            }
            if method == "get" && !is_admin && !path.ends_with("/stream") {
                operation["responses"]["200"]["headers"]["Fanline-Stale"] = json!({
                    "description": "Present when the node cannot reach the store or its region is behind, so the answer may lack recent writes.",
                    "schema": { "type": "string", "enum": ["true"] },
                });
            }
            if let Some(body) = operation.pointer_mut("/requestBody/content/application~1json") {
                body["examples"] =
                    examples::of_body(body["schema"]["$ref"].as_str().unwrap_or_default());
            }
            if !is_admin {
                add_parameter(&mut operation["parameters"], acting_user());
            }
            if method == "get" {
                add_parameter(&mut operation["parameters"], after());
            }
            let responses = operation["responses"].as_object_mut().into_iter().flatten();
            for (_, success) in responses.filter(|(status, _)| status.starts_with('2')) {
                success["headers"]["Fanline-Position"] = json!({
                    "description": "The log position that the answer reflects. Send the largest that you have seen as `Fanline-After`.",
                    "schema": { "type": "string" },
                });
            }
        }
    }
    document.to_string()
}

/// The errors that follow from the kind of route.
fn common_codes(method: &str, operation: &Value, is_admin: bool) -> Vec<Code> {
    use Code::*;
    let mut parameters = operation["parameters"].as_array().into_iter().flatten();
    let groups: [(bool, &[Code]); 6] = [
        (
            true,
            &[
                InvalidRequest,
                Unauthorized,
                Forbidden,
                Overloaded,
                KeysUnavailable,
                StoreUnavailable,
            ],
        ),
        (!is_admin, &[RateLimited]),
        (!is_admin && method != "get", &[Suspended, ErasureInProgress]),
        (method != "get", &[RequestTimeout, BodyTooLarge]),
        (operation.get("requestBody").is_some(), &[LimitExceeded]),
        (parameters.any(|parameter| parameter["name"] == "cursor"), &[InvalidCursor]),
    ];
    groups
        .into_iter()
        .filter(|(applies, _)| *applies)
        .flat_map(|(_, codes)| codes)
        .copied()
        .collect()
}

/// Writes the descriptions of a route's error responses, using the meanings in the table of codes. It
/// covers the `common` codes and the handler's own, which the handler lists by name as the
/// description of their status.
fn add_problems(common: &[Code], responses: &mut Value) {
    for codes in Code::ALL.chunk_by(|one, other| one.status() == other.status()) {
        let status = codes[0].status();
        let named = responses[status.as_str()]["description"].as_str().unwrap_or_default();
        let lines: Vec<_> = codes
            .iter()
            .filter(|code| {
                common.contains(code) || named.split(", ").any(|name| name == code.name())
            })
            .map(|code| format!("`{}`: {}", code.name(), code.meaning()))
            .collect();
        if !lines.is_empty() {
            let body = json!({ "schema": { "$ref": "#/components/schemas/Problem" } });
            responses[status.as_str()] = json!({
                "description": lines.join("\n\n"),
                "content": { "application/problem+json": body },
            });
        }
    }
}

fn add_parameter(parameters: &mut Value, parameter: Value) {
    let mut list = parameters.as_array().cloned().unwrap_or_default();
    list.push(parameter);
    *parameters = list.into();
}

fn acting_user() -> Value {
    json!({
        "name": "Fanline-User",
        "in": "header",
        "description": "With an admin token, the percent-encoded id of the user to act as.",
        "schema": { "type": "string", "minLength": 1 },
    })
}

fn after() -> Value {
    json!({
        "name": AFTER,
        "in": "header",
        "description": "The `Fanline-Position` of an earlier answer. The read reflects at least that, in any region, or is 503.",
        "schema": { "type": "string", "pattern": "^[0-9]{1,19}$" },
    })
}

fn stored_id() -> Value {
    json!({
        "name": STORED_ID,
        "in": "query",
        "description": "With `-` as the id in the path, names a stored user whose id has a `.` or `..` segment.",
        "schema": { "type": "string", "minLength": 1 },
    })
}
