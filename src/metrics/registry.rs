//! Metrics whose labels are enums, so that a series cannot be picked with a wrong or a missing label.

use std::marker::PhantomData;
use std::ops::Index;

use prometheus::core::Collector;
use prometheus::{Counter, Gauge, Histogram, HistogramOpts, IntCounter, Opts, Result, TextEncoder};
use strum::VariantArray;

/// An enum whose variants are the values of one label.
pub trait Label: Copy + PartialEq + VariantArray + Into<&'static str> {
    const NAME: &str;
}

/// All the labels of a metric: none, one, or a pair.
pub trait Labels: Copy + PartialEq {
    fn all() -> impl Iterator<Item = Self>;

    fn add_to(self, options: Opts) -> Opts;
}

impl Labels for () {
    fn all() -> impl Iterator<Item = Self> {
        std::iter::once(())
    }

    fn add_to(self, options: Opts) -> Opts {
        options
    }
}

impl<L: Label> Labels for L {
    fn all() -> impl Iterator<Item = Self> {
        L::VARIANTS.iter().copied()
    }

    fn add_to(self, options: Opts) -> Opts {
        options.const_label(L::NAME, self.into())
    }
}

impl<A: Labels, B: Labels> Labels for (A, B) {
    fn all() -> impl Iterator<Item = Self> {
        A::all().flat_map(|first| B::all().map(move |second| (first, second)))
    }

    fn add_to(self, options: Opts) -> Opts {
        self.1.add_to(self.0.add_to(options))
    }
}

/// One metric's series. All exist from the start, so that a rate sees its first event and counting
/// takes no lock.
pub struct Family<L, Series>(Vec<Series>, PhantomData<L>);

pub type Counters<L> = Family<L, IntCounter>;
pub type Histograms<L> = Family<L, Histogram>;

impl<L: Labels, Series> Index<L> for Family<L, Series> {
    type Output = Series;

    fn index(&self, labels: L) -> &Series {
        &self.0[L::all().take_while(|&other| other != labels).count()]
    }
}

#[derive(Default)]
pub struct Registry(prometheus::Registry);

impl Registry {
    fn family<L: Labels, Series: Collector + Clone + 'static>(
        &self,
        options: &Opts,
        new: impl Fn(L, Opts) -> Result<Series>,
    ) -> Result<Family<L, Series>> {
        let register = |labels: L| {
            let series = new(labels, labels.add_to(options.clone()))?;
            self.0.register(Box::new(series.clone())).map(|()| series)
        };
        Ok(Family(L::all().map(register).collect::<Result<_>>()?, PhantomData))
    }

    pub fn counters<L: Labels>(&self, name: &str, help: &str) -> Result<Counters<L>> {
        self.family(&Opts::new(name, help), |_, options| IntCounter::with_opts(options))
    }

    pub fn histograms<L: Labels>(
        &self,
        name: &str,
        help: &str,
        bounds: &[f64],
    ) -> Result<Histograms<L>> {
        let new =
            |_, options| Histogram::with_opts(HistogramOpts::from(options).buckets(bounds.into()));
        self.family(&Opts::new(name, help), new)
    }

    /// A counter that is kept elsewhere, with its value for each series.
    pub fn total<L: Labels>(&self, name: &str, help: &str, value: impl Fn(L) -> f64) -> Result<()> {
        let new =
            |labels, options| Counter::with_opts(options).inspect(|it| it.inc_by(value(labels)));
        self.family(&Opts::new(name, help), new).map(drop)
    }

    pub fn gauge<L: Labels>(&self, name: &str, help: &str, value: impl Fn(L) -> f64) -> Result<()> {
        let new = |labels, options| Gauge::with_opts(options).inspect(|it| it.set(value(labels)));
        self.family(&Opts::new(name, help), new).map(drop)
    }

    /// For a label whose one value comes from the settings.
    pub fn gauge_with_label(
        &self,
        name: &str,
        help: &str,
        (label, text): (&str, &str),
        value: f64,
    ) -> Result<()> {
        let options = Opts::new(name, help).const_label(label, text);
        self.family(&options, |(), options| Gauge::with_opts(options).inspect(|it| it.set(value)))
            .map(drop)
    }

    /// In Prometheus's text format.
    pub fn text(&self) -> Result<String> {
        TextEncoder::new().encode_to_string(&self.0.gather())
    }
}
