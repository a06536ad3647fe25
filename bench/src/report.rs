//! The tables of results, in Markdown.

use std::fmt;

#[derive(Default)]
pub struct Report {
    /// By workload, in the order first measured.
    tables: Vec<(String, Vec<String>)>,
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
        self.add(workload, format!("| {measure} | {} | | |", figure(value)));
    }

    pub fn beside(
        &mut self,
        workload: &str,
        measure: &str,
        value: f64,
        (name, other): (&str, f64),
    ) {
        let [value, ratio, other] = [value, value / other, other].map(figure);
        self.add(workload, format!("| {measure} | {value} | {name}: {other} | {ratio} |"));
    }

    fn add(&mut self, workload: &str, row: String) {
        eprintln!("{row}");
        match self.tables.iter_mut().find(|(name, _)| name == workload) {
            Some((_, rows)) => rows.push(row),
            None => self.tables.push((workload.into(), vec![row])),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (workload, rows) in &self.tables {
            writeln!(
                f,
                "\n### {workload}\n\n| Measure | Fanline | Beside | Ratio |\n|---|---|---|---|"
            )?;
            writeln!(f, "{}", rows.join("\n"))?;
        }
        Ok(())
    }
}
