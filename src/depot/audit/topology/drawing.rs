//! A topology in Graphviz's language. Paths out are red, and bold and labelled for print in grey.

use super::network::{Id, Network};
use super::spread::Spread;
use crate::console::escape;

const ALARM: &str = "color=red3, fontcolor=red3, penwidth=3";

pub fn graphviz(network: &Network, spread: &Spread, verdict: &str) -> String {
    let mut lines = vec![
        "digraph topology {".to_owned(),
        format!("  graph [rankdir=LR, fontname=Helvetica, labelloc=t, label={}];", label(&[verdict])),
        "  node [fontname=Helvetica, style=filled, fillcolor=white];".to_owned(),
        "  edge [fontname=Helvetica, fontsize=11];".to_owned(),
    ];
    for (index, zone) in network.zones.iter().enumerate() {
        let (side, fill) = if zone.sandbox { ("(sandbox)", "aliceblue") } else { ("(outside)", "gray94") };
        lines.push(format!("  subgraph cluster_{index} {{"));
        lines.push(format!("    graph [label={}, style=filled, fillcolor={fill}];", label(&[&zone.name, side])));
        let members = (0..network.nodes.len()).filter(|&id| network.nodes[id].zone == index);
        lines.extend(members.map(|id| node(network, spread, id)));
        lines.push("  }".to_owned());
    }
    let steps = spread.steps_out();
    for (index, link) in network.links.iter().enumerate() {
        let exit = spread.exits.get(&index);
        // A second link between the same two nodes can cross the border without being an exit.
        let usable = exit.is_some() || network.inside(link.from) == network.inside(link.to);
        let reversible = !link.one_way.is_some_and(|enforcement| enforcement.holds());
        let forward = usable && steps.contains(&(link.from, link.to));
        let back = usable && reversible && steps.contains(&(link.to, link.from));
        let direction = match (forward || link.one_way.is_some(), back) {
            (true, true) => "both",
            (true, false) => "forward",
            (false, true) => "back",
            (false, false) => "none",
        };
        let mut style = format!("dir={direction}");
        let mut words = Vec::new();
        if let Some(enforcement) = link.one_way {
            style += ", style=dashed";
            words.extend(["kept one way by", enforcement.words()]);
        }
        if exit.is_some() {
            words.push("PATH OUT");
        }
        if forward || back {
            style += &format!(", {ALARM}");
        }
        lines.push(format!("  n{} -> n{} [{style}, label={}];", link.from, link.to, label(&words)));
    }
    lines.push("}\n".to_owned());
    lines.join("\n")
}

fn node(network: &Network, spread: &Spread, id: Id) -> String {
    let (inside, radio, forwarder) = (network.inside(id), network.nodes[id].radio, network.forwarder(id).is_some());
    let taken = spread.controls(id) && (forwarder || !inside);
    let mut words = vec![network.name(id)];
    if radio {
        words.push("(radio)");
    }
    if taken {
        words.push("(taken over)");
    }
    let shape = if forwarder { "hexagon" } else { "box" };
    let alarm = if taken || (inside && radio) { format!(", {ALARM}") } else { String::new() };
    format!("    n{id} [shape={shape}, label={}{alarm}];", label(&words))
}

/// A quoted label of these lines. Inside one, Graphviz acts on backslashes and on HTML entities.
fn label(lines: &[&str]) -> String {
    let escaped = |line: &&str| escape(line).replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;");
    format!("\"{}\"", lines.iter().map(escaped).collect::<Vec<_>>().join(r"\n"))
}
