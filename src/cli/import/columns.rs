//! Decides which of a file's columns gives which field, in every format.
//!
//! A field is one of Fanline's names, like `follower`. A column is one of the file's, like
//! `Source`. No column is dropped unless the user says so, because it may change what its row
//! means: a follow with `pending` set is only a request.

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;

use super::options::{Assignment, RowOptions};
use super::record::{Cell, MAX_FIELDS, Record};
use super::rows::Kind;

/// How many columns a message lists, and how many bytes of each name.
const MAX_LISTED: usize = 40;
const MAX_NAME_SHOWN: usize = 60;

/// The fields of one kind of import, and the options that say where they come from.
pub struct Columns<'a> {
    kind: Kind,
    /// The columns that `--map` names, each with the index of the field that it gives.
    mapped: Vec<(usize, &'a str)>,
    constants: Record<'a>,
    ignored: Vec<&'a str>,
    options: &'a RowOptions,
}

pub struct Column {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// The column is read into each field whose entry is true.
    Read([bool; MAX_FIELDS]),
    LeftOut,
    Unknown,
    /// The column has the name of a field that `--map` or `--set` already gives.
    Replaced,
    /// An earlier column of the header has the same name.
    Repeated,
}

impl Column {
    pub fn is_read(&self) -> bool {
        matches!(self.role, Role::Read(_))
    }

    pub fn is_refused(&self) -> bool {
        !self.is_read() && self.role != Role::LeftOut
    }

    fn gives(&self, field: usize) -> bool {
        matches!(self.role, Role::Read(fields) if fields[field])
    }
}

impl<'a> Columns<'a> {
    pub fn new(kind: Kind, options: &'a RowOptions) -> Result<Self> {
        let indexed = |option: &str, Assignment { field, value }: &'a Assignment| {
            let index = kind.fields().iter().position(|known| same_name(field, known));
            index.map(|index| (index, value.as_str())).ok_or_else(|| {
                let (noun, fields) = (kind.noun(), kind.fields().join(", "));
                anyhow!(
                    "{option} {field}={value}: the field comes first, and a {noun} has {fields}"
                )
            })
        };
        let mapped: Vec<_> =
            options.map.iter().map(|it| indexed("--map", it)).collect::<Result<_>>()?;
        let mut constants = [None; MAX_FIELDS];
        for assignment in &options.set {
            let (field, value) = indexed("--set", assignment)?;
            ensure!(
                constants[field].is_none() && mapped.iter().all(|(other, _)| *other != field),
                "{} is given by --set, and again by --set or --map",
                assignment.field
            );
            constants[field] = Some(Cell::Literal(value));
        }
        // A whole argument is a name too, so that a column with a comma in its name can be ignored.
        let ignored = options.ignore.iter().flat_map(|list| list.split(',').chain([&**list]));
        Ok(Self { kind, mapped, constants, ignored: ignored.collect(), options })
    }

    /// The columns that `--map` names.
    pub fn mapped(&self) -> impl Iterator<Item = &'a str> {
        self.mapped.iter().map(|(_, column)| *column)
    }

    /// Whether `--map` or `--set` gives any field.
    pub fn has_assignments(&self) -> bool {
        (0..MAX_FIELDS).any(|field| self.is_assigned(field))
    }

    fn is_assigned(&self, field: usize) -> bool {
        self.constants[field].is_some() || self.mapped.iter().any(|(other, _)| *other == field)
    }

    pub fn role(&self, name: &str) -> Role {
        let mut fields = [false; MAX_FIELDS];
        for (field, column) in &self.mapped {
            fields[*field] |= same_name(name, column);
        }
        if fields.contains(&true) {
            return Role::Read(fields);
        }
        let is_among = |names: &[&str]| names.iter().any(|other| same_name(name, other));
        if is_among(&self.ignored) {
            return Role::LeftOut;
        }
        match self.kind.fields().iter().position(|field| same_name(name, field)) {
            Some(field) if self.is_assigned(field) => Role::Replaced,
            Some(field) => {
                fields[field] = true;
                Role::Read(fields)
            }
            None if is_among(self.kind.bookkeeping_columns()) => Role::LeftOut,
            None => Role::Unknown,
        }
    }

    /// Returns the columns of a header. The second column named `Person.id` is called `Person.id#2`,
    /// so that options can tell them apart. A column without a name is left out, because it is a row
    /// number or a margin.
    pub fn header<'n>(&self, names: impl Iterator<Item = &'n str>) -> Vec<Column> {
        let mut counts = HashMap::<Vec<u8>, usize>::default();
        let column = |name: &str| {
            let role = if name.is_empty() { Role::LeftOut } else { self.role(name) };
            let count = counts.entry(folded(name).collect()).or_default();
            *count += 1;
            if *count == 1 || name.is_empty() {
                return Column { name: name.into(), role };
            }
            let name = format!("{name}#{count}");
            let role = match self.role(&name) {
                Role::Unknown if role == Role::LeftOut => Role::LeftOut,
                Role::Unknown => Role::Repeated,
                named_by_option => named_by_option,
            };
            Column { name, role }
        };
        names.map(column).collect()
    }

    /// The required fields that neither these columns nor `--set` give.
    pub fn missing(&self, found: &[Column]) -> impl Iterator<Item = &'static str> {
        let is_given = |field: usize| {
            self.constants[field].is_some() || found.iter().any(|it| it.gives(field))
        };
        let required = self.kind.required_fields().iter().enumerate();
        required.filter(move |(field, _)| !is_given(*field)).map(|(_, name)| *name)
    }

    /// Whether a line with these columns is the header, and not a title above it.
    pub fn is_header(&self, found: &[Column]) -> bool {
        found.iter().any(Column::is_read)
            && self.missing(found).next().is_none()
            && self.mapped().all(|name| found.iter().any(|it| same_name(&it.name, name)))
    }

    /// The error message for a file without a usable header. `found` has the columns of the line that
    /// is most like one.
    pub fn no_header(&self, found: &[Column]) -> String {
        let required = self.kind.required_fields().iter().enumerate();
        let unassigned = required.filter(|(field, _)| !self.is_assigned(*field));
        let mut names: Vec<_> = unassigned.map(|(_, name)| *name).chain(self.mapped()).collect();
        if names.is_empty() {
            names.push("a field");
        }
        self.refusal(&format!("expected a header that names {}", names.join(" and ")), found)
    }

    /// Fails if a column would be dropped without the user asking for that, or if no column gives a
    /// required field.
    pub fn check(&self, found: &[Column]) -> Result<(), String> {
        let problem = match found.iter().find(|column| column.is_refused()) {
            Some(Column { name, role: Role::Replaced }) => {
                format!("the column {name:?} would not be read, as --map or --set gives that field")
            }
            Some(Column { name, role: Role::Repeated }) => {
                let written = name.rsplit_once('#').map_or(&**name, |(written, _)| written);
                format!("the header has the column {:?} twice", shown(written))
            }
            Some(Column { name, .. }) => format!("unknown column {:?}", shown(name)),
            None => match self.missing(found).next() {
                Some(field) => format!("{field}: is missing"),
                None => return Ok(()),
            },
        };
        Err(self.refusal(&problem, found))
    }

    /// Builds an error message from `problem`, and adds what the user needs to solve it: the columns,
    /// the fields and the options that connect them.
    pub fn refusal(&self, problem: &str, found: &[Column]) -> String {
        let refused = found.iter().filter(|it| it.is_refused()).take(MAX_LISTED);
        let refused = refused.map(|it| shown(&it.name)).collect::<Vec<_>>().join(",");
        let ignoring = match refused.replace('\'', r"'\''").as_str() {
            "" => String::new(),
            names => format!(
                ". If the rows mean the same without the other columns, give --ignore '{names}'"
            ),
        };
        format!(
            "{problem}. The columns found are {}, and a {}'s fields are {}. Read a field from a \
             column with --map FIELD=COLUMN, or give it one value with --set FIELD=VALUE{ignoring}",
            list(found.iter().map(|it| &*it.name)),
            self.kind.noun(),
            self.kind.fields().join(", "),
        )
    }

    /// A record that has only the values of `--set`.
    pub fn new_record(&self) -> Record<'a> {
        self.constants
    }

    /// An unquoted cell, as `--null` and `--literal` say to read it.
    pub fn bare<'t>(&self, text: &'t str) -> Option<Cell<'t>> {
        let is_among = |words: &[String]| words.iter().any(|word| word == text.trim());
        if text.is_empty() || is_among(&self.options.null) {
            None
        } else if is_among(&self.options.literal) {
            Some(Cell::Literal(text.trim()))
        } else {
            Some(Cell::Bare(text))
        }
    }

    /// Puts a cell into the fields that its column gives. Several columns may be mapped to one
    /// field, as long as only one of them has a value in each row.
    pub fn fill<'r>(
        &self,
        record: &mut Record<'r>,
        column: &Column,
        cell: Cell<'r>,
    ) -> Result<(), String> {
        for (field, name) in self.kind.fields().iter().enumerate() {
            if column.gives(field) && record[field].replace(cell).is_some() {
                return Err(format!(
                    "{name}: is given twice, the second time as {:?}",
                    column.name
                ));
            }
        }
        Ok(())
    }
}

/// Quotes and joins names for an error message.
pub fn list<'n>(names: impl Iterator<Item = &'n str>) -> String {
    let mut names = names.filter(|name| !name.is_empty());
    let quoted = names.by_ref().take(MAX_LISTED).map(|name| format!("{:?}", shown(name)));
    let listed = quoted.collect::<Vec<_>>().join(", ");
    match names.count() {
        0 if listed.is_empty() => "none".into(),
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// As much of a name as a message shows.
pub fn shown(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_SHOWN)]
}

/// Compares names regardless of ASCII case, and treats blanks and hyphens as underscores. So
/// `Created At` matches `created_at`.
pub fn same_name(one: &str, other: &str) -> bool {
    one == other || folded(one).eq(folded(other))
}

fn folded(name: &str) -> impl Iterator<Item = u8> {
    let fold = |byte: u8| if b" -".contains(&byte) { b'_' } else { byte.to_ascii_lowercase() };
    name.trim().bytes().map(fold)
}
