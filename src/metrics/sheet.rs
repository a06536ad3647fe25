//! Declares metrics, and writes them as Prometheus text.

use prometheus::core::Collector;
use prometheus::{
    CounterVec, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts,
    Registry, Result, TextEncoder,
};

/// A label's name, and every value that it can have.
pub type Label = (&'static str, &'static [&'static str]);

/// Every series exists from the start, so that a rate sees its first event. They come in the order
/// of the labels' values, the last label's changing fastest.
#[derive(Default)]
pub struct Sheet(Registry);

fn combinations(labels: &[Label]) -> Vec<Vec<&'static str>> {
    labels.iter().fold(vec![Vec::new()], |heads, (_, values)| {
        heads
            .iter()
            .flat_map(|head| values.iter().map(|value| [head, &[*value][..]].concat()))
            .collect()
    })
}

fn names(labels: &[Label]) -> Vec<&'static str> {
    labels.iter().map(|&(name, _)| name).collect()
}

impl Sheet {
    fn add<T>(
        &self,
        family: impl Collector + Clone + 'static,
        labels: &[Label],
        series: impl Fn(&[&str]) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.0.register(Box::new(family))?;
        combinations(labels).iter().map(|values| series(values)).collect()
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[Label]) -> Result<Vec<IntCounter>> {
        let family = IntCounterVec::new(Opts::new(name, help), &names(labels))?;
        self.add(family.clone(), labels, |values| family.get_metric_with_label_values(values))
    }

    pub fn histograms(
        &self,
        name: &str,
        help: &str,
        labels: &[Label],
        bounds: &[f64],
    ) -> Result<Vec<Histogram>> {
        let family = HistogramVec::new(
            HistogramOpts::new(name, help).buckets(bounds.into()),
            &names(labels),
        )?;
        self.add(family.clone(), labels, |values| family.get_metric_with_label_values(values))
    }

    /// For figures that are kept elsewhere: a counter if the name ends in `_total`, and else a gauge.
    pub fn readings(
        &self,
        name: &str,
        help: &str,
        labels: &[Label],
        values: impl IntoIterator<Item = f64>,
    ) -> Result<()> {
        let (options, names) = (Opts::new(name, help), names(labels));
        if name.ends_with("_total") {
            let family = CounterVec::new(options, &names)?;
            let series =
                self.add(family.clone(), labels, |it| family.get_metric_with_label_values(it))?;
            series.iter().zip(values).for_each(|(series, value)| series.inc_by(value));
        } else {
            let family = GaugeVec::new(options, &names)?;
            let series =
                self.add(family.clone(), labels, |it| family.get_metric_with_label_values(it))?;
            series.iter().zip(values).for_each(|(series, value)| series.set(value));
        }
        Ok(())
    }

    pub fn reading(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.readings(name, help, &[], [value])
    }

    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.0.gather())
    }
}
