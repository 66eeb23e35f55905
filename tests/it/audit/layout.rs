//! The sealift layout in four namespaces, joined by the real forwarder.
//!
//! ```text
//! connected            forwarder               depot                 sandbox
//!      out0 ─────── low0 ══▶ high0 ─────── diode0  sandbox0 ─────── eth0
//! 192.0.2.1          no addresses       192.0.2.2  198.51.100.1     198.51.100.2
//! ```
//!
//! Run a program with, for example, `layout.sandbox.command("pip")`.

use super::namespace::Namespace;

pub const FORWARDER_SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/appliance/forwarder/sealift-forwarder");

/// The one UDP port that crosses.
pub const PORT: u16 = 7600;
pub const CONNECTED: &str = "192.0.2.1";
pub const CONNECTED_V6: &str = "2001:db8::1";
pub const CONNECTED_MAC: &str = "02:00:00:00:00:01";
/// Where `receive` listens, and `send` sends.
pub const DIODE: &str = "192.0.2.2";
pub const DIODE_V6: &str = "2001:db8::2";
pub const DIODE_MAC: &str = "02:00:00:00:00:02";
/// Where `serve` listens.
pub const SERVER: &str = "198.51.100.1";
pub const SANDBOX: &str = "198.51.100.2";
pub const SANDBOX_MAC: &str = "02:00:00:00:00:03";

pub struct Layout {
    pub connected: Namespace,
    pub forwarder: Namespace,
    pub depot: Namespace,
    pub sandbox: Namespace,
}

impl Layout {
    pub fn build() -> Self {
        let connected = Namespace::create();
        let [forwarder, depot, sandbox] = [(); 3].map(|()| connected.sibling());
        connected.cable("out0", &forwarder, "low0");
        forwarder.cable("high0", &depot, "diode0");
        depot.cable("sandbox0", &sandbox, "eth0");

        let up = forwarder.command(FORWARDER_SCRIPT).args(["up", "low0", "high0", &PORT.to_string()]).output().unwrap();
        assert!(up.status.success(), "{}", String::from_utf8_lossy(&up.stderr));
        // No answer to ARP can come back, so the sender is told the depot's MAC address.
        connected.sh(&format!(
            "ip link set out0 address {CONNECTED_MAC} up
            ip address add {CONNECTED}/24 dev out0
            ip address add {CONNECTED_V6}/64 dev out0 nodad
            ip neighbour add {DIODE} lladdr {DIODE_MAC} dev out0
            ip neighbour add {DIODE_V6} lladdr {DIODE_MAC} dev out0"
        ));
        depot.sh(&format!(
            "ip link set diode0 address {DIODE_MAC} up
            ip address add {DIODE}/24 dev diode0
            ip address add {DIODE_V6}/64 dev diode0 nodad
            ip link set sandbox0 up
            ip address add {SERVER}/24 dev sandbox0"
        ));
        sandbox.sh(&format!("ip link set eth0 address {SANDBOX_MAC} up; ip address add {SANDBOX}/24 dev eth0"));

        let layout = Self { connected, forwarder, depot, sandbox };
        layout.wait_for_links();
        layout
    }

    /// The kernel starts a link some time after both ends are up, and drops frames until then.
    pub fn wait_for_links(&self) {
        for namespace in [&self.connected, &self.forwarder, &self.depot, &self.sandbox] {
            namespace.sh("for _ in $(seq 500); do
                ip -o link show type veth | grep -qv 'state UP' || exit 0; sleep 0.02
                done; exit 1");
        }
    }
}
