//! Adds to the handlers' OpenAPI document what all of them have in common.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::PartialSchema;
use utoipa::openapi::OpenApi;

use super::error::{Code, ProblemBody};

/// Any route that takes a token can answer with these.
const COMMON_STATUSES: [&str; 4] = ["400", "401", "403", "503"];

pub fn complete(document: &OpenApi) -> String {
    let mut document = json!(document);
    document["info"] = json!({
        "title": "Fanline",
        "description": env!("CARGO_PKG_DESCRIPTION"),
        "version": env!("CARGO_PKG_VERSION"),
        "license": { "name": env!("CARGO_PKG_LICENSE"), "identifier": env!("CARGO_PKG_LICENSE") },
    });
    document["components"]["schemas"]["Problem"] = json!(ProblemBody::schema());
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } });

    let paths = document["paths"].as_object_mut().into_iter().flatten();
    for (path, methods) in paths.filter(|(path, _)| path.starts_with("/v1/")) {
        for operation in
            methods.as_object_mut().into_iter().flat_map(|methods| methods.values_mut())
        {
            operation["security"] = json!([{ "token": [] }]);
            add_problems(&mut operation["responses"]);
            if !path.starts_with("/v1/admin/") {
                add_acting_user(&mut operation["parameters"]);
            }
        }
    }
    document.to_string()
}

/// Gives the common statuses, and the error statuses that the handler lists, their codes and body.
fn add_problems(responses: &mut Value) {
    let mut by_status = BTreeMap::<_, Vec<_>>::new();
    for code in Code::ALL {
        let line = format!("`{}`: {}", code.name(), code.meaning());
        by_status.entry(code.status()).or_default().push(line);
    }
    for (status, lines) in by_status {
        let status = status.as_str();
        if COMMON_STATUSES.contains(&status) || responses.get(status).is_some() {
            let body = json!({ "schema": { "$ref": "#/components/schemas/Problem" } });
            responses[status] = json!({
                "description": lines.join("\n\n"),
                "content": { "application/problem+json": body },
            });
        }
    }
}

fn add_acting_user(parameters: &mut Value) {
    let mut list = parameters.as_array().cloned().unwrap_or_default();
    list.push(json!({
        "name": "Fanline-User",
        "in": "header",
        "description": "With an admin token, the percent-encoded id of the user to act as.",
        "schema": { "type": "string", "minLength": 1 },
    }));
    *parameters = list.into();
}
