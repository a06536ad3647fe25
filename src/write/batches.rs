//! Groups the waiting writes into batches that are bounded in number and in bytes.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::mpsc::Receiver;
use tokio::time::timeout;

use crate::model::Content;
use crate::store::{Action, Write};

const MAX_WRITES: usize = 512;
/// A write with more text than this is large.
const SMALL_BYTES: usize = 8 << 10;
/// A batch takes no further large write once its large writes hold this much text.
const MAX_LARGE_BYTES: usize = 1 << 20;
const LONGEST_LINGER: Duration = Duration::from_millis(5);

/// Writes that have left the queue and are in no batch yet. A large write stays here while batches
/// have no room for it. Small writes overtake it, so a burst of large posts delays other users by
/// only one batch. No order is promised among writes that are not answered yet.
pub struct Waiting<T> {
    writes: VecDeque<(Write, T)>,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        Self { writes: VecDeque::new() }
    }
}

impl<T> Waiting<T> {
    /// Waits for as many further writes as the last batch answered, for at most half of the time that
    /// the batch took. Under load, that batch's clients send their next writes just after the
    /// following batch would have begun. Without this wait there would be two half-full batches for
    /// every full one, which halves the throughput of nodes that compete for one write lock.
    pub async fn linger(
        &mut self,
        queue: &mut Receiver<(Write, T)>,
        answered: usize,
        took: Duration,
    ) {
        let wanted = (self.writes.len() + queue.len() + answered).min(MAX_WRITES);
        let gather = async {
            while self.writes.len() < wanted
                && let Some(write) = queue.recv().await
            {
                self.writes.push_back(write);
            }
        };
        if wanted > 1 {
            drop(timeout(LONGEST_LINGER.min(took / 2), gather).await);
        }
    }

    /// Returns `None` once the queue is closed and nothing is left.
    pub async fn next_batch(
        &mut self,
        queue: &mut Receiver<(Write, T)>,
    ) -> Option<Vec<(Write, T)>> {
        let mut arrived = Vec::new();
        if self.writes.is_empty() && queue.recv_many(&mut arrived, MAX_WRITES).await == 0 {
            return None;
        }
        let room = MAX_WRITES - self.writes.len() - arrived.len();
        arrived.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(room));

        let (mut batch, mut large_bytes) = (Vec::new(), 0);
        for (write, reply) in std::mem::take(&mut self.writes).into_iter().chain(arrived) {
            let bytes = Some(text_bytes(&write)).filter(|&bytes| bytes > SMALL_BYTES);
            if bytes.is_some() && large_bytes >= MAX_LARGE_BYTES {
                self.writes.push_back((write, reply));
            } else {
                large_bytes += bytes.unwrap_or(0);
                batch.push((write, reply));
            }
        }
        Some(batch)
    }
}

fn text_bytes(write: &Write) -> usize {
    let texts = match write {
        Write::By(_, Action::Post { draft, .. }) => {
            let Content { text, media, data, app_data, .. } = &draft.content;
            [text, media, data, app_data].map(Option::as_ref)
        }
        Write::By(_, Action::Edit(_, edit)) => {
            [&edit.text, &edit.media, &edit.data, &edit.app_data]
                .map(|field| field.as_ref()?.as_ref())
        }
        Write::By(_, Action::SetProfile(edit)) => {
            [&edit.name, &edit.avatar_url, &edit.data, &edit.app_data]
                .map(|field| field.as_ref()?.as_ref())
        }
        Write::SetChannel(_, edit) => {
            [&edit.name, &edit.data, &None, &None].map(|field| field.as_ref()?.as_ref())
        }
        _ => return 0,
    };
    texts.into_iter().flatten().map(String::len).sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProfileEdit;

    #[tokio::test]
    async fn small_writes_overtake_a_burst_of_large_ones_which_keep_their_order() {
        let (sender, mut queue) = tokio::sync::mpsc::channel(100);
        for (number, bytes) in [400_000; 7].into_iter().chain([10]).enumerate() {
            let edit = ProfileEdit { data: Some(Some("x".repeat(bytes))), ..Default::default() };
            let write = Write::By("ana".parse().unwrap(), Action::SetProfile(edit));
            sender.try_send((write, number)).unwrap();
        }
        drop(sender);
        let (mut waiting, mut batches) = (Waiting::default(), Vec::new());
        while let Some(batch) = waiting.next_batch(&mut queue).await {
            batches.push(batch.into_iter().map(|(_, number)| number).collect::<Vec<_>>());
        }
        assert_eq!(batches, [vec![0, 1, 2, 7], vec![3, 4, 5], vec![6]]);
    }
}
