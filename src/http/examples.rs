//! The examples of request bodies in the OpenAPI document.
//!
//! `/docs` fills its forms with the first example of each body, and people send that to a live server
//! as it is. So the first always succeeds, and changes nothing that other users would notice.

use serde_json::{Value, json};

/// The examples for a reference to a schema, like `#/components/schemas/NewPost`.
pub fn of_body(reference: &str) -> Value {
    let nothing = || ("Change nothing", json!({}));
    let examples = match reference.rsplit('/').next().unwrap_or_default() {
        "NewPost" => vec![
            (
                "A post that only its author sees",
                json!({ "text": "Hello", "visibility": "private" }),
            ),
            ("A public post", json!({ "text": "Shipped it." })),
            (
                "A post with a kind, data and a picture",
                json!({
                    "text": "Hill run",
                    "kind": "run",
                    "data": { "distance_m": 9000 },
                    "media": [{ "ref": "m_81f3", "type": "image", "alt": "A hill" }],
                }),
            ),
        ],
        "PostChange" => {
            vec![nothing(), ("Replace the text", json!({ "text": "Shipped it today." }))]
        }
        "ProfileChange" => vec![
            nothing(),
            ("Set the name", json!({ "name": "Ana" })),
            ("Lock the account", json!({ "locked": true })),
        ],
        "Marker" => vec![("Leave the marker where it is", json!({ "id": "0" }))],
        "ChannelChange" => vec![
            nothing(),
            ("Make a private club", json!({ "access": "private", "name": "Harbour Swimmers" })),
        ],
        "ModeChoice" => vec![
            ("Let the thresholds decide", json!({ "mode": "auto" })),
            ("Merge the posts in when feeds are read", json!({ "mode": "pull" })),
        ],
        "TuningChange" => vec![
            nothing(),
            ("Pull authors from 50,000 followers", json!({ "pull_followers": 50_000 })),
            ("Go back to the setting's threshold", json!({ "pull_followers": null })),
        ],
        "RolloutChange" => vec![
            nothing(),
            ("Rank in the background only", json!({ "mode": "shadow", "percent": 5 })),
            ("Turn ranking off", json!({ "mode": "off" })),
        ],
        _ => Vec::new(),
    };
    // An object's keys are sorted, so their numbers keep the order.
    let example = |(number, (summary, value)): (usize, (&str, Value))| {
        (format!("example-{}", number + 1), json!({ "summary": summary, "value": value }))
    };
    examples.into_iter().enumerate().map(example).collect()
}
