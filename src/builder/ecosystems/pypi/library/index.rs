//! A simple index, as a library's source.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::needs::{Reader, those};
use super::{Described, METADATA, PypiLibrary};
use crate::builder::ecosystem::Resolver;
use crate::builder::ecosystems::pypi::archive::{self, Metadata, Needs};
use crate::builder::ecosystems::pypi::pep::{self, FileName, Name};
use crate::builder::ecosystems::pypi::target::Picker;
use crate::builder::ecosystems::pypi::{index_page, wants};
use crate::builder::fetch::{Answer, Wanted};
use crate::builder::library::{Build, Catalog, Entry, File, Offer, Pages, Source, Standing, Targets};
use crate::builder::model::{Checksum, PublicUrl};
use crate::builder::toolkit::pin;
use crate::console::{Error, Result, Upstream, units};
use crate::format::{BlobRef, Time};

const SERIAL: &str = "x-pypi-last-serial";
const METADATA_BYTES: u64 = 16 << 20;
/// How many sets of files have their targets remembered.
const REMEMBERED: usize = 20_000;

pub struct Index<'a> {
    library: &'a PypiLibrary,
    address: &'a PublicUrl,
    resolver: &'a Resolver<'a>,
    pages: Pages,
    chooser: Chooser<'a>,
    needs: Reader<'a>,
    /// The size of the files that had to be downloaded to be read.
    downloaded: u64,
}

/// Finds the targets that would pick each file of a version.
struct Chooser<'a> {
    library: &'a PypiLibrary,
    picker: Picker,
    /// By the files' tags and Pythons, which most versions share with others.
    known: HashMap<String, Vec<Targets>>,
}

/// A file whose metadata has not been read.
#[derive(Serialize, Deserialize)]
struct Unread {
    url: PublicUrl,
    checksum: Option<Checksum>,
    size: Option<u64>,
    has_metadata: bool,
    python: Option<String>,
    yanked: Option<String>,
}

/// One build to describe.
struct Question {
    /// Of its package, and within that.
    positions: (usize, usize),
    project: Name,
    build: Build,
    file: Unread,
}

impl Chooser<'_> {
    fn targets(&mut self, project: &Name, files: &[wants::File]) -> &[Targets] {
        if self.known.len() > REMEMBERED {
            self.known.clear();
        }
        let kind = |file: &wants::File| {
            file.name.splitn(3, '-').nth(2).filter(|_| pep::is_wheel(&file.name)).map(String::from)
        };
        let key = format!("{:?}", Vec::from_iter(files.iter().map(|file| (kind(file), &file.requires_python))));
        self.known.entry(key).or_insert_with(|| {
            let mut picked_by = vec![0; files.len()];
            for (number, target) in self.library.targets.iter().enumerate() {
                let fits =
                    |file: &wants::File| file.requires_python.as_ref().is_none_or(|range| target.python.is_in(range));
                let usable = files.iter().enumerate().filter(|(_, file)| fits(file));
                let (positions, names): (Vec<_>, Vec<_>) =
                    usable.filter_map(|(at, file)| Some((at, FileName::read(&file.name, Some(project))?))).unzip();
                self.picker.pick(*target, &names).into_iter().for_each(|at| picked_by[positions[at]] |= 1 << number);
            }
            picked_by
        })
    }

    /// What was read of a file stays, as long as the index says the same of it.
    fn offers(&mut self, project: &Name, files: Vec<wants::File>, earlier: Vec<Offer>) -> Result<Vec<Offer>> {
        let described = earlier.into_iter().filter(Offer::is_described);
        let mut earlier: HashMap<_, _> = described.map(|offer| (offer.build.variant.clone(), offer)).collect();
        let mut versions = BTreeMap::<_, Vec<_>>::new();
        for (version, file) in files.into_iter().filter_map(|file| Some((file.version(project)?, file))) {
            versions.entry(version).or_default().push(file);
        }
        let mut offers = Vec::new();
        for (version, mut files) in versions.into_iter().rev() {
            let is_yanked = files.iter().all(|file| file.is_yanked);
            files.retain(|file| file.is_yanked == is_yanked);
            files.sort_by(|a, b| (!pep::is_wheel(&a.name), &a.name).cmp(&(!pep::is_wheel(&b.name), &b.name)));
            files.dedup_by(|a, b| a.name == b.name);
            let standing = match (is_yanked, version.any_prerelease()) {
                (true, _) => Standing::Yanked,
                (_, true) => Standing::Unusual,
                _ => Standing::Usual,
            };
            let targets = self.targets(project, &files);
            for (file, targets) in files.into_iter().zip(targets.iter().copied()).filter(|(_, targets)| *targets != 0) {
                let wants::File { name, url: Some(url), checksum, size, has_metadata, requires_python: python, .. } =
                    file
                else {
                    continue;
                };
                let unread =
                    Unread { url, checksum, size, has_metadata, python, yanked: is_yanked.then_some(file.why_yanked) };
                let released = file.released.map(Time::unix);
                offers.push(
                    match earlier
                        .remove(&name)
                        .filter(|offer| unread.is_same_as(offer) && offer.build.released == released)
                    {
                        Some(mut offer) => {
                            offer.build.targets &= targets;
                            offer
                        }
                        None => {
                            let build = Build {
                                version: version.to_string(),
                                variant: name,
                                targets,
                                released,
                                standing,
                                ..Build::default()
                            };
                            Offer::undescribed(build, size, &unread)?
                        }
                    },
                );
            }
        }
        Ok(offers)
    }
}

impl Unread {
    fn is_same_as(&self, offer: &Offer) -> bool {
        let Ok(Entry::<Described> { files, facts, .. }) = serde_json::from_str(&offer.body) else { return false };
        let is_same_file =
            |file: &File| file.url.as_ref() == Some(&self.url) && self.checksum.is_none_or(|own| own == file.checksum);
        files.first().is_some_and(is_same_file) && facts.yanked == self.yanked
    }
}

/// The projects on an index's root page, with the serial of each where it has that.
fn projects(body: &[u8]) -> Result<Vec<(Name, Option<u64>)>> {
    #[derive(Deserialize)]
    struct Root {
        projects: Vec<Listed>,
    }

    #[derive(Deserialize)]
    struct Listed {
        name: String,
        #[serde(rename = "_last-serial")]
        serial: Option<u64>,
    }

    let (text, _) = encoding_rs::UTF_8.decode_with_bom_removal(body);
    if text.trim_start().starts_with('{') {
        let Root { projects } = serde_json::from_str(&text).map_err(Error::failed)?;
        return Ok(projects
            .into_iter()
            .filter_map(|Listed { name, serial }| Some((name.parse().ok()?, serial)))
            .collect());
    }
    let texts = text.split("</a>").filter_map(|link| Some(link.rsplit_once('>')?.1));
    Ok(texts.filter_map(|name| Some((name.trim().trim_end_matches('/').parse().ok()?, None))).collect())
}

impl<'a> Index<'a> {
    pub fn new(library: &'a PypiLibrary, address: &'a PublicUrl, resolver: &'a Resolver<'a>) -> Self {
        let chooser = Chooser { library, picker: Picker::default(), known: HashMap::new() };
        Self {
            library,
            address,
            resolver,
            pages: Pages::default(),
            chooser,
            needs: Reader::new(&library.targets),
            downloaded: 0,
        }
    }

    fn offer(&mut self, question: &Question, files: Vec<File>, metadata: &Metadata, needs: &Needs) -> Result<Offer> {
        let (Question { build, file, .. }, python) = (question, needs.python.as_ref());
        let fitting = python
            .filter(|own| Some(*own) != file.python.as_ref())
            .map(|range| those(&self.library.targets, |target| target.python.is_in(range)));
        let build = Build { targets: build.targets & fitting.unwrap_or(Targets::MAX), ..build.clone() };
        let own =
            [("Requires-Python", file.python.clone().or(python.cloned())), ("License-Expression", metadata.license())];
        let own = own
            .into_iter()
            .filter_map(|(field, value)| Some(format!("{field}: {}\n", value?.replace(char::is_control, " "))));
        let metadata = metadata.only(&["Name", "Summary", "Requires-Dist"]) + &String::from_iter(own);
        match self.needs.of(needs) {
            Ok(needs) => Offer::new(build, &needs, files, Described { metadata, yanked: file.yanked.clone() }),
            Err(fault) => Ok(Offer::flawed(build, format_args!("one of its requirements cannot be read: {fault}"))),
        }
    }

    /// For wheels whose metadata the index serves. `None` for one whose metadata is not there after all.
    fn ask_for_metadata(&mut self, questions: &[&Question]) -> Result<Vec<Result<Option<Offer>>>> {
        let address = |question: &&Question| format!("{}{METADATA}", question.file.url).parse().map_err(Error::failed);
        let (urls, fetcher) =
            (questions.iter().map(address).collect::<Result<Vec<PublicUrl>>>()?, self.resolver.fetcher);
        let requests = urls.iter().map(|url| crate::builder::fetch::Request::from(url).up_to(METADATA_BYTES));
        fetcher.keeping(|keep| {
            fetcher.documents(requests, |at, answer| {
                let question @ Question { build, file, .. } = questions[at];
                let (metadata, checksum) = match (answer, file.checksum) {
                    (Ok(Some(Answer { body, .. })), Some(checksum)) => (Metadata(body), checksum),
                    (Err(error), _) if !matches!(error.upstream(), Some(Upstream::Declined(_))) => return Err(error),
                    _ => return Ok(None),
                };
                if metadata.get("Name").and_then(|name| name.parse().ok()).as_ref() != Some(&question.project) {
                    return Ok(None);
                }
                let (BlobRef { sha256, size }, name) = (keep(&metadata.0)?, &build.variant);
                let wheel = File { name: name.clone(), checksum, size: file.size, url: Some(file.url.clone()) };
                let apart = File {
                    name: format!("{name}{METADATA}"),
                    checksum: Checksum::Sha256(sha256),
                    size: Some(size),
                    url: Some(urls[at].clone()),
                };
                self.offer(question, vec![wheel, apart], &metadata, &Needs::of_wheel(&metadata)).map(Some)
            })
        })
    }

    fn download(&mut self, questions: Vec<&Question>) -> Result<Vec<Result<Offer>>> {
        let (Resolver { project, fetcher, .. }, upstreams) = (self.resolver, &self.library.upstreams);
        self.downloaded =
            questions.iter().filter_map(|question| question.file.size).fold(self.downloaded, u64::saturating_add);
        if let Some(budget) = project.budget.filter(|budget| self.downloaded > *budget) {
            let (bytes, budget) = (units::bytes(self.downloaded), units::bytes(budget));
            return Err(Error::refused(format!(
                "{bytes} of its files must be downloaded to be read, which is over the `budget` of {budget}"
            ))
            .hint("narrow it with `exclude`, `versions` or `max-file-size`, or raise `budget`"));
        }
        let wanted = |Question { build, file, .. }: &&Question| {
            let local = file.checksum.and_then(|_| upstreams.in_pips_cache(&file.url)).into_iter().collect();
            Wanted { name: build.variant.clone(), checksum: file.checksum, size: file.size, local, ..Wanted::default() }
        };
        let address = self.address;
        let locate = |Question { project, build, file, .. }: &&Question| {
            Ok(upstreams.locate_on(
                address,
                project,
                &wants::File { name: build.variant.clone(), ..wants::File::at(file.url.clone()) },
            ))
        };
        let mut offers = Vec::new();
        for (question, blob) in pin::fetch(fetcher, questions, wanted, locate)? {
            let (name, blobs) = (&question.build.variant, fetcher.blobs());
            let read = |blob| {
                Ok((
                    blob,
                    archive::metadata(name, blobs.open(blob)?).ok().flatten(),
                    Needs::read(name, blobs.open(blob)?)?,
                ))
            };
            offers.push(match blob.and_then(read) {
                Ok((blob, metadata, needs)) => {
                    let checksum = question.file.checksum.unwrap_or(Checksum::Sha256(blob.sha256));
                    let file = File {
                        name: name.clone(),
                        checksum,
                        size: Some(blob.size),
                        url: Some(question.file.url.clone()),
                    };
                    self.offer(question, vec![file], &metadata.unwrap_or_default(), &needs)
                }
                Err(error)
                    if error.is_passing()
                        || fetcher.options.offline
                        || error.upstream() == Some(Upstream::Declined(401)) =>
                {
                    Err(error)
                }
                Err(fault) => Ok(Offer::flawed(question.build.clone(), fault)),
            });
        }
        Ok(offers)
    }
}

impl Source for Index<'_> {
    fn targets(&self) -> Vec<String> {
        self.library.targets.iter().map(|target| format!("Python {} on {}", target.python, target.platform)).collect()
    }

    fn names(&mut self, catalog: &mut Catalog) -> Result<Vec<String>> {
        let (address, fetcher) = (self.address, self.resolver.fetcher);
        if fetcher.options.offline {
            return Ok(catalog.names());
        }
        let listed = fetcher.document(index_page::request(address))?.map(|answer| projects(&answer.body)).transpose();
        let listed =
            listed.map_err(|error| error.context(address))?.filter(|listed| !listed.is_empty()).ok_or_else(|| {
                Error::bad_input(format!("a name has `*`, but {address} does not list its projects"))
                    .hint("list the names")
            })?;
        self.pages.listed = listed
            .iter()
            .filter_map(|(name, serial)| Some((name.as_str().into(), (*serial)?.to_string().into())))
            .collect();
        Ok(listed.into_iter().map(|(name, _)| name.to_string()).collect())
    }

    fn load(&mut self, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        let (page_of, secrets) = (|name: &str| self.address.below(name).below(""), &self.resolver.project.secrets);
        let request = |name: &str| Ok(index_page::request(&page_of(name)));
        self.pages.load(names, catalog, self.resolver.fetcher, request, |name, answer, catalog| {
            let serial = answer.headers.get(SERIAL).and_then(|value| Some(value.to_str().ok()?.to_owned()));
            let files = index_page::parse(&page_of(name), Some(answer), secrets)?;
            Ok((self.chooser.offers(&Name::read(name)?, files, catalog.offers(name)?)?, serial))
        })
    }

    fn describe(&mut self, builds: &[(&str, Vec<usize>)], catalog: &mut Catalog) -> Result<()> {
        let mut questions = Vec::new();
        for (package, (name, positions)) in builds.iter().enumerate() {
            let (project, offers) = (Name::read(name)?, catalog.offers(name)?);
            for at in positions {
                let (build, file) =
                    (offers[*at].build.clone(), serde_json::from_str(&offers[*at].body).map_err(Error::failed)?);
                questions.push(Question { positions: (package, *at), project: project.clone(), build, file });
            }
        }
        let is_apart = |Question { build, file, .. }: &&Question| {
            file.has_metadata && file.checksum.is_some() && pep::is_wheel(&build.variant)
        };
        let (apart, mut whole): (Vec<_>, Vec<_>) = questions.iter().partition(is_apart);
        let mut answers = Vec::new();
        for (question, answer) in apart.iter().zip(self.ask_for_metadata(&apart)?) {
            match answer.transpose() {
                Some(answer) => answers.push((question.positions, answer)),
                None => whole.push(question),
            }
        }
        answers.extend(whole.iter().map(|question| question.positions).zip(self.download(whole.clone())?));
        catalog.amend_all(builds, answers)
    }
}
