//! The machines that a snapshot is for, which need not be like the build host.

use std::fmt;
use std::str::FromStr;

use crate::format::text_type;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Os {
    /// Linux with glibc.
    Linux,
    LinuxMusl,
    Macos,
    Windows,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Arch {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Platform {
    pub os: Os,
    pub arch: Arch,
}

impl Platform {
    pub const DEFAULT: Self = Self { os: Os::Linux, arch: Arch::X86_64 };

    fn all() -> impl Iterator<Item = Self> {
        let systems = [Os::Linux, Os::LinuxMusl, Os::Macos, Os::Windows];
        systems.into_iter().flat_map(|os| [Arch::X86_64, Arch::Aarch64].map(|arch| Self { os, arch }))
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arch = match self.arch {
            Arch::X86_64 => "x86_64",
            Arch::Aarch64 => "aarch64",
        };
        match self.os {
            Os::Linux => write!(f, "linux-{arch}"),
            Os::LinuxMusl => write!(f, "linux-{arch}-musl"),
            Os::Macos => write!(f, "macos-{arch}"),
            Os::Windows => write!(f, "windows-{arch}"),
        }
    }
}

impl FromStr for Platform {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let spelled = text.trim().to_ascii_lowercase().replace("amd64", "x86_64").replace("arm64", "aarch64");
        Self::all().find(|platform| platform.to_string() == spelled).ok_or_else(|| {
            let known: Vec<_> = Self::all().map(|platform| platform.to_string()).collect();
            format!("`{text}` is not a platform; choose from {}", known.join(", "))
        })
    }
}

text_type!(Platform);
