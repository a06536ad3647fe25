//! The tables of results, in Markdown.

use std::fmt;

use crate::chart::Panel;

const COMPARISON: [&str; 3] = ["Fanline", "Beside", "Ratio"];

#[derive(Default)]
pub struct Report {
    /// Each head with its rows, in the order first measured.
    tables: Vec<(String, Vec<String>)>,
    pub panels: Vec<Panel>,
}

/// Three digits that matter, with commas between thousands.
pub fn figure(value: f64) -> String {
    if value < 100.0 {
        return format!("{value:.*}", if value < 10.0 { 2 } else { 1 });
    }
    let unit = 10_f64.powf(value.log10().floor() - 2.0);
    let digits = format!("{:.0}", (value / unit).round() * unit).into_bytes();
    digits.rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

impl Report {
    pub fn alone(&mut self, workload: &str, measure: &str, value: f64) {
        self.add(workload, &COMPARISON, format!("| {measure} | {} | | |", figure(value)));
    }

    pub fn beside(
        &mut self,
        workload: &str,
        measure: &str,
        value: f64,
        (name, other): (&str, f64),
    ) {
        let [value, ratio, other] = [value, value / other, other].map(figure);
        self.add(
            workload,
            &COMPARISON,
            format!("| {measure} | {value} | {name}: {other} | {ratio} |"),
        );
    }

    /// One value for each column.
    pub fn across(&mut self, table: &str, columns: &[&str], label: &str, values: &[f64]) {
        let cells: Vec<_> = values.iter().copied().map(figure).collect();
        self.add(table, columns, format!("| {label} | {} |", cells.join(" | ")));
    }

    pub fn draw(&mut self, title: &'static str, bars: &[(&'static str, f64)]) {
        self.panels.push(Panel { title, bars: bars.into() });
    }

    fn add(&mut self, table: &str, columns: &[&str], row: String) {
        eprintln!("{row}");
        let rule = "---|".repeat(columns.len());
        let head = format!("| {table} | {} |\n|---|{rule}", columns.join(" | "));
        match self.tables.iter_mut().find(|(known, _)| *known == head) {
            Some((_, rows)) => rows.push(row),
            None => self.tables.push((head, vec![row])),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tables.iter().try_for_each(|(head, rows)| writeln!(f, "\n{head}\n{}", rows.join("\n")))
    }
}
