//! Copies an import's rows into its tables.

use std::mem::discriminant;
use std::pin::{Pin, pin};

use tokio::sync::mpsc::Receiver;
use tokio_postgres::Client;
use tokio_postgres::binary_copy::BinaryCopyInWriter;
use tokio_postgres::types::Type;

use crate::model::{Content, Draft};
use crate::store::postgres::columns::tie_kind;
use crate::store::postgres::pool::Pool;
use crate::store::{DatedPost, ImportPart, PastLike, PastProfile, Result, codes};

/// Returns whether the parts closed with their end. A run of parts of one kind is one `COPY`.
pub async fn all(pool: &Pool, db: &Client, parts: &mut Receiver<ImportPart>) -> Result<bool> {
    let (mut next, mut counts) = (parts.recv().await, Counts::default());
    while let Some(first) = &next {
        let Some((table, types)) = table(first) else { return Ok(true) };
        let kind = discriminant(first);
        let sink =
            db.copy_in(&pool.qualify(&format!("COPY fanline.{table} FROM STDIN BINARY"))).await?;
        let mut writer = pin!(BinaryCopyInWriter::new(sink, &types));
        while let Some(part) = next.take_if(|part| discriminant(part) == kind) {
            write(writer.as_mut(), part, &mut counts).await?;
            next = parts.recv().await;
        }
        writer.finish().await?;
    }
    Ok(false)
}

#[derive(Default)]
struct Counts {
    posts: i64,
    profiles: i64,
}

/// Its columns are some of fixed size, and then so many of text.
fn table(part: &ImportPart) -> Option<(&'static str, Vec<Type>)> {
    let (name, mut types, texts) = match part {
        ImportPart::Ties(..) => ("import_ties", vec![Type::INT4], 2),
        ImportPart::Likes(_) => ("import_likes", vec![Type::INT8], 2),
        ImportPart::Posts(_) => {
            ("import_posts", vec![Type::INT8, Type::INT8, Type::INT8, Type::INT8, Type::INT2], 6)
        }
        ImportPart::Profiles(_) => {
            ("import_profiles", vec![Type::INT8, Type::INT8, Type::INT4, Type::BOOL], 4)
        }
        ImportPart::End => return None,
    };
    types.extend(vec![Type::TEXT; texts]);
    Some((name, types))
}

async fn write(
    mut to: Pin<&mut BinaryCopyInWriter>,
    part: ImportPart,
    counts: &mut Counts,
) -> Result<()> {
    macro_rules! row {
        ($($value:expr),*) => { to.as_mut().write(&[$(&$value),*]).await? };
    }
    match part {
        ImportPart::Ties(tie, pairs) => {
            for (from, other) in pairs {
                row!(tie_kind(tie), from.as_str(), other.as_str());
            }
        }
        ImportPart::Likes(likes) => {
            for PastLike { line, user, external_id } in likes {
                row!(line.cast_signed(), user.as_str(), external_id);
            }
        }
        ImportPart::Posts(posts) => {
            for post in &posts {
                let DatedPost { line, author, created_ms, draft } = post;
                let Draft {
                    external_id, content: Content { text, media, data }, fingerprint, ..
                } = draft;
                let (line, created_ms) = (line.cast_signed(), created_ms.cast_signed());
                let (visibility, author) =
                    (codes::visibility_number(draft.visibility), author.as_str());
                let parent = draft.imported_parent()?;
                counts.posts += 1;
                row!(
                    counts.posts,
                    line,
                    created_ms,
                    fingerprint,
                    visibility,
                    author,
                    external_id,
                    parent,
                    text,
                    media,
                    data
                );
            }
        }
        ImportPart::Profiles(profiles) => {
            for PastProfile { line, user, fields } in profiles {
                let (line, given) = (line.cast_signed(), i32::from(codes::profile_fields(&fields)));
                let [name, url, data] =
                    [fields.name, fields.avatar_url, fields.data].map(Option::flatten);
                counts.profiles += 1;
                row!(counts.profiles, line, given, fields.locked, user.as_str(), name, url, data);
            }
        }
        ImportPart::End => {}
    }
    Ok(())
}
