//! A list as a B-tree of pages.
//!
//! Page 0 is the root. A short list is that one page, and costs one read. A longer one keeps its highest
//! entries in the root too, because those are the newest, which most reads want and most writes add to.
//! When a run in the root overflows, its lower part moves to a new page, and the run of the next level
//! gets a pointer to that page. So the root has a run of every level, and each other page has one run.
//!
//! With room for four entries, the ids 1 to 9 lie like this:
//!
//! ```text
//! page 0    level 1: (up to 2: page 7) (up to 4: page 8) (up to 6: page 9)    level 0: 7 8 9
//! page 7    level 0: 1 2
//! ```
//!
//! A page that deletions have left less than a quarter full is merged with the next one.

use std::sync::Arc;

use super::list::{List, SortKey};
use super::page::{Page, Shape};
use super::writes::Rewrite;
use super::{Gaps, NoAnswer, Object, ObjectKey, Objects, Stored, failed};

const ROOT: i64 = 0;
const POINTERS: Shape = Shape::OF_POINTERS;

/// One owner's list.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tree {
    pub list: &'static List,
    pub owner: i64,
}

/// The first `limit` entries in one direction, among those whose first number is within the bounds.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub above: i64,
    pub through: i64,
    pub limit: i64,
    pub is_descending: bool,
}

fn page_in(stored: &Stored) -> &Page {
    static EMPTY: Page = Page { entries: Vec::new(), pointers: Vec::new() };
    if let Some(Object::Page(page)) = stored.as_deref() { page } else { &EMPTY }
}

impl Tree {
    fn key(self, number: i64) -> ObjectKey {
        ObjectKey::Page { list: self.list, owner: self.owner, number }
    }

    /// A page that a pointer names, and so must exist.
    fn child(self, objects: &mut Objects<'_>, number: i64) -> Result<Stored, NoAnswer> {
        let Self { list: List { name, .. }, owner } = self;
        let lost = || failed(format!("page {number} of the list {name} of {owner} is missing"));
        objects.get(&self.key(number))?.map(Some).ok_or_else(lost)
    }

    /// Returns the entries one after the other, in the direction that the bounds give.
    pub fn read(self, objects: &mut Objects<'_>, bounds: Bounds) -> Result<Vec<i64>, NoAnswer> {
        if bounds.limit <= 0 || bounds.through <= bounds.above {
            return Ok(Vec::new());
        }
        let root = objects.get(&self.key(ROOT))?;
        let mut scan =
            Scan { tree: self, objects, bounds, found: Vec::new(), gaps: Gaps::default() };
        let root = page_in(&root);
        for step in 0..=root.pointers.len() {
            let level = if bounds.is_descending { step } else { root.pointers.len() - step };
            let lower_keys = root.pointers[level..].iter().find_map(|run| POINTERS.last_key(run));
            if lower_keys.is_none_or(|highest| highest[0] <= bounds.through) {
                scan.visit(level, root.run(level))?;
            }
        }
        scan.gaps.finish(scan.found)
    }

    /// Removes and adds entries, both sorted. New pages are numbered after `last_page`.
    pub fn edit(
        self,
        objects: &mut Objects<'_>,
        mut edits: Edits<'_>,
        last_page: &mut i64,
    ) -> Result<Vec<Rewrite>, NoAnswer> {
        let before = objects.get(&self.key(ROOT))?;
        let mut root = page_in(&before).clone();
        let mut editor =
            Editor { tree: self, objects, last_page, rewrites: Vec::new(), gaps: Gaps::default() };
        for level in (1..=root.pointers.len()).rev() {
            if let Some(highest) = POINTERS.last_key(root.run(level)) {
                let lower = edits.take_through(Shape::of(self.list, 0), highest);
                *root.run_mut(level) = editor.edit_run(level, root.run(level), lower)?;
            }
        }
        root.entries = editor.edit_run(0, &root.entries, edits)?;
        editor.make_room(&mut root);
        let after = (root != Page::default()).then(|| Arc::new(Object::Page(root)));
        editor.rewrites.push(Rewrite { key: self.key(ROOT), before, after });
        editor.gaps.finish(editor.rewrites)
    }
}

struct Scan<'a, 'objects> {
    tree: Tree,
    objects: &'a mut Objects<'objects>,
    /// Its limit counts down.
    bounds: Bounds,
    found: Vec<i64>,
    gaps: Gaps,
}

impl Scan<'_, '_> {
    fn visit(&mut self, level: usize, run: &[i64]) -> Result<(), NoAnswer> {
        let Bounds { above, through, is_descending, .. } = self.bounds;
        let shape = Shape::of(self.tree.list, level);
        let (_, run) = shape.split_after(run, [above, i64::MAX]);
        let (within, beyond) = shape.split_after(run, [through, i64::MAX]);
        // The first page whose pointer is beyond the bounds may still begin within them.
        let extra = if level > 0 && !beyond.is_empty() { shape.width } else { 0 };
        let mut entries = run[..within.len() + extra].chunks_exact(shape.width);
        while self.bounds.limit > 0
            && let Some(entry) = if is_descending { entries.next_back() } else { entries.next() }
        {
            if level == 0 {
                self.found.extend(entry);
                self.bounds.limit -= 1;
            } else if let Some(page) =
                self.gaps.pass_over(self.tree.child(self.objects, entry[2]))?
            {
                self.visit(level - 1, page_in(&page).run(level - 1))?;
            } else {
                self.bounds.limit -= self.likely_entries(level - 1);
            }
        }
        Ok(())
    }

    /// A guess at the entries under a page that is not loaded, so that about as many pages are asked for
    /// at once as the limit needs.
    fn likely_entries(&self, level: usize) -> i64 {
        let half_full = |level| Shape::of(self.tree.list, level).capacity() as i64 / 2;
        (0..=level).map(half_full).fold(1, i64::saturating_mul)
    }
}

#[derive(Clone, Copy)]
pub struct Edits<'a> {
    pub removed: &'a [i64],
    pub added: &'a [i64],
}

impl Edits<'_> {
    /// Splits off the edits whose keys are not above `key`.
    fn take_through(&mut self, shape: Shape, key: SortKey) -> Self {
        let (removed, later_removed) = shape.split_after(self.removed, key);
        let (added, later_added) = shape.split_after(self.added, key);
        *self = Self { removed: later_removed, added: later_added };
        Self { removed, added }
    }

    fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.added.is_empty()
    }
}

struct Editor<'a, 'objects> {
    tree: Tree,
    objects: &'a mut Objects<'objects>,
    last_page: &'a mut i64,
    rewrites: Vec<Rewrite>,
    gaps: Gaps,
}

impl Editor<'_, '_> {
    /// Returns the run after the edits. It may be too long or too short for a page.
    fn edit_run(
        &mut self,
        level: usize,
        run: &[i64],
        edits: Edits<'_>,
    ) -> Result<Vec<i64>, NoAnswer> {
        if edits.is_empty() {
            return Ok(run.into());
        }
        if level > 0 {
            return self.edit_children(level - 1, run, edits);
        }
        let shape = Shape::of(self.tree.list, 0);
        let kept = shape.without(run, edits.removed);
        let merged = shape.with(&kept, edits.added);
        if merged.len() < kept.len() + edits.added.len() {
            return Err(failed(format!(
                "two rows of {} have the same key, against a unique constraint",
                self.tree.list.table.name
            )));
        }
        Ok(merged)
    }

    /// Edits the pages of one level that `pointers` name, and returns the pointers that replace those.
    fn edit_children(
        &mut self,
        level: usize,
        pointers: &[i64],
        mut edits: Edits<'_>,
    ) -> Result<Vec<i64>, NoAnswer> {
        let (entry_shape, shape) = (Shape::of(self.tree.list, 0), Shape::of(self.tree.list, level));
        let mut new_pointers = Vec::with_capacity(pointers.len());
        // The entries of the page before this one, if they were too few for a page of their own.
        let mut carried = Vec::new();
        let mut pointers = pointers.chunks_exact(POINTERS.width).peekable();
        while let Some(pointer) = pointers.next() {
            let (bound, number, is_last) =
                (POINTERS.key(pointer), pointer[2], pointers.peek().is_none());
            let own = edits.take_through(entry_shape, if is_last { [i64::MAX; 2] } else { bound });
            if own.is_empty() && carried.is_empty() {
                new_pointers.extend(pointer);
                continue;
            }
            let Some(before) = self.gaps.pass_over(self.tree.child(self.objects, number))? else {
                continue;
            };
            let mut run = std::mem::take(&mut carried);
            run.extend(self.edit_run(level, page_in(&before).run(level), own)?);
            let mut after = None;
            if shape.count(&run) < shape.capacity() / 4 && !is_last {
                carried = run;
            } else if let Some(last_key) = shape.last_key(&run) {
                new_pointers.extend(self.move_lower_part(level, &mut run));
                // An unchanged bound spares the parent a write.
                new_pointers.extend(bound.max(last_key).into_iter().chain([number]));
                after = Some(Arc::new(Object::Page(Page::with_run(level, run))));
            }
            self.rewrites.push(Rewrite { key: self.tree.key(number), before, after });
        }
        Ok(new_pointers)
    }

    /// If the run is too long, moves all but just over half a page of it to new pages, and returns the
    /// pointers to them.
    fn move_lower_part(&mut self, level: usize, run: &mut Vec<i64>) -> Vec<i64> {
        let shape = Shape::of(self.tree.list, level);
        if shape.count(run) <= shape.capacity() {
            return Vec::new();
        }
        let moved = shape.count(run) - (shape.capacity() / 2 + 1);
        let per_page = moved.div_ceil(moved.div_ceil(shape.capacity()));
        let upper_part = run.split_off(moved * shape.width);
        let mut pointers = Vec::new();
        for part in std::mem::replace(run, upper_part).chunks(per_page * shape.width) {
            *self.last_page += 1;
            pointers.extend(shape.last_key(part).into_iter().flatten().chain([*self.last_page]));
            let after = Some(Arc::new(Object::Page(Page::with_run(level, part.into()))));
            self.rewrites.push(Rewrite {
                key: self.tree.key(*self.last_page),
                before: None,
                after,
            });
        }
        pointers
    }

    /// Brings each of the root's runs back within its capacity.
    fn make_room(&mut self, root: &mut Page) {
        let mut level = 0;
        while level <= root.pointers.len() {
            let pointers = self.move_lower_part(level, root.run_mut(level));
            level += 1;
            if !pointers.is_empty() {
                root.run_mut(level).extend(pointers);
            }
        }
        while root.pointers.pop_if(|run| run.is_empty()).is_some() {}
    }
}
