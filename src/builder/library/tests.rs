//! Choosing, beside trying every combination.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::graph::{Graph, PackageId};
use super::*;
use crate::builder::model::{Place, Policy};
use crate::fuzz::tests::seeded;

const PACKAGES: usize = 5;
const VERSIONS: usize = 3;
const TARGETS: usize = 2;

/// A range is the digits of the versions that it allows.
struct Digits;

impl Rules for Digits {
    fn matcher(builds: &[Build<&str>]) -> impl Fn(&str, &[String]) -> Vec<usize> {
        |range, _| (0..builds.len()).filter(|at| range.contains(builds[*at].version)).collect()
    }

    fn purl(name: &str, version: &str) -> Result<Purl> {
        Purl::new("generic", name, version, &[])
    }
}

/// Each package's versions with their targets and needs, and the number of targets. Like a Python index, it tells needs
/// only when asked.
#[derive(Clone, Debug)]
struct Upstream(Vec<Vec<(Targets, Vec<Need>)>>, usize);

impl Upstream {
    fn build(&self, name: &str, version: usize) -> (Build, &[Need]) {
        let (targets, needs) = &self.0[name.parse::<usize>().unwrap()][version];
        (Build { version: version.to_string(), targets: *targets, ..Build::default() }, needs)
    }

    /// `installed` has each package's version, or `VERSIONS` for none.
    fn is_sound(&self, installed: &[usize], target: Targets) -> bool {
        let has =
            |(name, range): &(String, String)| range.contains(&installed[name.parse::<usize>().unwrap()].to_string());
        let present = || {
            (0..PACKAGES)
                .filter(|package| installed[*package] < VERSIONS)
                .map(|package| (package, &self.0[package][installed[package]]))
        };
        let (mut with_feature, mut active) = (BTreeSet::new(), Vec::new());
        for _ in 0..=PACKAGES {
            let all =
                present().flat_map(|(package, (_, needs))| needs.iter().map(move |need| (package.to_string(), need)));
            active = all
                .filter(|(name, need)| {
                    need.except & target == 0 && (need.when.is_none() || with_feature.contains(name))
                })
                .collect();
            with_feature.extend(
                active.iter().filter(|(_, need)| !need.features.is_empty()).map(|(_, need)| need.options[0].0.clone()),
            );
        }
        present().all(|(_, (targets, _))| targets & target != 0)
            && active.iter().all(|(_, need)| match need.kind {
                Kind::Required => need.options.iter().any(has),
                Kind::Conflict => !need.options.iter().any(has),
                Kind::Limit => {
                    has(&need.options[0]) || installed[need.options[0].0.parse::<usize>().unwrap()] == VERSIONS
                }
                Kind::Wanted => true,
            })
    }

    /// The builds that are in some sound set of allowed ones.
    fn installable(&self, target: Targets, is_allowed: impl Fn(usize, usize) -> bool) -> BTreeSet<(usize, usize)> {
        let base = VERSIONS + 1;
        let sets = (0..base.pow(PACKAGES as u32))
            .map(|number| Vec::from_iter((0..PACKAGES as u32).map(|at| number / base.pow(at) % base)));
        let builds = |set: &Vec<usize>| {
            Vec::from_iter(set.iter().copied().enumerate().filter(|(_, version)| *version < VERSIONS))
        };
        let allowed = sets.filter(|set| builds(set).iter().all(|(package, version)| is_allowed(*package, *version)));
        allowed.filter(|set| self.is_sound(set, target)).flat_map(|set| builds(&set)).collect()
    }
}

impl Source for Upstream {
    fn targets(&self) -> Vec<String> {
        (0..self.1).map(|target| target.to_string()).collect()
    }

    fn load(&mut self, names: &[&str], catalog: &mut Catalog) -> Result<()> {
        let offers = |name| {
            Vec::from_iter(
                (0..VERSIONS).map(|version| Offer::undescribed(self.build(name, version).0, None, &()).unwrap()),
            )
        };
        names.iter().try_for_each(|name| catalog.put(name, "", &offers(name)))
    }

    fn describe(&mut self, builds: &[(&str, Vec<usize>)], catalog: &mut Catalog) -> Result<()> {
        let mut answers = Vec::new();
        for (package, (name, positions)) in builds.iter().enumerate() {
            for at in positions {
                let (build, needs) = self.build(name, *at);
                answers.push(((package, *at), Offer::new(build, needs, Vec::new(), ())));
            }
        }
        catalog.amend_all(builds, answers)
    }
}

fn need() -> impl Strategy<Value = Need> {
    let option = (0..PACKAGES, "0?1?2?").prop_map(|(package, range)| (package.to_string(), range));
    (0..8_usize, prop::collection::vec(option, 2), any::<(bool, bool)>(), 0..6_u64).prop_map(
        |(shape, mut options, (asks, is_optional), except)| {
            let kind = [Kind::Conflict, Kind::Limit, Kind::Wanted].get(shape).copied().unwrap_or_default();
            options.truncate(if [0, 3].contains(&shape) { 2 } else { 1 });
            let features = Vec::from_iter((asks && shape > 3).then(|| "more".to_owned()));
            Need {
                kind,
                options,
                features,
                when: (is_optional && shape > 5).then(|| "more".into()),
                except: except.saturating_sub(3),
            }
        },
    )
}

fn upstream() -> impl Strategy<Value = Upstream> {
    let build = (prop::sample::select(vec![1, 2, 3, 3, 3]), prop::collection::vec(need(), 0..3));
    prop::collection::vec(prop::collection::vec(build, VERSIONS), PACKAGES)
        .prop_map(|packages| Upstream(packages, TARGETS))
}

/// Mostly what the shortcut can solve, with cycles, features and old versions that others insist on.
fn easy_upstream() -> impl Strategy<Value = Upstream> {
    const PACKAGES: usize = 12;

    let range = prop::sample::select(vec!["012", "012", "012", "012", "01", "0", "0", "12", "2"]);
    let easy = (0..PACKAGES, range, any::<bool>(), 0..4).prop_map(|(package, range, asks, when)| Need {
        features: Vec::from_iter(asks.then(|| "more".to_owned())),
        when: (when == 0).then(|| "more".into()),
        ..Need::new(Kind::Required, package.to_string(), range)
    });
    let needs = prop::collection::vec(prop_oneof![12 => easy, 1 => need()], 0..3);
    let build = (prop_oneof![20 => Just(3), 1 => 0..3_u64], needs);
    prop::collection::vec(prop::collection::vec(build, VERSIONS), PACKAGES)
        .prop_map(|packages| Upstream(packages, TARGETS))
}

/// Gives the graph, and its packages in the upstream's order.
fn choose(mut upstream: Upstream, named: usize, versions: Option<usize>) -> (Graph, Vec<PackageId>) {
    let mut settings = Settings {
        names: Default::default(),
        exclude: Default::default(),
        versions,
        since: None,
        max_file_size: None,
        extras: true,
        place: Place { file: "test".into(), line: None },
    };
    settings.names.exact.extend((0..named).map(|package| package.to_string()));
    let (dir, policy) = (tempfile::tempdir().unwrap(), Policy::default());
    let limits = Limits { settings: &settings, policy: &policy, kind: "generic", lost: &Lost::new(), advisories: None };
    let catalog = Catalog::at(dir.path().join("catalog")).unwrap();
    let mut graph = Choice::<Digits>::make("test", &mut upstream, catalog, limits).unwrap().graph;
    let ids = Vec::from_iter((0..upstream.0.len()).map(|package| graph.package_id(&package.to_string()).unwrap()));
    (graph, ids)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn the_shortcut_carries_what_the_search_alone_does(upstream in easy_upstream(), named in 1..12_usize) {
        let carried = |targets| {
            let (graph, ids) = choose(Upstream(upstream.0.clone(), targets), named, None);
            let of_package = |id| graph.builds_of(id).map(|build| graph.node(build).asked() & graph.node(build).usable());
            Vec::from_iter(ids.into_iter().map(|id| Vec::from_iter(of_package(id).enumerate().filter(|(_, on)| *on != 0))))
        };
        // No build is for the further target, so none is the same on all.
        prop_assert_eq!(carried(TARGETS), carried(TARGETS + 1));
    }

    #[test]
    fn all_that_is_carried_installs_and_nothing_that_installs_is_left_out(upstream in upstream()) {
        let (graph, ids) = choose(upstream.clone(), 2, Some(1));
        for target in (0..TARGETS).map(|number| 1 << number) {
            let node = |package: usize, version| graph.builds_of(ids[package]).nth(version).map(|build| graph.node(build));
            let is_carried = |package, version| node(package, version).is_some_and(|node| node.asked() & node.usable() & target != 0);
            let all = (0..PACKAGES).flat_map(|package| (0..VERSIONS).map(move |version| (package, version)));
            let carried: BTreeSet<_> = all.clone().filter(|(package, version)| is_carried(*package, *version)).collect();
            prop_assert_eq!(&upstream.installable(target, is_carried), &carried);
            let anywhere = upstream.installable(target, |_, _| true);
            for (package, version) in &anywhere {
                prop_assert!(node(*package, *version).is_none_or(|node| node.usable() & target != 0));
            }
            for named in 0..2 {
                prop_assert!(anywhere.iter().find(|(package, _)| *package == named).is_none_or(|newest| carried.contains(newest)));
            }
        }
    }
}
