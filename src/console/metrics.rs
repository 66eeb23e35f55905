//! Prometheus's text format.

use std::fmt::Display;

use super::{Result, print_raw};

/// Metrics to print. Nothing is escaped, so names, help and labels must be the program's own text, or a channel's name.
#[derive(Default)]
pub struct Metrics(String);

impl Metrics {
    pub fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.add(name, help, [(String::new(), value)]);
    }

    /// A sample for each value of one label.
    pub fn by<K: Display, V: Display>(
        &mut self,
        label: &str,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (K, V)>,
    ) {
        self.add(name, help, samples.into_iter().map(|(key, value)| (format!("{{{label}=\"{key}\"}}"), value)));
    }

    fn add(&mut self, name: &str, help: &str, samples: impl IntoIterator<Item = (String, impl Display)>) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.0 += &format!("# HELP sealift_{name} {help}\n# TYPE sealift_{name} {kind}\n");
        self.0.extend(samples.into_iter().map(|(labels, value)| format!("sealift_{name}{labels} {value}\n")));
    }

    pub fn into_text(self) -> String {
        self.0
    }

    pub fn print(&self) -> Result<()> {
        print_raw(self.0.as_bytes())
    }
}
