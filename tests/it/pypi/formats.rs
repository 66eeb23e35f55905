//! Each lock format, and the choice of files for targets unlike this machine.

use super::*;

const LINUX_OLD: &str = "native-1.0-cp312-cp312-manylinux_2_17_x86_64.whl";
const LINUX_NEW: &str = "native-1.0-cp312-cp312-manylinux_2_34_x86_64.whl";
const WINDOWS: &str = "native-1.0-cp312-cp312-win_amd64.whl";
const ONLY_WINDOWS: &str = "winonly-2.0-py3-none-win_amd64.whl";
const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// `native` 1.0, which needs `winonly` 2.0 on Windows, in each format, by file name.
fn locks(world: &World, base: &str) -> Vec<(&'static str, String)> {
    let others =
        ["cp311-cp311-manylinux_2_17_x86_64", "cp312-cp312-macosx_11_0_arm64", "cp38-abi3-manylinux_2_17_x86_64"];
    let native = [LINUX_OLD, LINUX_NEW, WINDOWS]
        .map(String::from)
        .into_iter()
        .chain(others.map(|tag| format!("native-1.0-{tag}.whl")));
    let publish = |file: String| (wheel(world, &format!("up/{file}"), ""), file);
    let files = [native.map(publish).collect::<Vec<_>>(), vec![publish(ONLY_WINDOWS.into())]];
    let each = |form: &dyn Fn(&str, &str, &str) -> String| {
        files.each_ref().map(|files| {
            files
                .iter()
                .map(|(digest, file)| form(file, digest, &format!("{base}/{}", path_of(file, digest))))
                .collect::<String>()
        })
    };
    let hashed = each(&|_, digest, _| format!(" \\\n  --hash=sha256:{digest}"));
    let quoted =
        each(&|_, digest, _| format!("\"sha256:{digest}\",")).map(|list| list.trim_end_matches(',').to_owned());
    let named = each(&|file, digest, _| format!("{{file = \"{file}\", hash = \"sha256:{digest}\"}},\n"));
    let uv = each(&|_, digest, url| format!("{{ url = \"{url}\", hash = \"sha256:{digest}\" }},\n"));
    let pylock = each(&|_, digest, url| {
        format!("{{ url = \"{url}\", upload-time = 2021-01-01T00:00:00Z, hashes = {{ sha256 = \"{digest}\" }} }},\n")
    });
    let made_up = each(&|_, digest, _| {
        format!("{{ url = \"{base}/simple/x-py3-none-any.whl\", hashes = {{ sha256 = \"{digest}\" }} }},\n")
    });
    let (marker, registry) = ("sys_platform == 'win32'", format!("source = {{ registry = \"{base}/simple\" }}"));
    let (one, two) = ("name = \"native\"\nversion = \"1.0\"", "name = \"WinOnly\"\nversion = \"2.0\"");
    let pep751 = |tool: &str, [a, b]: &[String; 2]| {
        format!(
            "lock-version = \"1.0\"\ncreated-by = \"{tool}\"\ndependency-groups = [\"dev\"]\n[[packages]]\n{one}\nwheels = [{a}]\n\
             [[packages]]\n{two}\nmarker = \"'dev' in dependency_groups and {marker}\"\nwheels = [{b}]\n"
        )
    };
    let [a, b] = &named;
    vec![
        ("requirements.txt", format!("Native == 1.0{}\nwinonly==2.0 ; {marker}{}\n", hashed[0], hashed[1])),
        (
            "uv.lock",
            format!(
                "version = 1\nrequires-python = \">=3.11\"\n[[package]]\nname = \"app\"\nsource = {{ virtual = \".\" }}\n\
                 [package.dev-dependencies]\ndev = [{{ name = \"native\", extra = [\"gui\"] }}]\n\
                 [[package]]\n{one}\n{registry}\nwheels = [{}]\n[package.optional-dependencies]\n\
                 gui = [{{ name = \"winonly\", marker = \"{marker}\" }}]\nunused = [{{ name = \"winonly\" }}]\n\
                 [[package]]\n{two}\n{registry}\nwheels = [{}]\n",
                uv[0], uv[1]
            ),
        ),
        ("pylock.toml", pep751("uv", &pylock)),
        ("pylock.pipenv.toml", pep751("pipenv", &made_up)),
        (
            "poetry.lock",
            format!(
                "[[package]]\n{one}\ngroups = [\"main\"]\nfiles = [{a}]\n[[package]]\n{two}\ngroups = [\"main\"]\n\
                 markers = {{main = \"{marker} and extra == 'gui'\"}}\nfiles = [{b}]\n\
                 [metadata]\nlock-version = \"2.1\"\npython-versions = \"^3.11\"\ncontent-hash = \"0\"\n"
            ),
        ),
        (
            "old/poetry.lock",
            format!(
                "[[package]]\n{one}\n[package.dependencies]\nwinonly = {{version = \"*\", markers = \"{marker}\"}}\n[[package]]\n{two}\n\
                 [metadata]\nlock-version = \"1.1\"\npython-versions = \"^3.11\"\ncontent-hash = \"0\"\n\
                 [metadata.files]\nnative = [{a}]\nwinonly = [{b}]\n"
            ),
        ),
        (
            "pdm.lock",
            format!(
                "[metadata]\nstrategy = [\"inherit_metadata\"]\nlock_version = \"4.5.0\"\ncontent_hash = \"0\"\n\
                 [[package]]\n{one}\nfiles = [{a}]\n[[package]]\n{one}\nextras = [\"gui\"]\nfiles = [{a}]\n\
                 [[package]]\n{two}\nmarker = \"{marker}\"\nfiles = [{b}]\n"
            ),
        ),
        (
            "Pipfile.lock",
            format!(
                "{{\"_meta\": {{\"pipfile-spec\": 6, \"sources\": [{{\"name\": \"x\", \"url\": \"{base}/simple\"}}]}},\n\
                 \"default\": {{\"native\": {{\"version\": \"==1.0\", \"hashes\": [{}]}}}},\n\
                 \"develop\": {{\"winonly\": {{\"version\": \"==2.0\", \"markers\": \"{marker}\", \"hashes\": [{}]}}}}}}\n",
                quoted[0], quoted[1]
            ),
        ),
    ]
}

#[test]
fn every_format_gives_the_files_that_an_installer_would_pick_on_the_target() {
    let world = World::empty();
    let (upstream, line) = index(&world, Speaks::Json);
    for (name, text) in locks(&world, &upstream.url) {
        world.write(name, &text);
        world.write("renamed.lock", &text);
        for file in [name, "renamed.lock"] {
            assert_eq!(
                world.sealift(format!("pins {file}")).ok().stdout,
                "pkg:pypi/native@1.0\npkg:pypi/winonly@2.0\n",
                "{name}"
            );
        }
        let lock_for = |platform: &str| {
            world.manifest(format!(
                "locks = [\"{name}\"]\nplatforms = [\"{platform}\"]\n[pypi]\npython = [\"3.12\"]\n{line}"
            ));
            world.sealift("lock --upgrade").run()
        };
        lock_for("linux-x86_64").exits(0);
        assert_eq!(locked(&world), [LINUX_OLD, LINUX_NEW], "{name}");
        lock_for("windows-x86_64").exits(0);
        assert_eq!(locked(&world), [WINDOWS, ONLY_WINDOWS], "{name}");
        lock_for("linux-aarch64")
            .exits(1)
            .says("native 1.0 for Python 3.12 on linux-aarch64")
            .says(&format!("{name}:"));
    }
}

#[test]
fn without_python_every_version_that_can_be_served_is() {
    let world = World::empty();
    let mut all = locks(&world, "https://files.example.test");
    world.write("uv.lock", all.swap_remove(1).1.replace("cp38-abi3", "cp38-cp38"));
    world.manifest("locks = [\"uv.lock\"]");
    world
        .sealift("lock --offline")
        .ok()
        .says("nothing of uv.lock is carried for Python 3.13, 3.14, 3.15 on linux-x86_64");
    assert_eq!(locked(&world), ["native-1.0-cp311-cp311-manylinux_2_17_x86_64.whl", LINUX_OLD, LINUX_NEW]);
    world.manifest("locks = [\"uv.lock\"]\n[pypi]\npython = [\"3.9\"]");
    world.sealift("lock --offline").run().exits(2).says("uv.lock: it is not meant for Python 3.9 on linux-x86_64");
}

#[test]
fn requirements_files_are_read_as_pip_reads_them_however_they_were_saved() {
    let world = World::empty();
    let text = format!(
        "# Comment \\\n--extra-index-url https://more.example.test/simple  # why\n-r sub/more.txt\n-csub/limits.txt\n\
         Zope.Thing [a, b] == 1.0 ; python_version >= '3'\t# note\nloose>=1\nalso==1.*\n\
         tool @ git+ssh://git@git.example.test/tool.git@{COMMIT}\n-e git+https://git.example.test/x.git@v1#egg=other_name==0.5\n\
         https://files.example.test/direct-3.0%2Bcpu-py3-none-any.whl; sys_platform == 'linux'\n"
    );
    world.write("sub/more.txt", "-r ../requirements.txt\nnested==2\n");
    world.write("sub/limits.txt", "never-added==9\n");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), windows.into_bytes()]
    {
        world.write("requirements.txt", bytes);
        let pins = percent_encoding::percent_decode_str(&world.sealift("pins requirements.txt").ok().stdout)
            .decode_utf8_lossy()
            .into_owned();
        let expected = format!(
            "pkg:pypi/direct@3.0+cpu?download_url=https://files.example.test/direct-3.0%2Bcpu-py3-none-any.whl\npkg:pypi/nested@2\n\
             pkg:pypi/other-name@0.5?vcs_url=git+https://git.example.test/x.git@v1\n\
             pkg:pypi/tool?vcs_url=git+ssh://git@git.example.test/tool.git@{COMMIT}\npkg:pypi/zope-thing@1.0\n"
        );
        assert_eq!(pins, expected);
    }
}

#[test]
fn bad_inputs_are_named_with_their_cause() {
    let world = World::empty();
    (0..40).for_each(|depth| world.write(format!("{depth}.txt"), format!("-r {}.txt", depth + 1)));
    for (name, text, expected) in [
        ("requirements.txt", "-r 0.txt\n", "include each other over 32 deep"),
        ("requirements.txt", "a==1\nb=1\n", "requirements.txt:2: it is not a requirement"),
        ("requirements.txt", "--indx-url x\n", "did you mean `--index-url`?"),
        ("requirements.txt", "-r absent.txt\n", "requirements.txt:1: cannot read absent.txt"),
        ("requirements.txt", "a==1 --hash=sha256:12\n", "is not a hash"),
        ("requirements.txt", "a==1\n<<<<<<< HEAD\n", "merge-conflict markers"),
        ("requirements.txt", "hg+https://hg.example.test/a\n", "`hg` repositories cannot be carried"),
        ("uv.lock", "version = 2\npackage = 1\n", "it has version 2, but"),
        ("pylock.toml", "lock-version = \"2.0\"\n", "it has version \"2.0\", but"),
        ("poetry.lock", "[metadata]\nlock-version = \"3.0\"\n", "it has version \"3.0\", but"),
        ("pdm.lock", "[metadata]\nlock_version = \"5.0\"\n", "it has version \"5.0\", but"),
        ("Pipfile.lock", "{\"_meta\": {\"pipfile-spec\": 7}}", "it has version 7, but"),
        ("uv.lock", "", "does not say which version"),
    ] {
        world.write(name, text);
        world.sealift(format!("pins {name}")).run().exits(2).says(expected);
    }
}

#[test]
fn init_finds_pythons_locks() {
    let world = World::empty();
    for (name, text) in locks(&world, "https://files.example.test") {
        world.write(format!("app/{name}"), text);
    }
    world.write("app/notes.txt", "requests\n");
    assert_eq!(world.sealift("init app").ok().never_says("warning").stdout.lines().count(), 8);
}

#[test]
fn init_finds_the_files_in_a_requirements_folder() {
    let world = World::empty();
    for (name, text) in [
        ("base.txt", "alpha==1.0\n"),
        ("base.in", "alpha\n"),
        ("constraints.txt", "beta<2\n"),
        ("more/dev.txt", "-r ../base.txt\n"),
        ("notes.txt", "Run make to write these again.\n"),
    ] {
        world.write(format!("app/requirements/{name}"), text);
    }
    let found = world.sealift("init").ok().says("not listed: app/requirements/notes.txt");
    assert_eq!(found.stdout, "app/requirements/base.txt\napp/requirements/more/dev.txt\n");
    pure(&world, "alpha-1.0", &[]);
    world.write("sealift.toml", world.read("sealift.toml") + "from = [\"up\"]");
    world.sealift("lock --offline").ok();
    assert_eq!(locked_stems(&world), "alpha-1.0");
}
