//! The image, the Kubernetes manifests and the workflow, each with the tools that read it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::docs::top;
use crate::support::{Outcome, Run, World, sha256, tools_dir};

pub fn static_depot() -> PathBuf {
    tools_dir().join("static-depot")
}

/// The documents of a YAML file.
fn documents(world: &World, path: &str) -> Vec<Value> {
    let script = "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(open(sys.argv[1])))))";
    let read =
        world.command(tools_dir().join("site/python/bin/python")).args(["-c", script]).arg(top().join(path)).ok();
    serde_json::from_str(&read.stdout).unwrap()
}

fn make_image(world: &World, program: impl AsRef<std::ffi::OsStr>) -> Outcome {
    world.command(top().join("appliance/container")).args(["--out", "image.tar", "--program"]).arg(program).run()
}

#[test]
fn the_manifests_are_valid_and_their_containers_run_from_the_image() {
    const MANIFESTS: &str = "appliance/kubernetes/depot.yaml";

    let world = World::of_files();
    let text = std::fs::read_to_string(top().join(MANIFESTS)).unwrap();
    let validate = |text: &str| {
        world.write("depot.yaml", text);
        world.command("kubernetes-validate").args(["--strict", "depot.yaml"]).run()
    };
    assert_eq!(validate(&text).exits(0).never_says("WARN").text().matches("passed for resource").count(), 4);
    assert_ne!(validate(&text.replace("readinessProbe", "readyProbe")).code, 0);

    make_image(&world, env!("CARGO_BIN_EXE_sealift-depot")).exits(2).says("needs shared libraries");
    let (digest, version) = (make_image(&world, static_depot()).exits(0).stdout, env!("CARGO_PKG_VERSION"));
    assert_eq!(world.sh("skopeo inspect oci-archive:image.tar").ok().json()["Digest"], digest.trim());
    world.sh(format!("skopeo --insecure-policy copy oci-archive:image.tar oci:layout:{version}; umoci unpack --rootless --image layout:{version} bundle")).ok();
    assert_eq!(
        serde_json::from_str::<Value>(&world.read("bundle/config.json")).unwrap()["process"]["args"][0],
        "/usr/bin/sealift-depot"
    );

    world.sealift("build --keys keys --out volumes/spool --with-trust").ok();
    let pod = documents(&world, MANIFESTS)[1]["spec"]["template"]["spec"].take();
    let command = |container: &Value| {
        assert_eq!(container["image"], format!("localhost/sealift-depot:{version}"));
        let mount = |mount: &Value| {
            let ([name, path], options) =
                (["name", "mountPath"].map(|key| mount[key].as_str().unwrap()), &mount["readOnly"]);
            let options = if *options == json!(true) { "ro" } else { "rw" };
            format!(
                "mkdir -p volumes/{name} bundle/rootfs{path}; mount -o bind,{options} volumes/{name} bundle/rootfs{path}; "
            )
        };
        let mounts = String::from_iter(container["volumeMounts"].as_array().unwrap().iter().map(mount));
        let arguments =
            Vec::from_iter(container["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap())).join(" ");
        let arguments = arguments.replace("$(FINGERPRINT)", &sha256(world.bytes("keys/trust/1/root.json")));
        format!("unshare -m sh -euc '{mounts} exec chroot bundle/rootfs /usr/bin/sealift-depot {arguments}'")
    };
    let (probe, serve) = (&pod["containers"][1]["readinessProbe"]["httpGet"]["path"], &pod["containers"][1]);
    let script = format!(
        "ip link set lo up; mkdir bundle/rootfs/proc bundle/rootfs/dev; mount -t proc proc bundle/rootfs/proc; mount --rbind /dev bundle/rootfs/dev
        {}\n{} &\n{} &
        ask() {{ curl -fsS --retry 30 --retry-all-errors --retry-delay 1 \"$1\"; }}
        ask 127.0.0.1:{}{probe}; ask 127.0.0.1:{}/agents/files/local/data/version",
        command(&pod["initContainers"][0]),
        command(&pod["containers"][0]),
        command(serve),
        serve["ports"][1]["containerPort"],
        serve["ports"][0]["containerPort"],
    );
    let ran = world.command("unshare").args(["-Urnpf", "--kill-child", "--mount-proc", "sh", "-euc", &script]).ok();
    assert!(
        ran.says("confined (seccomp, landlock, no-new-privs)")
            .stdout
            .replace("agents.1 is active\n", "")
            .ends_with("ok\n1")
    );
}

#[test]
fn the_weekly_workflow_is_valid_and_its_steps_make_a_release_and_then_a_delta() {
    const WORKFLOW: &str = "appliance/ci/weekly-release.yml";

    let world = World::of_files();
    world.command("actionlint").arg(top().join(WORKFLOW)).ok();
    let (key, steps) =
        (world.read("keys/private/release"), documents(&world, WORKFLOW)[0]["jobs"]["release"]["steps"].take());
    for week in ["1", "2"] {
        world.sh("rm -rf keys/private out sealift.lock").ok();
        world.write("data/version", week);
        for script in steps.as_array().unwrap().iter().filter_map(|step| step["run"].as_str()) {
            let variables = [("CHANNEL", "agents"), ("RELEASE_KEY", key.trim()), ("GITHUB_STEP_SUMMARY", "summary")];
            world.command("bash").args(["-eo", "pipefail", "-c", script]).envs(variables).ok();
        }
        world.depot("import out").ok();
        assert_eq!(world.served("version").unwrap(), week.as_bytes());
    }
    assert_eq!(world.list("out"), ["agents.2.since-1.sealift", "agents.cdx.json"]);
    assert!(world.read("summary").contains("Changes from agents.1 to agents.2"));
}
