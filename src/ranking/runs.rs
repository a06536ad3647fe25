//! Keeps one author from filling a stretch of a window.

use std::hash::Hash;

use foldhash::{HashMap, HashMapExt};

/// A post moves up past at most this many better ones, so that an author cannot reach the top of a
/// window by posting a flood.
const MAX_LIFT: usize = 10;

/// Leaves the best post first, and changes the rest of the order only so that no author has more
/// than `max_run` posts in a row. If there are too few others nearby for that, the surplus comes last.
pub fn break_up<A: Copy + Eq + Hash>(
    order: &mut [usize],
    author_of: impl Fn(usize) -> A,
    max_run: usize,
) {
    let mut left = HashMap::<A, usize>::with_capacity(order.len());
    order.iter().for_each(|&post| *left.entry(author_of(post)).or_default() += 1);
    let most = left.values().copied().max().unwrap_or_default();
    if most <= max_run {
        return;
    }
    let (mut last, mut run) = (None, 0);
    for index in 0..order.len() {
        let remaining = &mut order[index..];
        // An author's remaining posts need other authors' posts between their runs. If there are just
        // enough of those, and only if the author goes next, then the author is urgent and goes next.
        // `room` is how many of an author's `count` posts fit between the others.
        let room = |count: usize, spare| max_run * (remaining.len().saturating_sub(count) + spare);
        let is_urgent = |count| room(count, 0) < count && count <= room(count, 1);
        let may_go = |author: A| Some(author) != last || run < max_run;
        let first = |within: usize, holds: &dyn Fn(A) -> bool| {
            remaining.iter().take(within).position(|&post| holds(author_of(post)))
        };
        let urgent = match index > 0 && room(most, 0) < most {
            true => first(MAX_LIFT + 1, &|author| may_go(author) && is_urgent(left[&author])),
            false => None,
        };
        let Some(next) = urgent.or_else(|| first(usize::MAX, &may_go)) else { return };
        remaining[..=next].rotate_right(1);
        let author = author_of(remaining[0]);
        run = if last.replace(author) == Some(author) { run + 1 } else { 1 };
        left.entry(author).and_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each letter is a post's author. This also checks that every post appears once, and that each
    /// author's posts keep their order.
    fn broken_up(authors: &str, max_run: usize) -> String {
        let author_of = |post: usize| char::from(authors.as_bytes()[post]);
        let mut order = Vec::from_iter(0..authors.len());
        break_up(&mut order, author_of, max_run);
        let by_author = |mut posts: Vec<usize>| {
            posts.sort_by_key(|&post| author_of(post));
            posts
        };
        assert_eq!(by_author(order.clone()), by_author((0..authors.len()).collect()));
        order.into_iter().map(author_of).collect()
    }

    #[test]
    fn a_burst_is_spread_wherever_it_stands() {
        for (given, expected) in [
            ("", ""),
            ("aaaaaabcd", "aabaacaad"),
            ("bcdeaaaaaa", "bcaadaaeaa"),
            ("aaaaaaab", "aabaaaaa"),
            ("baaaaaac", "baacaaaa"),
            ("aaabbb", "aababb"),
        ] {
            assert_eq!(broken_up(given, 2), expected);
        }
    }

    #[test]
    fn a_flood_of_worse_posts_does_not_take_the_first_page() {
        for others in [20, 30, 35, 40] {
            let given: String = ('A'..).take(others).chain(['z'; 100]).take(100).collect();
            assert_eq!(broken_up(&given, 2)[..20], given[..20], "{others}");
        }
    }

    fn has_long_run(authors: &[u8], max_run: usize) -> bool {
        authors.chunk_by(u8::eq).any(|run| run.len() > max_run)
    }

    /// Tries every order of the posts from `placed` on.
    fn can_be_spread(authors: &mut [u8], placed: usize, max_run: usize) -> bool {
        let mut remaining = placed..authors.len();
        let with = |next| {
            authors.swap(placed, next);
            let can = !has_long_run(&authors[..=placed], max_run)
                && can_be_spread(authors, placed + 1, max_run);
            authors.swap(placed, next);
            can
        };
        remaining.is_empty() || remaining.any(with)
    }

    #[test]
    fn a_long_run_is_left_only_if_no_order_avoids_it_and_a_good_order_stays() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let (max_run, count) = (rng.usize(1..4), rng.usize(1..9));
            let given: String =
                (0..count).map(|_| rng.choice(['a', 'a', 'b', 'c']).unwrap()).collect();
            let spread = broken_up(&given, max_run);
            let is_possible = can_be_spread(&mut given.clone().into_bytes(), 1, max_run);
            assert_eq!(spread[..1], given[..1]);
            assert_eq!(has_long_run(spread.as_bytes(), max_run), !is_possible, "{given} {spread}");
            assert!(spread == given || has_long_run(given.as_bytes(), max_run), "{given} {spread}");
        }
    }
}
