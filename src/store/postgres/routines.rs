//! Generates the branches of `fn_read` and `fn_write` from the declared tables, and packs their arguments.
//!
//! A call has any number of groups, each of which runs one branch for a set of rows. A group is four
//! integers: its branch, its number of rows, and where its values begin in the arrays of numbers and
//! of texts. There they lie column by column, so each column is one slice that `unnest` can take.
//!
//! Plans outlive the statistics that they were made with, so the queries leave the planner one way:
//! `OFFSET 0` keeps a lateral lookup from becoming a join, and `= ANY (ARRAY[x])` in place of `= x`
//! keeps a column in the order, which then only the intended index gives.

use std::sync::LazyLock;

use foldhash::HashMap;
use tokio_postgres::Row;

use crate::store::sql::{self, joined, list, names};
use crate::store::tables::{
    Answer, Change, Column, Kind, Lookup, ORDERS, Operation, Order, Range, TABLES, Table, Value,
};
use crate::store::{Result, StoreError};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Branch {
    LogState,
    Row { table: &'static Table, is_alternate: bool },
    Range(&'static Order),
    Write(&'static Table, Operation),
}

/// The number of each branch.
static BRANCHES: LazyLock<HashMap<Branch, i32>> = LazyLock::new(|| {
    let rows = TABLES.iter().flat_map(|&table| {
        let keys = [Some(false), (!table.alternate_key.is_empty()).then_some(true)];
        keys.into_iter().flatten().map(move |is_alternate| Branch::Row { table, is_alternate })
    });
    let writes = TABLES.iter().flat_map(|&table| {
        let update = (table.columns.len() > table.key_length).then_some(Operation::Update);
        let operations = [Some(Operation::Insert), update, Some(Operation::Delete)];
        operations.into_iter().flatten().map(move |operation| Branch::Write(table, operation))
    });
    let ranges = ORDERS.iter().copied().map(Branch::Range);
    [Branch::LogState].into_iter().chain(rows).chain(ranges).chain(writes).zip(0..).collect()
});

pub fn text() -> String {
    let mut branches: Vec<_> = BRANCHES.iter().map(|(&branch, &number)| (number, branch)).collect();
    branches.sort_unstable_by_key(|&(number, _)| number);
    let (writes, reads): (Vec<_>, Vec<_>) =
        branches.into_iter().partition(|(_, branch)| matches!(branch, Branch::Write(..)));
    include_str!("sql/rows.sql")
        .replace("READ_BODY", include_str!("sql/read_body.sql"))
        .replace("READ_BRANCHES", &binary_search(&reads))
        .replace("WRITE_BRANCHES", &binary_search(&writes))
}

/// Picks a branch by its number. A `CASE` would try them in turn, and PL/pgSQL prepares each of its
/// conditions anew in every transaction.
fn binary_search(branches: &[(i32, Branch)]) -> String {
    match branches.split_at(branches.len() / 2) {
        ([], only) => joined(only, "", |(_, branch)| format!("{};", branch.statement())),
        (lower, upper) => {
            let (middle, lower, upper) = (upper[0].0, binary_search(lower), binary_search(upper));
            format!("IF _branch < {middle} THEN\n{lower}\nELSE\n{upper}\nEND IF;")
        }
    }
}

impl Branch {
    fn of(lookup: &Lookup) -> Self {
        match *lookup {
            Lookup::LogState => Self::LogState,
            Lookup::ByKey(table, _) => Self::Row { table, is_alternate: false },
            Lookup::ByAlternateKey(table, _) => Self::Row { table, is_alternate: true },
            Lookup::Range(range) => Self::Range(range.order),
        }
    }

    /// The kinds of the values that it takes for each row.
    fn inputs(self) -> Vec<Kind> {
        let kinds = |columns: &[Column]| columns.iter().map(|column| column.kind).collect();
        match self {
            Self::LogState => Vec::new(),
            Self::Row { table, is_alternate } => {
                sql::key_columns(table, is_alternate).iter().map(|column| column.kind).collect()
            }
            Self::Range(_) => vec![Kind::Number; 4],
            Self::Write(table, Operation::Delete) => kinds(table.key_columns()),
            Self::Write(table, _) => kinds(table.columns),
        }
    }

    /// The table whose whole rows it returns, if it does.
    fn output(self) -> Option<&'static Table> {
        match self {
            Self::Row { table, .. } => Some(table),
            Self::Range(order) => order.has_whole_rows.then_some(order.table),
            Self::LogState | Self::Write(..) => None,
        }
    }

    /// Its inputs as a table, with the columns `v0`, `v1` and so on, and `given_place`. No declared table may have
    /// a column of one of those names.
    fn given(self) -> String {
        let (inputs, mut numbers, mut texts) = (self.inputs(), 0.., 0..);
        let slices = list(&inputs, |&kind| {
            let (name, column) = match kind {
                Kind::Text => ("_text", texts.next().unwrap_or_default()),
                _ => ("_number", numbers.next().unwrap_or_default()),
            };
            format!("{name}s[{name} + {column} * _rows + 1 : {name} + {} * _rows]", column + 1)
        });
        let columns = list(0..inputs.len(), |n| format!("v{n}"));
        format!("unnest({slices}) WITH ORDINALITY AS given ({columns}, given_place)")
    }

    fn statement(self) -> String {
        let given = self.given();
        let matches = |key: Vec<&Column>| {
            joined(key.iter().zip(0..), " AND ", |(column, n)| format!("{} = v{n}", column.name))
        };
        let whole_rows = |table: &Table, rest: String| {
            let of_kind = |is_text, cast| {
                let columns = table.columns.iter().filter(|it| (it.kind == Kind::Text) == is_text);
                let flag =
                    |column: &Column| if column.kind == Kind::Flag { "::integer" } else { "" };
                format!(
                    "ARRAY[{}]::{cast}[]",
                    list(columns, |it| format!("{}{}", it.name, flag(it)))
                )
            };
            format!(
                "RETURN QUERY SELECT _group, given_place, {}, {} FROM {given},
                    LATERAL (SELECT * FROM fanline.{} WHERE {rest} OFFSET 0) AS stored",
                of_kind(false, "bigint"),
                of_kind(true, "text"),
                table.name
            )
        };
        match self {
            Self::LogState => include_str!("sql/read_state.sql").into(),
            Self::Row { table, is_alternate } => {
                whole_rows(table, matches(sql::key_columns(table, is_alternate)))
            }
            Self::Range(order) => {
                let partition = joined(order.partition, "", |column| {
                    format!("{column} = ANY (ARRAY[v0]) AND ")
                });
                let (range, ordering) =
                    (sql::range_condition(order, "v1", "v2"), sql::ordering(order));
                let rest = format!("{partition}{range} ORDER BY {ordering} LIMIT v3");
                if order.has_whole_rows {
                    return whole_rows(order.table, rest);
                }
                let rows = format!("FROM fanline.{} AS stored WHERE {rest}", order.table.name);
                let columns = list(order.sort, |column| format!("{column}::bigint"));
                let numbers = match order.sort {
                    [_] => format!("SELECT {columns} {rows}"),
                    _ => format!(
                        "SELECT unnest(entry) FROM (SELECT ARRAY[{columns}] {rows}) AS entries (entry)"
                    ),
                };
                format!(
                    "RETURN QUERY SELECT _group, given_place, ARRAY({numbers}), NULL::text[] FROM {given}"
                )
            }
            Self::Write(table, operation) => {
                let (name, key) = (table.name, matches(sql::key_columns(table, false)));
                let value = |(column, n): (&Column, usize)| match column.kind {
                    Kind::Flag => format!("v{n} <> 0"),
                    _ => format!("v{n}"),
                };
                let columns = table.columns.iter().zip(0..);
                match operation {
                    Operation::Insert => format!(
                        "INSERT INTO fanline.{name} ({}) SELECT {} FROM {given}",
                        names(table.columns),
                        list(columns, value)
                    ),
                    Operation::Update => format!(
                        "UPDATE fanline.{name} SET {} FROM {given} WHERE {key}",
                        list(columns.skip(table.key_length), |it| format!(
                            "{} = {}",
                            it.0.name,
                            value(it)
                        ))
                    ),
                    Operation::Delete => {
                        format!("DELETE FROM fanline.{name} USING {given} WHERE {key}")
                    }
                }
            }
        }
    }
}

/// The first three arguments of `fn_read` and `fn_write`.
#[derive(Default)]
pub struct Arguments<'a> {
    pub groups: Vec<i32>,
    pub numbers: Vec<Option<i64>>,
    pub texts: Vec<Option<&'a str>>,
}

impl<'a> Arguments<'a> {
    fn begin_group(&mut self, branch: Branch, rows: usize) {
        let places = [rows, self.numbers.len(), self.texts.len()].map(|it| it as i32);
        self.groups.push(BRANCHES[&branch]);
        self.groups.extend(places);
    }

    fn add_column(&mut self, kind: Kind, values: impl Iterator<Item = &'a Value>) {
        match kind {
            Kind::Text => self.texts.extend(values.map(Value::text)),
            _ => self.numbers.extend(values.map(Value::number)),
        }
    }

    pub fn for_writing(changes: &'a [Change]) -> Self {
        let mut arguments = Self::default();
        for change in changes {
            let (branch, width) =
                (Branch::Write(change.table, change.operation), change.values_per_row());
            arguments.begin_group(branch, change.values.len() / width);
            for (column, kind) in branch.inputs().into_iter().enumerate() {
                arguments.add_column(kind, change.values.iter().skip(column).step_by(width));
            }
        }
        arguments
    }
}

/// Lookups, grouped for one call of `fn_read`.
pub struct Request(Vec<(Branch, Vec<Lookup>)>);

impl Request {
    pub fn new(lookups: impl IntoIterator<Item = Lookup>) -> Self {
        let mut groups = HashMap::<_, Vec<_>>::default();
        for lookup in lookups {
            groups.entry(Branch::of(&lookup)).or_default().push(lookup);
        }
        Self(groups.into_iter().collect())
    }

    pub fn arguments(&self) -> Arguments<'_> {
        let mut arguments = Arguments::default();
        for (branch, lookups) in &self.0 {
            arguments.begin_group(*branch, lookups.len());
            for (column, kind) in branch.inputs().into_iter().enumerate() {
                for lookup in lookups {
                    match lookup {
                        Lookup::ByKey(_, key) | Lookup::ByAlternateKey(_, key) => {
                            arguments.add_column(kind, [&key.0[column]].into_iter());
                        }
                        &Lookup::Range(Range { partition, above, through, limit, .. }) => {
                            arguments
                                .numbers
                                .push(Some([partition, above, through, limit][column]));
                        }
                        Lookup::LogState => {}
                    }
                }
            }
        }
        arguments
    }

    /// Pairs each lookup with its part of what `fn_read` returned.
    pub fn answers(self, rows: &[Row]) -> Result<impl Iterator<Item = (Lookup, Answer)> + use<>> {
        let empty = |(_, lookups): &(Branch, Vec<Lookup>)| vec![Answer::default(); lookups.len()];
        let mut answers: Vec<_> = self.0.iter().map(empty).collect();
        for row in rows {
            let (group, place) = (row.try_get::<_, i32>(0)? as usize, row.try_get::<_, i64>(1)?);
            let answer = answers.get_mut(group).and_then(|it| it.get_mut(place as usize - 1));
            let answer =
                answer.ok_or_else(|| StoreError::new("PostgreSQL answered another lookup"))?;
            let Some(table) = self.0[group].0.output() else {
                answer.numbers = row.try_get(2)?;
                continue;
            };
            let mut numbers = row.try_get::<_, Vec<Option<i64>>>(2)?.into_iter();
            let mut texts = row.try_get::<_, Vec<Option<&str>>>(3)?.into_iter();
            answer.values.extend(table.columns.iter().map(|column| match column.kind {
                Kind::Text => {
                    texts.next().flatten().map_or(Value::Null, |it| Value::Text(it.into()))
                }
                _ => numbers.next().flatten().map_or(Value::Null, Value::Number),
            }));
        }
        Ok(self.0.into_iter().flat_map(|(_, lookups)| lookups).zip(answers.into_iter().flatten()))
    }
}
