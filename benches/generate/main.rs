//! `generate ECOSYSTEM FOLDER URL [KEY=NUMBER]...` writes an upstream that will be served at URL.
//!
//! The keys are the fields of [`Shape`].

mod upstreams;

use upstreams::Shape;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [ecosystem, folder, url, settings @ ..] = &arguments[..] else {
        panic!("give an ecosystem, a folder and a URL")
    };
    let mut shape = Shape::default();
    for (key, value) in settings.iter().map(|setting| setting.split_once('=').expect("a setting is KEY=NUMBER")) {
        let field = match key {
            "packages" => &mut shape.packages,
            "versions" => &mut shape.versions,
            "with-files" => &mut shape.with_files,
            "updated" => &mut shape.updated,
            "tangle" => &mut shape.tangle,
            "filling" => &mut shape.filling,
            _ => panic!("there is no setting {key}"),
        };
        *field = value.parse().expect("a setting is KEY=NUMBER");
    }
    shape.write(ecosystem, folder.as_ref(), url);
}
