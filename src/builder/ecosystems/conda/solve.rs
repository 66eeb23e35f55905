//! Loose specs, solved by micromamba against copies of the indexes that hold only what may be picked.
//!
//! It is never online and installs nothing, so credentials, the policy and earlier pins all stay in our hands.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;
use std::rc::Rc;
use std::{env, fs};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};
use tempfile::TempDir;

use super::address::{Address, FileName, NOARCH};
use super::channels::{self, Channel, Source};
use super::package::{Pin, Row, time};
use super::repodata::{self, Repodata, Upstreams};
use super::wants::{Loose, Spec};
use crate::builder::model::{Missing, Policy, PublicUrl};
use crate::builder::project::Project;
use crate::builder::toolkit::tool;
use crate::console::{Error, IoContext, Result, units};

/// What the solver may pick besides `folders`, in the order in which it is tried.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Offer {
    Kept,
    /// And from upstream, packages of other names.
    KeptAndNew,
    Upstream,
}

pub struct Problem<'a> {
    loose: &'a Loose,
    channels: Vec<Channel>,
    local: &'a [Pin],
    kept: Vec<&'a Pin>,
    policy: &'a Policy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    actions: Actions,
    solver_problems: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Actions {
    #[serde(rename = "LINK")]
    link: Vec<Picked>,
}

#[derive(Deserialize)]
struct Picked {
    url: String,
}

impl<'a> Problem<'a> {
    pub fn new(
        loose: &'a Loose,
        urls: &[PublicUrl],
        local: &'a [Pin],
        previous: &'a [Pin],
        project: &'a Project,
    ) -> Self {
        let folders = local.iter().map(|(_, package)| package.channel.clone());
        let channels = channels::name(folders.chain(urls.iter().cloned().map(Source::Url)), &[]);
        let is_kept = |pin: &&Pin| pin.1.solved && pin.1.channel.url().is_some_and(|url| urls.contains(url));
        Self { loose, channels, local, kept: previous.iter().filter(is_kept).collect(), policy: &project.policy }
    }

    pub fn solve(
        &self,
        subdirs: &[String],
        upstreams: &Upstreams<'_>,
        missing: &mut Vec<Missing>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        'subdirs: for subdir in subdirs {
            let specs = &Vec::from_iter(self.loose.specs.iter().filter(|spec| spec.applies_to(subdir)).cloned());
            // Without an upstream's index nothing new can be solved, but what was pinned may still be enough.
            for offer in [Offer::Kept, Offer::KeptAndNew].into_iter().filter(|_| !self.kept.is_empty()) {
                let dir = self.lay_out(offer, subdir, upstreams)?;
                if let Ok(picked) = self.ask(&dir, subdir, specs)? {
                    rows.extend(self.rows(&picked, offer, upstreams)?);
                    continue 'subdirs;
                }
            }
            if self.kept.iter().any(|(_, package)| package.subdir == *subdir) {
                warnings.push(format!("conda: the earlier pins for {subdir} do not fit, so all were solved anew"));
            }
            let dir = self.lay_out(Offer::Upstream, subdir, upstreams)?;
            let mut picked = self.ask(&dir, subdir, specs)?.unwrap_or_default();
            if picked.is_empty() {
                let before = missing.len();
                for spec in specs {
                    match self.ask(&dir, subdir, std::slice::from_ref(spec))? {
                        Ok(more) => picked.extend(more),
                        Err(reason) => missing.push(Missing::new(&spec.text, [&spec.place], reason)),
                    }
                }
                if missing.len() == before {
                    warnings.push(format!(
                        "conda: the specs of {} do not fit one {subdir} environment; each is carried on its own",
                        self.loose.place
                    ));
                }
            }
            let solved = self.rows(&picked, Offer::Upstream, upstreams)?;
            warnings.extend(self.passed_over(&solved, subdir, upstreams)?);
            rows.extend(solved);
        }
        Ok(rows)
    }

    /// A warning if later builds of what was picked are written in a syntax that micromamba may not have read.
    fn passed_over(&self, rows: &[Row], platform: &str, upstreams: &Upstreams<'_>) -> Result<Option<String>> {
        let picked = rows.iter().filter_map(|row| Some((FileName::parse(&row.address.file).ok()?.name, row)));
        let picked: BTreeMap<_, _> = picked.collect();
        let mut later = BTreeSet::new();
        for url in self.channels.iter().filter_map(|channel| channel.source.url()) {
            for index in [upstream_index(upstreams, url, NOARCH)?, upstream_index(upstreams, url, platform)?] {
                for (file, record) in index.records() {
                    let Some(row) = FileName::parse(file).ok().and_then(|file| picked.get(file.name)) else { continue };
                    let is_later = || index.record(file).and_then(|record| record.built()) > row.record.built();
                    if repodata::has_new_syntax(record.get()) && self.allows(file, record) && is_later() {
                        later.insert(file.to_owned());
                    }
                }
            }
        }
        Ok(later.first().map(|first| {
            format!(
                "conda: micromamba took earlier builds in place of {} with conditional or optional dependencies, such \
                 as {first}; a lock from a client that reads those can name them",
                units::count(later.len(), "file")
            )
        }))
    }

    /// Writes the channels as the solver is to see them.
    fn lay_out(&self, offer: Offer, platform: &str, upstreams: &Upstreams<'_>) -> Result<TempDir> {
        let dir = tool::scratch()?;
        let kept = self.kept.iter().copied().filter(|_| offer != Offer::Upstream);
        let kept: Vec<_> = kept.filter(|(_, package)| [platform, NOARCH].contains(&package.subdir.as_str())).collect();
        let name_of = |file| FileName::parse(file).ok().map(|file| file.name);
        let kept_names: BTreeSet<_> = kept.iter().map(|(artifact, _)| name_of(&artifact.name)).collect();
        for (channel, subdir) in self.channels.iter().flat_map(|channel| [(channel, NOARCH), (channel, platform)]) {
            let index = match channel.source.url().filter(|_| offer != Offer::Kept) {
                Some(url) => upstream_index(upstreams, url, subdir)?,
                None => Rc::default(),
            };
            let pins = self.local.iter().chain(kept.iter().copied());
            let pins = pins.filter(|(_, package)| package.channel == channel.source && package.subdir == subdir);
            let pins = pins.filter_map(|(it, package)| Some((&*it.name, to_raw_value(package.record.fields()).ok()?)));
            let pins: Vec<_> = pins.collect();
            let is_new = |file| !FileName::parse(file).is_ok_and(|file| kept_names.contains(&Some(file.name)));
            let records = index.records().filter(|(file, _)| is_new(file));
            let records = records.chain(pins.iter().map(|(file, record)| (*file, &**record)));
            let bytes = repodata::write(subdir, records.filter(|(file, record)| self.allows(file, record)));
            let folder = dir.path().join("channels").join(&channel.name).join(subdir);
            fs::create_dir_all(&folder)
                .and_then(|()| fs::write(folder.join("repodata.json"), bytes))
                .cannot("write in", &folder)?;
        }
        Ok(dir)
    }

    fn allows(&self, file: &str, record: &RawValue) -> bool {
        #[derive(Deserialize)]
        struct Dated {
            timestamp: Value,
        }

        let built = || time(&serde_json::from_str::<Dated>(record.get()).ok()?.timestamp);
        let is_late = self.policy.released_before.is_some_and(|cut_off| built().is_some_and(|it| it >= cut_off));
        let is_denied = |file: FileName<'_>| self.policy.rule_against("conda", file.name, file.version).is_some();
        !is_late && !FileName::parse(file).is_ok_and(is_denied)
    }

    /// Gives `CHANNEL/SUBDIR/FILE` of each pick. The inner error says why there is no solution.
    fn ask(&self, dir: &TempDir, subdir: &str, specs: &[Spec]) -> Result<Result<Vec<String>>> {
        let channels = format!("file://{}/channels", dir.path().display());
        let mut micromamba = Command::new("micromamba");
        micromamba.current_dir(dir).env_clear().env("PATH", env::var_os("PATH").unwrap_or_default());
        micromamba.env("HOME", dir.path()).env("MAMBA_ROOT_PREFIX", dir.path().join("root"));
        for (name, version) in self.loose.virtual_packages(subdir) {
            micromamba.env(format!("CONDA_OVERRIDE_{}", name.to_uppercase()), version);
        }
        micromamba.args(["create", "--no-rc", "--dry-run", "--json", "--yes", "--name", "solve", "--platform", subdir]);
        micromamba.args(["--channel-alias", &channels, "--override-channels"]);
        // A spec such as `defaults::a` names a channel whose address is built into micromamba.
        micromamba.arg("--offline");
        micromamba.args(self.channels.iter().map(|channel| format!("--channel={}", channel.name)));
        micromamba.args(specs.iter().map(|spec| &spec.text));

        // It explains a failure in its JSON, of which a failed run's error has only the end.
        let purpose = format!("solve it for {subdir}");
        let said = match tool::run(&mut micromamba, &purpose) {
            Ok(said) => said,
            Err(error) => {
                let Ok(output) = micromamba.output() else { return Err(error) };
                let problems = serde_json::from_slice::<Answer>(&output.stdout).unwrap_or_default().solver_problems;
                let explained = problems.iter().fold(Error::failed(format!("cannot {purpose}")), Error::detail);
                let hint = "check the spec, `channels` and `virtual-packages` in `[conda]`, and what `[policy]` allows";
                return Ok(Err(if problems.is_empty() { error } else { explained }.hint(hint)));
            }
        };
        let unreadable =
            |what: &dyn std::fmt::Display| Error::failed(format!("cannot read micromamba's answer: {what}"));
        let answer: Answer = serde_json::from_slice(&said).map_err(|cause| unreadable(&cause))?;
        let paths = answer.actions.link.iter().map(|Picked { url }| {
            let decoded = percent_decode_str(url).decode_utf8_lossy();
            decoded.strip_prefix(&format!("{channels}/")).map(String::from).ok_or_else(|| unreadable(url))
        });
        paths.collect::<Result<_>>().map(Ok)
    }

    fn rows(&self, picked: &[String], offer: Offer, upstreams: &Upstreams<'_>) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for path in picked {
            let unknown = || Error::failed(format!("micromamba picked {path}, which no channel has"));
            let [file, subdir, name] = path.rsplitn(3, '/').collect::<Vec<_>>()[..] else { return Err(unknown()) };
            let source = &self.channels.iter().find(|channel| channel.name == name).ok_or_else(unknown)?.source;
            // What is in a folder is carried anyway.
            let Some(channel) = source.url() else { continue };
            let address = Address { channel: channel.clone(), subdir: subdir.into(), file: file.into() };
            let is_it = |pin: &&&Pin| pin.0.name == file && pin.1.subdir == subdir && pin.1.channel == *source;
            let (url, record) = match self.kept.iter().find(is_it).filter(|_| offer != Offer::Upstream) {
                Some((artifact, package)) => (artifact.url.clone().ok_or_else(unknown)?, package.record.clone()),
                None => {
                    let index = upstream_index(upstreams, channel, subdir)?;
                    (upstreams.tokens.conceal(&index.url_of(&address)), index.record(file).ok_or_else(unknown)?)
                }
            };
            let name = FileName::parse(file)?.name;
            let spec = self.loose.specs.iter().find(|spec| spec.name().eq_ignore_ascii_case(name));
            let place = spec.map_or(&self.loose.place, |spec| &spec.place).clone();
            let why = spec.is_none().then(|| "a dependency".into());
            rows.push(Row { address, url, record, place, solved: true, why });
        }
        Ok(rows)
    }
}

/// A channel need not have every platform, but one without `noarch` is no channel.
fn upstream_index(upstreams: &Upstreams<'_>, channel: &PublicUrl, subdir: &str) -> Result<Rc<Repodata>> {
    match upstreams.index(channel, subdir).map_err(|error| error.context(format_args!("the index of {channel}")))? {
        None if subdir == NOARCH => {
            Err(Error::failed(format!("{channel} is not a conda channel: it has no noarch/repodata.json"))
                .hint("`upstream` in `[conda]` is one channel's address, or with `channels`, the address above them"))
        }
        index => Ok(index.unwrap_or_default()),
    }
}
