//! Facts that come from files and the environment.
//!
//! /proc/sys/net and /proc/self/net follow the reader's network namespace. /sys does not, so it is
//! asked only about hardware, which belongs to the whole machine.

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::facts::{Facts, Setting, Socket, Unread};
use super::netlink::address;
use crate::console::{IoContext, Result};

const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"];
const PROXY_FILES: [&str; 8] = [
    "/etc/environment",
    "/etc/profile",
    "/etc/apt/apt.conf",
    "/etc/dnf/dnf.conf",
    "/etc/pip.conf",
    "/etc/npmrc",
    "/etc/gitconfig",
    "/etc/wgetrc",
];
const PROXY_FOLDERS: [&str; 3] = ["/etc/environment.d", "/etc/profile.d", "/etc/apt/apt.conf.d"];
const RADIO_CLASSES: [(&str, &str); 6] = [
    ("ieee80211", "Wi-Fi device"),
    ("bluetooth", "Bluetooth device"),
    ("wwan", "mobile modem"),
    ("ieee802154", "802.15.4 device"),
    ("nfc", "NFC device"),
    ("rfkill", "radio switch"),
];

pub fn gather(facts: &mut Facts) -> Result<()> {
    facts.forwarding = forwarding()?;
    facts.sockets = sockets()?;
    devices(facts);
    for path in RESOLVER_FILES {
        facts.resolvers.extend(settings(Path::new(path), nameserver, &mut facts.unread));
    }
    for (name, value) in env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        let source = format!("the environment variable {name}");
        facts.proxies.extend(proxy_value(&name, &value).map(|value| Setting { source, value }));
    }
    let mut paths = Vec::from(PROXY_FILES.map(PathBuf::from));
    for folder in PROXY_FOLDERS {
        match entries(Path::new(folder)) {
            Ok(entries) => paths.extend(entries.into_iter().filter(|path| path.is_file())),
            Err(cause) => facts.unread.push(Unread::Settings(format!("{folder}: {cause}"))),
        }
    }
    for path in paths {
        facts.proxies.extend(settings(&path, proxy, &mut facts.unread));
    }
    Ok(())
}

fn empty_if_absent<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(cause) })
}

fn read(path: &Path) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&empty_if_absent(fs::read(path))?).into_owned())
}

fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = empty_if_absent(listed)?;
    paths.sort();
    Ok(paths)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn forwarding() -> Result<Vec<String>> {
    // IPv6 may be absent. If IPv4's settings are missing too, finding no forwarding below would prove nothing.
    let required = Path::new("/proc/sys/net/ipv4/conf");
    fs::metadata(required).cannot("read", required).map_err(|error| error.hint("mount /proc, and audit again"))?;
    let mut on = Vec::new();
    for (family, switch) in [("ipv4", "forwarding"), ("ipv6", "forwarding"), ("ipv6", "force_forwarding")] {
        let folder = Path::new("/proc/sys/net").join(family).join("conf");
        let mut scopes = Vec::new();
        for scope in entries(&folder).cannot("list", &folder)? {
            let path = scope.join(switch);
            if !matches!(read(&path).cannot("read", &path)?.trim(), "" | "0") {
                scopes.push(file_name(&scope).replace('.', "/"));
            }
        }
        // Writing to `all` writes to every other, so it alone needs naming.
        if scopes.iter().any(|scope| scope == "all") {
            scopes.retain(|scope| scope == "all");
        }
        on.extend(scopes.iter().map(|scope| format!("net.{family}.conf.{scope}.{switch}")));
    }
    Ok(on)
}

fn sockets() -> Result<Vec<Socket>> {
    let mut sockets = Vec::new();
    for table in ["tcp", "tcp6", "udp", "udp6"] {
        let path = Path::new("/proc/self/net").join(table);
        let text = read(&path).cannot("read", &path)?;
        sockets.extend(text.lines().filter_map(|line| socket(table.starts_with("tcp"), line)));
    }
    Ok(sockets)
}

fn socket(tcp: bool, line: &str) -> Option<Socket> {
    let mut columns = line.split_whitespace().skip(1);
    let (local, peer) = (endpoint(columns.next()?)?, endpoint(columns.next()?)?);
    // The kernel's `include/net/tcp_states.h`. A UDP socket that is not connected shows as closed.
    const ESTABLISHED: &str = "01";
    const CLOSE: &str = "07";
    const LISTEN: &str = "0A";
    match (tcp, columns.next()?) {
        (true, LISTEN) => Some(Socket::TcpListener(local)),
        (true, ESTABLISHED) => Some(Socket::TcpConnection { local, peer }),
        (false, CLOSE) => Some(Socket::Udp(local)),
        _ => None,
    }
}

/// The kernel prints an address as 32-bit words in its own byte order.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    Some(SocketAddr::new(IpAddr::to_canonical(&address(&bytes)?), u16::from_str_radix(port, 16).ok()?))
}

fn devices(facts: &mut Facts) {
    let classes = Path::new("/sys/class");
    let mut readable = classes.is_dir();
    let mut list = |class| match entries(&classes.join(class)) {
        Ok(devices) => devices,
        Err(_) => {
            readable = false;
            Vec::new()
        }
    };
    for (class, noun) in RADIO_CLASSES {
        facts.radios.extend(list(class).iter().map(|device| format!("{noun} {}", file_name(device))));
    }
    facts.radios.sort();
    facts.radios.dedup();
    facts.has_management_controller = !list("ipmi").is_empty();
    facts.has_vsock = classes.join("misc/vsock").exists();
    if !readable {
        facts.unread.push(Unread::Devices);
    }
}

fn settings(path: &Path, parse: fn(&str) -> Option<String>, unread: &mut Vec<Unread>) -> Vec<Setting> {
    let text = match read(path) {
        Ok(text) => text,
        Err(cause) => {
            unread.push(Unread::Settings(format!("{}: {cause}", path.display())));
            return Vec::new();
        }
    };
    let setting =
        |(line, number)| Some(Setting { value: parse(line)?, source: format!("{} line {number}", path.display()) });
    text.trim_start_matches('\u{feff}').lines().zip(1..).filter_map(setting).collect()
}

fn nameserver(line: &str) -> Option<String> {
    let mut words = line.split(['#', ';']).next()?.split_whitespace();
    words.next().filter(|&word| word == "nameserver").and(words.next()).map(str::to_owned)
}

/// The proxy that a line of shell, INI or apt syntax sets.
pub fn proxy(line: &str) -> Option<String> {
    if ["#", ";", "//"].iter().any(|comment| line.trim_start().starts_with(comment)) {
        return None;
    }
    let line = line.split(" #").next()?;
    let words: Vec<_> =
        line.split(|c: char| c.is_whitespace() || "={};".contains(c)).filter(|word| !word.is_empty()).collect();
    // Only an assignment, or apt's quoted value, sets anything: `unset http_proxy ftp_proxy` does not.
    let assigned = |name: &str| line.split(name).skip(1).any(|rest| rest.trim_start().starts_with(['=', '"']));
    words.windows(2).filter(|pair| assigned(pair[0])).find_map(|pair| proxy_value(pair[0], pair[1]))
}

/// The value, without its credentials, if the name is one that sets a proxy.
fn proxy_value(name: &str, value: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    let sets_proxy = name.ends_with("proxy") || name.contains("::proxy::");
    // GOPROXY names a package index, such as the depot.
    let means_otherwise =
        ["no_proxy", "no-proxy", "noproxy", "goproxy", "use_proxy"].iter().any(|end| name.ends_with(end));
    let value = value.trim().trim_matches(['"', '\'']);
    let off =
        ["", "direct", "false", "none", "_none_", "null", "off", "0"].contains(&value.to_ascii_lowercase().as_str());
    (sets_proxy && !means_otherwise && !off).then(|| match value.rsplit_once('@') {
        Some((_, host)) => host.to_owned(),
        None => value.to_owned(),
    })
}
