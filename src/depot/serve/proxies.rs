//! The proxies whose word is taken for who a client is.

use std::net::{IpAddr, SocketAddr};

use hyper::http::request::Parts;
use ipnet::IpNet;

use super::connection::{Client, Peer};

#[derive(clap::Args, Clone)]
pub struct Proxies {
    /// A proxy's address or network. Logs and limits then go by the client in its X-Forwarded-For
    #[arg(long, value_name = "IP[/BITS]", value_delimiter = ',', value_parser = network)]
    trusted_proxy: Vec<IpNet>,
}

fn network(text: &str) -> Result<IpNet, &'static str> {
    let one = || text.parse().ok().map(|address: IpAddr| address.to_canonical().into());
    text.parse().ok().or_else(one).ok_or("write it like 192.0.2.7 or 192.0.2.0/28")
}

/// The items of a header, from the one that the nearest proxy added.
fn from_last<'a>(request: &'a Parts, name: &'static str) -> impl Iterator<Item = &'a [u8]> {
    let lines = request.headers.get_all(name).into_iter().rev();
    lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

fn address(item: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(item).ok()?;
    text.parse().or_else(|_| text.parse().map(|with_port: SocketAddr| with_port.ip())).ok().map(|ip| ip.to_canonical())
}

impl Proxies {
    pub fn has(&self, client: Client) -> bool {
        matches!(client, Client::Host(address) if self.trusted_proxy.iter().any(|network| network.contains(&address)))
    }

    /// Whom a trusted proxy has sent a request for. What stands before the first address that is no proxy's is that
    /// client's own claim.
    pub fn behind(&self, mut peer: Peer, request: &Parts) -> Peer {
        let mut claimed = from_last(request, "x-forwarded-for").map_while(address);
        while self.has(peer.client)
            && let Some(address) = claimed.next()
        {
            peer.client = Client::Host(address);
        }
        if let Some(scheme) = from_last(request, "x-forwarded-proto").next() {
            peer.is_https = scheme.eq_ignore_ascii_case(b"https");
        }
        peer
    }
}
