//! Reads the rows that the routines return.

use tokio_postgres::Row;
use tokio_postgres::types::FromSql;

use crate::model::{
    Account, AccountState, AuthorFigures, Content, Event, Parent, Post, PostCounts, Profile,
    Sighting, Standing, Subjects, Ties, UserKey,
};
use crate::store::{LogState, Result, StoreError, codes};

/// Selects a column `seen` of the type `fn_sighting`, as [`Columns::sighting`] reads it.
macro_rules! sighting_columns {
    () => {
        "((seen).post).*, ((seen).author).*, (seen).to_author, (seen).to_answered, (seen).liked"
    };
}

/// A row, read from left to right.
pub struct Columns<'a> {
    row: &'a Row,
    next: usize,
}

impl<'a> Columns<'a> {
    pub fn of(row: &'a Row, first: usize) -> Self {
        Self { row, next: first }
    }

    pub fn get<T: FromSql<'a>>(&mut self) -> Result<T> {
        self.next += 1;
        Ok(self.row.try_get(self.next - 1)?)
    }

    pub fn count(&mut self) -> Result<u64> {
        self.get().map(i64::cast_unsigned)
    }

    pub fn optional_count(&mut self) -> Result<Option<u64>> {
        Ok(self.get::<Option<i64>>()?.map(i64::cast_unsigned))
    }

    pub fn cursor_key(&mut self) -> Result<[u8; 32]> {
        self.get::<&[u8]>()?.try_into().map_err(|_| StoreError::new("the cursor key is damaged"))
    }

    pub fn log_state(&mut self) -> Result<LogState> {
        let state = self.get::<Vec<i64>>()?.try_into().ok().and_then(codes::state);
        state.ok_or_else(|| StoreError::new("the log's state is malformed"))
    }

    pub fn event(&mut self) -> Result<Event> {
        let (position, kind): (_, &str) = (self.get()?, self.get()?);
        let subjects = Subjects {
            user: self.get()?,
            target: self.get()?,
            post: self.get()?,
            parent: self.get()?,
        };
        let unknown =
            || StoreError::new(format!("the log has an event of the unknown kind {kind}"));
        Ok(Event { position, change: codes::change(kind, subjects).ok_or_else(unknown)? })
    }

    pub fn post(&mut self) -> Result<Post> {
        Ok(Post {
            id: self.get()?,
            author: self.get()?,
            external_id: self.get()?,
            content: Content { text: self.get()?, media: self.get()?, data: self.get()? },
            visibility: self.get()?,
            edited_ms: self.optional_count()?,
            counts: PostCounts { likes: self.count()?, replies: self.count()? },
            reply_to: match (self.get()?, self.get()?, self.get()?) {
                (Some(post), Some(author), Some(id)) => Some((Parent { post, author }, id)),
                _ => None,
            },
        })
    }

    pub fn account(&mut self) -> Result<Account> {
        Ok(Account {
            id: self.get()?,
            name: self.get()?,
            avatar_url: self.get()?,
            state: AccountState {
                locked: self.get()?,
                suspended: self.get()?,
                erasing: self.get()?,
            },
        })
    }

    /// The bits of `fn_ties`.
    fn ties(&mut self) -> Result<Ties> {
        let bits = self.get::<Option<i32>>()?.unwrap_or_default();
        let [following, requested, blocking, muting, followed_by, blocked_by, is_self] =
            [1, 2, 4, 8, 16, 64, 256].map(|bit| bits & bit > 0);
        Ok(Ties { is_self, following, followed_by, requested, blocking, blocked_by, muting })
    }

    pub fn sighting(&mut self) -> Result<Sighting> {
        let (post, author) = (self.post()?, self.account()?);
        let (to_author, to_answered) = (self.ties()?.relation(), self.ties()?.relation());
        let to_answered = post.reply_to.is_some().then_some(to_answered);
        Ok(Sighting { post, author, to_author, to_answered, liked: self.get()? })
    }

    pub fn profile(&mut self) -> Result<(UserKey, Profile)> {
        let (account, key) = (self.account()?, self.get()?);
        let profile = Profile {
            account,
            data: self.get()?,
            follower_count: self.count()?,
            following_count: self.count()?,
            post_count: self.count()?,
            ties: self.ties()?,
        };
        Ok((key, profile))
    }

    pub fn figures(&mut self) -> Result<AuthorFigures> {
        Ok(AuthorFigures {
            key: self.get()?,
            id: self.get()?,
            standing: Standing {
                mode: self.get()?,
                over_threshold: self.get()?,
                followers: self.count()?,
            },
            recent_posts: self.count()?,
        })
    }
}

/// Whether a column has a value, of whatever type.
pub fn is_set(row: &Row, column: usize) -> bool {
    struct Any;
    impl FromSql<'_> for Any {
        fn from_sql(
            _: &tokio_postgres::types::Type,
            _: &[u8],
        ) -> std::result::Result<Self, Box<dyn std::error::Error + Send + Sync>> {
            Ok(Self)
        }

        fn accepts(_: &tokio_postgres::types::Type) -> bool {
            true
        }
    }
    row.try_get::<_, Any>(column).is_ok()
}
