//! From one entry of the manifest to a commit, and a SHA-256 for each of its files.

use super::api::{ACCESS_HINT, Api, Commit, Listed};
use super::client::Client;
use super::entry::{Kind, Repo, Selection, is_plain_path};
use super::{File, HuggingFace, Pin};
use crate::builder::ecosystem::Pinned;
use crate::builder::fetch::{Fetcher, Wanted};
use crate::builder::model::{Artifact, Checksum, Place, Purl};
use crate::builder::project::Project;
use crate::builder::toolkit::pin::{self, WrongCopy};
use crate::console::{Error, Result, Status, units};
use crate::format::Digest;

/// The client refuses a larger file over plain HTTP.
const CLIENT_LIMIT: u64 = 50_000_000_000;

pub struct Task<'a> {
    pub selection: &'a Selection,
    pub place: &'a Place,
    pub client: &'a Client,
    pub fetcher: &'a Fetcher<'a>,
    pub project: &'a Project,
}

impl Task<'_> {
    pub fn run(&self, previous: &Pinned<HuggingFace>, pinned: &mut Pinned<HuggingFace>) -> Result<()> {
        let selection = self.selection;
        // A revision keeps its commit when patterns change, and means one commit in all entries.
        let is_same_revision =
            |pin: &&Pin| pin.selection.repo == selection.repo && pin.selection.revision() == selection.revision();
        let kept = previous.shared.entries.iter().filter(is_same_revision).find(|pin| !self.is_too_new(&pin.commit));
        let commit = match pinned.shared.entries.iter().find(is_same_revision).or(kept) {
            Some(pin) => pin.commit.clone(),
            None => self.find_commit()?,
        };
        let unchanged =
            previous.shared.entries.iter().find(|pin| pin.selection == *selection && pin.commit.id == commit.id);
        let (pin, files) = match unchanged {
            Some(pin) => {
                (pin.clone(), previous.artifacts.iter().filter(|(_, file)| pin.holds(file)).cloned().collect())
            }
            None => self.list(commit)?,
        };
        let unmatched = pin.unmatched.iter().map(|pattern| format!("`{pattern}` matches no file of {selection}"));
        pinned.warnings.extend(unmatched);
        for (artifact, file) in &files {
            if let Some(size) = artifact.size.filter(|size| *size > CLIENT_LIMIT) {
                pinned.warnings.push(format!(
                    "{} of {selection} has {}, and the Hub's client refuses a file over 50 GB from a mirror; \
                     fetch it with curl, or carry weights that are split into shards",
                    file.path,
                    units::bytes(size)
                ));
            }
        }
        pinned.shared.entries.push(pin);
        pinned.artifacts.extend(files);
        Ok(())
    }

    fn api(&self) -> Api<'_> {
        let repo = &self.selection.repo;
        Api { endpoint: self.client.endpoint(repo), repo, fetcher: self.fetcher }
    }

    /// Only an entry without a revision leaves the choice to the policy.
    fn is_too_new(&self, commit: &Commit) -> bool {
        self.selection.revision.is_none()
            && commit.time.zip(self.project.policy.released_before).is_some_and(|(time, cut_off)| time >= cut_off)
    }

    fn find_commit(&self) -> Result<Commit> {
        if self.fetcher.options.offline {
            return self.client.cached_commit(self.selection);
        }
        let head = self.api().commit(self.selection.revision())?;
        match self.project.policy.released_before.filter(|_| self.is_too_new(&head)) {
            Some(cut_off) => Ok(self.api().commit_before(&head.id, cut_off)?.unwrap_or(head)),
            None => Ok(head),
        }
    }

    fn list(&self, commit: Commit) -> Result<(Pin, Vec<(Artifact, File)>)> {
        let selection = self.selection;
        // Small files are fetched to be pinned, and what the policy refuses is never fetched.
        let any_file = artifact(&selection.repo, &commit, "", Digest::of(b""), self.place)?;
        if let Some(refusal) = self.project.policy.violation(&any_file) {
            return Err(refusal);
        }
        let all = if self.fetcher.options.offline {
            self.client.cached_files(&selection.repo, &commit.id)
        } else {
            self.api().files(&commit.id)
        }?;
        let taken: Vec<_> = all.iter().filter(|file| selection.takes(&file.path)).collect();
        if taken.is_empty() {
            return Err(Error::failed(format!("none of its {} is selected", units::count(all.len(), "file")))
                .hint("patterns match whole paths, as in `*.json` or `onnx/`"));
        }
        if let Some(file) = taken.iter().find(|file| !is_plain_path(&file.path)) {
            return Err(Error::failed(format!("the path `{}` cannot be served", file.path))
                .hint("leave that file out with `exclude`"));
        }
        let mut files = Vec::new();
        for (listed, sha256) in self.digests(&commit, &taken)? {
            let artifact = Artifact {
                size: Some(listed.size),
                ..artifact(&selection.repo, &commit, &listed.path, sha256, self.place)?
            };
            let (repo, path, oid) = (selection.repo.clone(), listed.path.clone(), listed.oid.clone());
            files.push((artifact, File { repo, commit: commit.id.clone(), path, oid, lfs: listed.lfs.is_some() }));
        }
        let unmatched = selection.include.iter().filter(|pattern| !all.iter().any(|file| pattern.matches(&file.path)));
        let unmatched = unmatched.map(ToString::to_string).collect();
        Ok((Pin { selection: selection.clone(), commit, whole: taken.len() == all.len(), unmatched }, files))
    }

    /// A listing gives the SHA-256 of large files only. The others are fetched, and checked by their git ids.
    fn digests<'f>(&self, commit: &Commit, files: &[&'f Listed]) -> Result<Vec<(&'f Listed, Digest)>> {
        let (mut digests, mut small) = (Vec::new(), Vec::new());
        for file in files.iter().copied() {
            match file.lfs.as_ref().map(|lfs| lfs.oid.parse()) {
                Some(Ok(sha256)) => digests.push((file, sha256)),
                Some(Err(_)) => {
                    return Err(
                        Error::failed(format!("the hub withholds the digest of {}", file.path)).hint(ACCESS_HINT)
                    );
                }
                None => small.push(file),
            }
        }
        let repo = &self.selection.repo;
        let describe = |file: &&Listed| {
            let mut local = self.client.cached_file(repo, &commit.id, &file.path, file.oid.as_str());
            local.extend(self.project.from.iter().map(|folder| folder.join(&file.path)));
            Wanted { size: Some(file.size), local, ..Wanted::default() }
        };
        let locate = |file: &&Listed| Ok((&self.client.file_url(repo, &commit.id, &file.path)).into());
        let check = |file: &&Listed, content| check_id(file, content);
        let mut faults = Vec::new();
        for (file, outcome) in
            pin::fetch_checked(self.fetcher, small, describe, locate, check, WrongCopy::IsAnotherFile)?
        {
            match outcome {
                Ok(blob) => digests.push((file, blob.sha256)),
                // A host that has been given up fails all that is left for one reason.
                Err(error) if error.is_passing() && faults.iter().any(Error::is_passing) => {}
                Err(error)
                    if error.is_passing() || self.fetcher.options.offline || error.status() == Status::Refused =>
                {
                    faults.push(error.context(&file.path))
                }
                Err(error) => faults.push(error.context(&file.path).hint(ACCESS_HINT)),
            }
        }
        faults.sort_by_key(|fault| std::cmp::Reverse(fault.status() as u8));
        let together =
            faults.into_iter().reduce(|first, other| other.hints().iter().fold(first, Error::hint).detail(other));
        together.map_or(Ok(digests), Err)
    }
}

pub fn artifact(repo: &Repo, commit: &Commit, path: &str, sha256: Digest, place: &Place) -> Result<Artifact> {
    let upstream = repo.upstream.as_ref().map(ToString::to_string);
    let qualifiers = [
        Some(("file_name", path)).filter(|_| !path.is_empty()),
        upstream.as_deref().map(|url| ("repository_url", url)),
        (repo.kind == Kind::Dataset).then_some(("type", "dataset")),
    ];
    let qualifiers: Vec<_> = qualifiers.into_iter().flatten().collect();
    let purl = Purl::new("huggingface", &commit.repo.to_string(), commit.id.as_str(), &qualifiers)
        .map_err(|error| error.hint("name the repository with its owner, as OWNER/NAME"))?;
    let name = path.rsplit('/').next().unwrap_or(path);
    Ok(Artifact { released: commit.time, ..Artifact::new(purl, name, Checksum::Sha256(sha256), place) })
}

pub fn check_id(file: &Listed, content: std::fs::File) -> Result<()> {
    if !file.oid.names(file.size, content).map_err(|cause| Error::failed(format!("cannot read it: {cause}")))? {
        return Err(Error::refused(format!("it does not match its git id, {}", file.oid))
            .hint("the hub, or something on the way to it, changed the file; find out why before you go on"));
    }
    Ok(())
}
