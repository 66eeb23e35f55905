//! What an ecosystem tells `rehearse` about running its client.

use std::path::PathBuf;

/// How an ecosystem's real client installs one input.
pub struct Install {
    /// What is installed, as the user knows it.
    pub subject: String,
    /// Without one, the script runs in an empty folder.
    pub lock: Option<PathBuf>,
    /// The programs to try, each with its script.
    pub ways: Vec<(&'static str, String)>,
    /// The lock's folder must have one of these files, unless there are none.
    pub beside: &'static [&'static str],
    pub programs: Option<&'static str>,
    pub needs_stand_in: bool,
}

impl Install {
    /// Its scripts run in a copy of the lock's folder, with the lock's name in `$lock`.
    pub fn of_lock(subject: String, lock: PathBuf) -> Self {
        Self { lock: Some(lock), ..Self::of_section(subject) }
    }

    /// For what the manifest itself lists. `subject` is like `[npm] packages`.
    pub fn of_section(subject: impl Into<String>) -> Self {
        Self {
            subject: subject.into(),
            lock: None,
            ways: Vec::new(),
            beside: &[],
            programs: None,
            needs_stand_in: false,
        }
    }

    /// Adds a way to do it. The first whose client is on PATH is taken. A script that finds
    /// this host unable to do it, as with a client of the wrong version, calls `unfit REASON`.
    pub fn with(mut self, client: &'static str, script: impl Into<String>) -> Self {
        self.ways.push((client, script.into()));
        self
    }

    /// The client needs one of these files beside the lock.
    pub fn beside(self, names: &'static [&'static str]) -> Self {
        Self { beside: names, ..self }
    }

    /// It installs programs in this folder below the lock's, which the manifest's commands then have on their PATH.
    pub fn programs_in(self, folder: &'static str) -> Self {
        Self { programs: Some(folder), ..self }
    }

    /// The client always goes to the original addresses, so a run without stand-in is not tried.
    pub fn needing_stand_in(self) -> Self {
        Self { needs_stand_in: true, ..self }
    }
}
