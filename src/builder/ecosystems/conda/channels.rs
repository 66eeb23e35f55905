//! Where packages came from, and the name under which each source is served.

use serde::{Deserialize, Serialize};

use crate::builder::model::PublicUrl;
use crate::format::Digest;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    /// A remote channel. The URL has its final slash.
    Url(PublicUrl),
    /// A local channel, by its path from the manifest's folder.
    Folder(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Channel {
    /// What follows `conda/` in its path, and `-c` in a command.
    pub name: String,
    pub source: Source,
}

impl Source {
    pub fn url(&self) -> Option<&PublicUrl> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }

    fn text(&self) -> String {
        match self {
            Self::Url(url) => format!("{}/{}", url.host(), url.path()),
            Self::Folder(path) => path.clone(),
        }
    }

    /// What people call it: its last part, with its label if it has one.
    pub fn usual_name(&self) -> String {
        let text = self.text().replace(|c: char| !c.is_ascii_alphanumeric() && !"/._".contains(c), "-");
        let parts: Vec<_> = text.split('/').filter(|part| !part.trim_matches('.').is_empty()).collect();
        match parts[..] {
            [.., owner, "label", label] => format!("{owner}/label/{label}"),
            [.., last] => last.into(),
            [] => "local".into(),
        }
    }
}

/// Names each source once, in order. A source keeps its earlier name, and two never share one.
pub fn name(sources: impl IntoIterator<Item = Source>, earlier: &[Channel]) -> Vec<Channel> {
    let mut distinct = Vec::new();
    for source in sources {
        if !distinct.contains(&source) {
            distinct.push(source);
        }
    }
    let earlier: Vec<_> = earlier.iter().filter(|channel| distinct.contains(&channel.source)).collect();
    let mut channels: Vec<Channel> = Vec::new();
    for source in distinct {
        let usual = source.usual_name();
        let name = match earlier.iter().find(|channel| channel.source == source) {
            Some(channel) => channel.name.clone(),
            None if channels.iter().chain(earlier.iter().copied()).all(|other| other.name != usual) => usual,
            None => {
                let whole = source.url().map_or_else(|| source.text(), ToString::to_string);
                format!("{usual}-{}", &Digest::of(whole.as_bytes()).short()[..8])
            }
        };
        channels.push(Channel { name, source });
    }
    channels
}
