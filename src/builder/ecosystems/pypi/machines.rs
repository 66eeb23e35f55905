//! Whether a marker holds on any of the machines that a target stands for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use uv_pep508::{MarkerEnvironment, MarkerEnvironmentBuilder, MarkerExpression, MarkerTree, MarkerValueString};

use super::pep::{Marker, Name};
use super::target::{Target, patches};
use crate::builder::model::{Arch, Os, Platform};

#[derive(Clone, Copy)]
pub struct Machines {
    pub target: Target,
    /// `None` means every patch release.
    pub patch: Option<u8>,
    pub has_any_kernel: bool,
}

type ByPatch = Rc<[(u8, MarkerEnvironment)]>;

// A large lock asks the same questions thousands of times.
thread_local! {
    static ENVIRONMENTS: RefCell<HashMap<Target, ByPatch>> = RefCell::default();
    static FOR_ANY_KERNEL: RefCell<HashMap<MarkerTree, MarkerTree>> = RefCell::default();
}

fn environment(target: Target, patch: u8) -> Option<(u8, MarkerEnvironment)> {
    let Platform { os, arch } = target.platform;
    let (os_name, platform_system, sys_platform, platform_release, processors) = match os {
        Os::Linux | Os::LinuxMusl => ("posix", "Linux", "linux", "6.1.0", ["x86_64", "aarch64"]),
        Os::Macos => ("posix", "Darwin", "darwin", "23.0.0", ["x86_64", "arm64"]),
        Os::Windows => ("nt", "Windows", "win32", "11", ["AMD64", "ARM64"]),
    };
    let full = target.python.with_patch(patch).to_string();
    let builder = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: &full,
        os_name,
        platform_machine: processors[usize::from(arch == Arch::Aarch64)],
        platform_python_implementation: "CPython",
        platform_release,
        platform_system,
        platform_version: "",
        python_full_version: &full,
        python_version: &target.python.to_string(),
        sys_platform,
    };
    Some((patch, builder.try_into().ok()?))
}

/// The marker with its conditions on the kernel taken to hold.
fn for_any_kernel(marker: MarkerTree) -> MarkerTree {
    let is_on_kernel = |test: &MarkerExpression| {
        use MarkerValueString::{PlatformRelease, PlatformVersion};
        matches!(test, MarkerExpression::String { key: PlatformRelease | PlatformVersion, .. })
    };
    let options = marker.to_dnf();
    if !options.iter().flatten().any(is_on_kernel) {
        return marker;
    }
    let rest = |tests: Vec<_>| tests.into_iter().filter(|test| !is_on_kernel(test)).map(MarkerTree::expression);
    options
        .into_iter()
        .map(|tests| rest(tests).fold(MarkerTree::TRUE, MarkerTree::and))
        .fold(MarkerTree::FALSE, MarkerTree::or)
}

impl Machines {
    pub fn include(self, Marker(mut marker): Marker, chosen: &[Name]) -> bool {
        fn typed<T: std::str::FromStr>(names: &[Name]) -> Vec<T> {
            names.iter().filter_map(|name| name.as_str().parse().ok()).collect()
        }

        if marker.is_true() {
            return true;
        }
        if self.has_any_kernel {
            marker =
                FOR_ANY_KERNEL.with_borrow_mut(|known| *known.entry(marker).or_insert_with(|| for_any_kernel(marker)));
        }
        let all = || patches().filter_map(|patch| environment(self.target, patch)).collect();
        let all = ENVIRONMENTS.with_borrow_mut(|known| known.entry(self.target).or_insert_with(all).clone());
        let (extras, groups) = (typed(chosen), typed(chosen));
        all.iter().filter(|(patch, _)| self.patch.is_none_or(|only| only == *patch)).any(|(_, machine)| {
            marker.evaluate(machine, &extras)
                || (!chosen.is_empty() && marker.evaluate_pep751(machine, &extras, &groups))
        })
    }
}
