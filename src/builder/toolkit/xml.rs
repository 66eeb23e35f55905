//! The little that is read from XML documents.

use roxmltree::{Document, Node, ParsingOptions};

pub fn parse(text: &str) -> Result<Document<'_>, roxmltree::Error> {
    // The parser expands an entity as often as it is used, so a small file could fill any memory.
    let allow_dtd = !text.contains("<!ENTITY");
    Document::parse_with_options(text, ParsingOptions { allow_dtd, ..ParsingOptions::default() })
}

/// The elements at a path of names, in any namespace.
pub fn all<'a, 'input>(node: Node<'a, 'input>, path: &str) -> Vec<Node<'a, 'input>> {
    path.split('/').fold(vec![node], |nodes, name| {
        nodes.iter().flat_map(Node::children).filter(|child| child.tag_name().name() == name).collect()
    })
}

pub fn text<'a>(node: Node<'a, '_>, path: &str) -> Option<&'a str> {
    all(node, path).first()?.text().map(str::trim)
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
