//! What each lock format pins, and how a bad one is reported.

use crate::support::{Outcome, Run, World};

const CHANNEL: &str = "https://conda.example.test/main";
const WHEEL: &str = "https://files.example.test/p/Some_Tool-2.0-py3-none-any.whl";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

fn pins(name: &str, text: &str) -> Outcome {
    let world = World::empty();
    world.write(name, text);
    world.sealift(format!("pins {name}")).run()
}

fn pixi(version: u8, packages: &str) -> String {
    format!(
        "version: {version}\nenvironments:\n  default:\n    packages:\n      linux-64:\n      \
         - conda: {CHANNEL}/noarch/a-b-1.10-h_0.conda\n      - pypi: {WHEEL}\n      - pypi: ./own\n      \
         - pypi: git+https://git.example.test/g?rev=v1#{COMMIT}\npackages:\n{packages}"
    )
}

#[test]
fn every_format_gives_the_same_pins() {
    let (conda, git) = (format!("{CHANNEL}/noarch/a-b-1.10-h_0.conda"), "git+https://git.example.test/g");
    let old = format!(
        "- {{kind: conda, name: a-b, version: 1.10, url: '{conda}', track_features: x}}\n\
         - {{kind: pypi, name: Some_Tool, version: 2.0, url: '{WHEEL}'}}\n- {{kind: pypi, name: own, path: ./own}}\n\
         - {{kind: pypi, name: g, url: '{git}?rev=v1#{COMMIT}'}}\n"
    );
    let new = format!(
        "- conda: {conda}\n  track_features: [x]\n- {{pypi: '{WHEEL}', name: Some_Tool, version: '2.0'}}\n\
         - {{pypi: ./own, name: own}}\n- {{pypi: '{git}?rev=v1#{COMMIT}', name: g}}\n"
    );
    let row = |name: &str, version: &str, manager: &str, url: &str| {
        format!("- {{name: {name}, version: {version}, manager: {manager}, platform: win-64, url: '{url}'}}\n")
    };
    let rows = [
        row("a-b", "1.10", "conda", &conda),
        row("Some_Tool", "2.0", "pip", WHEEL),
        row("g", "''", "pip", &format!("{git}@{COMMIT}")),
    ];
    let unified = format!("version: 1\nmetadata: {{}}\npackage:\n{}", rows.concat());
    let explicit = format!(
        "\u{feff}# platform: linux-64\r\n@EXPLICIT\r\n\r\n {conda} # why\r\n# pip Some_Tool @ {WHEEL}\r\n# pip g @ {git}@{COMMIT}"
    );
    let expected = format!(
        "pkg:conda/a-b@1.10?build=h_0&channel=main&subdir=noarch&type=conda\n\
         pkg:pypi/g?vcs_url=git+https://git.example.test/g@{COMMIT}\npkg:pypi/some-tool@2.0\n"
    );
    for (name, text) in
        [("pixi.lock", pixi(4, &old)), ("renamed", pixi(7, &new)), ("x.yaml", unified), ("env.txt", explicit)]
    {
        let printed = pins(name, &text).exits(0).stdout;
        assert_eq!(percent_encoding::percent_decode_str(&printed).decode_utf8_lossy(), expected, "{name}");
    }
}

#[test]
fn a_bad_file_is_named_with_its_fault() {
    for (name, text, said) in [
        ("pixi.lock", pixi(8, ""), "version 8, but this program reads 4 to 7"),
        ("pixi.lock", pixi(6, "- {pypi: ./own}"), "cut short"),
        ("pixi.lock", pixi(6, "- conda: [https://u:hunter2@a.example.test"), "pixi.lock:11"),
        ("spec-file.txt", "numpy=2".into(), "`packages` of `[conda]`"),
        ("a.txt", "@EXPLICIT\nnumpy=2".into(), "a.txt:2: it is not the address"),
        ("a.txt", format!("@EXPLICIT\n{CHANNEL}/noarch/a.conda"), "a.txt:2: `a.conda` is not named like"),
        ("a.txt", format!("@EXPLICIT\n{CHANNEL}/noarch/a-1-0.conda#abc"), "a.txt:2: its md5 is not 32"),
    ] {
        pins(name, &text).exits(2).says(said).never_says("hunter2");
    }
}

#[test]
fn what_is_left_out_is_reported() {
    let world = World::empty();
    world.write("conda-win-64.lock", format!("@EXPLICIT\n{CHANNEL}/win-64/a-1-0.conda\n{CHANNEL}/noarch/b-1-0.conda"));
    let (source, tool) = ("conda_source: own[1a] @ .", format!("conda: {CHANNEL}/linux-64/make-4-0.conda"));
    let lock = format!(
        "version: 7\nplatforms:\n- {{name: big, subdir: linux-64}}\nenvironments:\n  default:\n    packages:\n      big:\n      \
         - {source}\npackages:\n- {tool}\n  sha256: {}\n- {source}\n  build_packages:\n  - {tool}\n",
        "1".repeat(64)
    );
    world.write("pixi.lock", lock);
    world.sealift("init").ok();
    let plan = world.sealift("plan --offline --json").ok().says("conda-win-64.lock has nothing for linux-64");
    assert_eq!(plan.says("`own` is built from source").json()["ecosystems"][0]["files"], 1);
}
