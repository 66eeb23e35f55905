//! `[conda.library]`.

use serde_json::json;

use super::{all_install, carried_text, left_out};
use crate::conda::channel::publish;
use crate::conda::create;
use crate::support::{Run, Upstream, World};

#[test]
fn every_version_of_a_tangled_library_installs() {
    let install =
        r#"rm -rf "$HOME/env"; micromamba create -q -y -p "$HOME/env" "$name==$version"; test -e "$HOME/env/$name""#;
    all_install("conda", 100, |world, each| _ = world.sandbox(each(install)).ok());
}

#[test]
fn each_client_installs_from_shards_or_the_whole_index_beside_pinned_packages() {
    let world = World::new();
    publish(
        &world,
        "first/linux-64/app-2-0.conda",
        json!({ "depends": ["lib", "data", "__glibc >=2.17"], "constrains": ["lib <3"] }),
    );
    publish(&world, "first/linux-64/app-3-0.conda", json!({ "depends": ["__cuda >=12"] }));
    publish(&world, "first/linux-64/app-2-0.tar.bz2", json!({}));
    for version in 1..=3 {
        publish(&world, &format!("first/linux-64/lib-{version}-0.conda"), json!({}));
    }
    publish(&world, "first/noarch/own-1-0.conda", json!({}));
    publish(&world, "second/linux-64/app-9-0.conda", json!({}));
    publish(&world, "second/noarch/data-1-0.tar.bz2", json!({}));
    let upstream = Upstream::of_folder(world.path("up"));
    let section = format!("upstream = '{}'\nchannels = ['first', 'second']\npackages = ['lib=1', 'own']", upstream.url);
    world.manifest(format!("[conda]\n{section}\n[conda.library]\nnames = ['a*']\nversions = 1"));
    world.sealift("plan").ok().says("it needs __cuda >=12, which `virtual-packages` does not give");
    world.deliver("");
    assert_eq!((carried_text(&world), left_out(&world)), ("app 2, data 1, lib 2".into(), "app 3: unusable".into()));

    let all = "app is 2\ndata is 1\nlib is 2\n";
    assert_eq!(world.sandbox(create("app") + &create("lib=1 own")).ok().stdout, format!("{all}lib is 1\nown is 1\n"));
    let conda = r#"conda create -q -y -p "$HOME/env" app >&2; cat "$HOME"/env/share/*"#;
    assert_eq!(world.sandbox(conda).ok().stdout, all);
    assert_eq!(world.sandbox(format!("export CONDA_SOLVER=classic; {conda}")).ok().stdout, all);
    let pixi = r#"cd "$HOME"; pixi init -c "${SEALIFT_URL}conda/first" -c "${SEALIFT_URL}conda/second" app >&2; cd app; pixi add app >&2
        cat .pixi/envs/default/share/*"#;
    assert_eq!(
        world
            .sandbox_serving(
                "--access-log access",
                format!(
                    "{pixi}; timeout 20 sh -c 'until grep -rqs /shards/ {}; do sleep 0.1; done'",
                    world.path("access").display()
                )
            )
            .ok()
            .stdout,
        all
    );
}
