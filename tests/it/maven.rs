//! Maven and Gradle, with the real clients and Debian's real artifacts.

use std::fs;

use crate::stand_in::STAND_IN;
use crate::support::{Reply, Run, Upstream, World, sha256};

const DEBIAN: &str = "/usr/share/maven-repo";
/// Java takes its home from the user database, not from `HOME`.
const JAVA_AT_HOME: &str = r#"export JAVA_TOOL_OPTIONS="-Duser.home=$HOME -XX:TieredStopAtLevel=1 -XX:-UsePerfData""#;
const MAIN: &str = r#"public class Main {
    public static void main(String[] a) { System.out.println(org.apache.commons.lang3.StringUtils.reverse("tfilaes")); }
}"#;

pub fn pom(artifact: &str, version: &str, rest: &str) -> String {
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>test.example</groupId>\
         <artifactId>{artifact}</artifactId><version>{version}</version>{rest}</project>"
    )
}

fn dependency(group: &str, artifact: &str, version: &str) -> String {
    format!(
        "<dependency><groupId>{group}</groupId>\
         <artifactId>{artifact}</artifactId><version>{version}</version></dependency>"
    )
}

/// Serves `up/`, and behind it Debian's repository.
pub fn upstream(world: &World) -> Upstream {
    let folder = world.path("up");
    Upstream::start(move |seen| {
        let read = |top: &std::path::Path| fs::read(top.join(&seen.path()[1..]));
        read(&folder).or_else(|_| read(DEBIAN.as_ref())).map_or(Reply::status(404), Reply::ok)
    })
}

/// Publishes a plugin whose goal `greet:hello` calls a real library.
pub fn publish_plugin(world: &World) {
    let folder = "up/test/example/greet-maven-plugin/1.0";
    let needs = dependency("org.apache.commons", "commons-lang3", "debian")
        + &dependency("org.codehaus.plexus", "plexus-utils", "2.x");
    let rest = format!(
        "<packaging>maven-plugin</packaging><licenses><license><name>MIT</name></license></licenses>\
         <dependencies>{needs}</dependencies>"
    );
    world.write(format!("{folder}/greet-maven-plugin-1.0.pom"), pom("greet-maven-plugin", "1.0", &rest));
    world.write(
        "plugin/Hello.java",
        r#"public class Hello extends org.apache.maven.plugin.AbstractMojo {
            public void execute() { System.out.println(org.apache.commons.lang3.StringUtils.reverse("olleh tfilaes")); }
        }"#,
    );
    world.write(
        "plugin/META-INF/maven/plugin.xml",
        "<plugin><groupId>test.example</groupId><artifactId>greet-maven-plugin</artifactId><version>1.0</version>\
         <goalPrefix>greet</goalPrefix><mojos><mojo><goal>hello</goal><implementation>Hello</implementation>\
         <language>java</language><instantiationStrategy>per-lookup</instantiationStrategy>\
         <requiresDependencyResolution>compile</requiresDependencyResolution></mojo></mojos></plugin>",
    );
    world
        .sh(format!(
            "cd plugin; javac -proc:none -cp '/usr/share/maven/lib/*' Hello.java
        zip -qr ../{folder}/greet-maven-plugin-1.0.jar ."
        ))
        .ok();
}

#[test]
fn maven_resolves_with_strict_checksums_from_a_folder_that_a_real_build_filled() {
    let world = World::new();
    let up = upstream(&world);
    publish_plugin(&world);
    for version in ["1.9", "1.10"] {
        world.write(format!("up/test/example/lib/{version}/lib-{version}.pom"), pom("lib", version, ""));
        world.write(format!("up/test/example/lib/{version}/lib-{version}.jar"), version);
    }
    let app = |version| {
        let needs = dependency("test.example", "lib", version) + &dependency("commons-cli", "commons-cli", "debian");
        world.write("app/pom.xml", pom("app", "1", &format!("<dependencies>{needs}</dependencies>")));
    };
    app("1.9");
    let settings = format!(
        "<settings>\n<!-- <mirrors> -->\n<pluginGroups><pluginGroup>test.example</pluginGroup></pluginGroups>\n\
         <mirrors>\n<mirror><id>ours</id><mirrorOf>central</mirrorOf><url>{}</url></mirror></mirrors></settings>",
        up.url
    );
    world.write("home/.m2/settings.xml", settings);
    world
        .sh(format!(
            "{JAVA_AT_HOME}; mvn -B -f app -Dmaven.repo.local=$PWD/filled test.example:greet-maven-plugin:1.0:hello"
        ))
        .ok();
    // As when a build reads a version's POM and then passes it over.
    world.sh("mkdir filled/test/example/lib/1.10; cp up/test/example/lib/1.10/*.pom filled/test/example/lib/1.10").ok();
    world.manifest("[maven]\nfolders = [\"filled\"]");
    world.deliver("--offline").never_says("warning");

    // A range and a plugin's short name need metadata that the folder does not have.
    app("[1,2)");
    let script = format!(
        r#"{JAVA_AT_HOME}; cp home/.m2/settings.xml ~/.m2
        for _ in 1 2; do eval "$(curl -fsS "${{SEALIFT_URL}}setup.sh")"; done
        mvn -B --strict-checksums -f app greet:hello; ls ~/.m2/repository/test/example/lib/*/*.jar"#
    );
    world.sandbox(script).ok().says("sealift hello").says("lib-1.9.jar").never_says("settings");
}

#[test]
fn the_upstream_is_an_origin_and_setup_adds_its_mirrors_once_to_any_settings_file() {
    let world = World::new();
    world.write("repo/test/example/lib/1/lib-1.pom", pom("lib", "1", ""));
    world.manifest("[maven]\nupstream = \"https://maven.example.test\"\nfolders = [\"repo\"]");
    world.deliver("--offline");
    let at_origin = "curl -fsS https://maven.example.test/test/example/lib/maven-metadata.xml";
    world.sandbox_serving(STAND_IN, at_origin).ok().says("<release>1</release>");
    let server = world.serve("");
    let kept = "<offline>false</offline>";
    for before in [
        String::new(),
        "<settings\n xmlns=\"urn:x\" />".into(),
        format!("<settings>{kept}<mirrors /></settings>"),
        format!("<settings>\r\n<!-- é <mirrors>\r\n</settings> -->{kept}</settings>\r\n"),
    ] {
        world.write("home/.m2/settings.xml", &before);
        let script = format!("for _ in 1 2; do eval \"$(curl -fsS http://{}/agents/setup.sh)\"; done", server.address);
        world.sh(script).ok().never_says("sealift:");
        let after = world.read("home/.m2/settings.xml");
        let document = roxmltree::Document::parse(&after).unwrap();
        let named = |name: &'static str| document.descendants().filter(move |node| node.tag_name().name() == name);
        assert_eq!((named("mirrors").count(), named("mirror").count()), (1, 2), "{after}");
        assert_eq!(after.contains(kept), before.contains(kept));
    }
}

#[test]
fn gradle_builds_from_its_own_verification_metadata() {
    let world = World::new();
    let (real, made) = (Upstream::of_folder(DEBIAN.into()), Upstream::of_folder(world.path("up")));
    // Its module metadata gives the jar a name that is not the repository's, as Kotlin libraries do.
    let folder = "up/test/example/lib/1.0";
    world.write(
        format!("{folder}/lib-1.0.pom"),
        pom("lib", "1.0", "<!-- do_not_remove: published-with-gradle-metadata -->"),
    );
    world.write(
        format!("{folder}/lib-1.0.module"),
        r#"{"formatVersion":"1.1","component":{"group":"test.example","module":"lib","version":"1.0"},
            "variants":[{"name":"all","attributes":{"org.gradle.usage":"java-runtime"},
            "files":[{"name":"lib.jar","url":"lib-1.0.jar"}]}]}"#,
    );
    // It is also a plugin, found through a marker.
    world.write(
        "jar/META-INF/gradle-plugins/test.example.properties",
        "implementation-class=org.gradle.api.plugins.BasePlugin",
    );
    world.sh(format!("cd jar && zip -qr ../{folder}/lib-1.0.jar .")).ok();
    let (marker, needs) = ("test.example.gradle.plugin", dependency("test.example", "lib", "1.0"));
    let rest = format!("<packaging>pom</packaging><dependencies>{needs}</dependencies>");
    world.write(format!("up/test/example/{marker}/1.0/{marker}-1.0.pom"), pom(marker, "1.0", &rest));
    let repository = |up: &Upstream| format!("maven {{ url = '{}'; allowInsecureProtocol = true }}\n", up.url);
    let repositories = format!("repositories {{ {}{} }}", repository(&made), repository(&real));
    world.write(
        "app/settings.gradle",
        format!("pluginManagement {{ {repositories} }}\ndependencyResolutionManagement {{ {repositories} }}"),
    );
    world.write(
        "app/build.gradle",
        format!(
            "buildscript {{ {repositories}; dependencies {{ classpath 'commons-cli:commons-cli:debian' }} }}
            plugins {{ id 'application'; id 'test.example' version '1.0' }}
            dependencies {{ implementation 'org.apache.commons:commons-lang3:debian', 'test.example:lib:1.0' }}
            application {{ mainClass = 'Main' }}"
        ),
    );
    world.write("app/src/main/java/Main.java", MAIN);
    world.sh(format!("{JAVA_AT_HOME}; gradle --no-daemon -p app --write-verification-metadata sha256 help")).ok();
    world.sealift("init").ok().says("app/gradle/verification-metadata.xml");
    world
        .sealift("pins app/gradle/verification-metadata.xml")
        .ok()
        .says("pkg:maven/org.apache.commons/commons-lang3@debian\n");

    let locks = "locks = [\"app/gradle/verification-metadata.xml\"]";
    world.manifest(format!("{locks}\n[maven]\nupstream = [\"{}\", \"{}/\"]", made.url, real.url));
    let fetched = world.build("--json").env("GRADLE_USER_HOME", "nowhere").ok().json();
    let cached = world.build("--json --offline --locked --sequence 9").env("SEALIFT_STORE", "second").ok().json();
    assert_eq!(cached["snapshot"], fetched["snapshot"]);
    world.deliver("");
    let script = format!("{JAVA_AT_HOME}; gradle --no-daemon -q -p app --dependency-verification strict run");
    assert_eq!(world.sandbox(script).ok().stdout, "sealift\n");
}

fn metadata(world: &World, file: &str, checksum: &str) {
    world.write(
        "verification-metadata.xml",
        format!(
            "<verification-metadata>\n<components>\n<component group=\"test.example\" name=\"lib\" version=\"1\">\n\
             <artifact name=\"{file}\">{checksum}</artifact></component></components></verification-metadata>"
        ),
    );
}

#[test]
fn mavens_own_mirror_is_the_default_and_a_changed_file_is_refused() {
    let world = World::new();
    let up = upstream(&world);
    world.write("up/test/example/lib/1/lib-1.jar", "changed");
    world.manifest("locks = [\"verification-metadata.xml\"]");
    metadata(&world, "lib-1.jar", &format!("<sha256 value=\"{}\"/>", sha256("jar")));
    // Without settings, the address is the one in Maven's own files.
    world.sealift("lock --offline").ok();
    assert!(world.read("sealift.lock").contains("\"repositories\":[\"https://"));

    let mirror = format!("<mirror><mirrorOf>external:*</mirrorOf><url>{}</url></mirror>", up.url);
    world.write("home/.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    world.build("").run().exits(3).says("does not match its digest").says("pkg:maven/test.example/lib@1");
    metadata(&world, "lib-1.jar", "<pgp value=\"0123\"/>");
    world.sealift("lock --upgrade").ok().says("gives no SHA checksum for 1 file");
    assert!(world.read("sealift.lock").contains(&sha256("changed")));
}

#[test]
fn bad_inputs_are_named() {
    let world = World::new();
    for (file, checksum) in [("../lib-1.jar", ""), ("lib-1.jar", "<sha256 value=\"12\"/>"), ("lib-1.jar", "<")] {
        metadata(&world, file, checksum);
        world.sealift("pins verification-metadata.xml").run().exits(2).says("verification-metadata.xml:4");
    }
    world.write("m2/repository/test/example/lib/1/lib-1.pom", pom("lib", "1", ""));
    world.write("m2/repository/test/example/lib/1/lib-1.pom.sha1", "0".repeat(40));
    world.write("m2/repository/notes.txt", "");
    let lock = |folder| {
        world.manifest(format!("[maven]\nupstream = \"https://maven.example.test\"\nfolders = [\"{folder}\"]"));
        world.sealift("lock --offline").run()
    };
    lock("m2").exits(2).says("m2 is not the top of a Maven repository");
    lock("m2/repository/test").exits(2).says("is not the top");
    lock("m2/repository").exits(0).says("such as m2/repository/notes.txt").says("does not match the .sha1 beside it");
}

#[test]
fn a_file_is_read_for_its_sha1_once_unless_the_memory_of_that_is_damaged() {
    let world = World::new();
    world.manifest("[maven]\nupstream = \"https://maven.example.test\"\nfolders = [\"repo\"]");
    let add = |version: &str| world.write(format!("repo/test/example/lib/{version}/lib-{version}.jar"), version);
    add("1");
    // A pipe in place of a `.sha1` must not be waited for.
    world.sh("mkfifo repo/test/example/lib/1/lib-1.jar.sha1").ok();
    world.deliver("--offline");
    let blob = format!("builder/blobs/sha256/{}/{}", &sha256("1")[..2], sha256("1"));
    world.write(&blob, "x");
    add("2");
    world.deliver("--offline --since 1");
    let served = world.serve("").get("/agents.2/maven/test/example/lib/1/lib-1.jar.sha1");
    assert_eq!(served.text(), &world.sh("printf 1 | sha1sum").ok().stdout[..40]);

    let mut memory = world.bytes("builder/maven-sha1");
    memory[40] ^= 1;
    world.write("builder/maven-sha1", memory);
    add("3");
    world.build("--offline --since 2").run().exits(1).says(&format!("{blob} is missing or damaged"));
}

#[test]
fn gradle_builds_from_its_lockfile_with_parents_boms_modules_and_classifiers() {
    let world = World::new();
    world.write("jar/note", "");
    let publish = |name: &str, rest: &str, jars: &[&str]| {
        world.write(format!("up/test/example/{name}/1/{name}-1.pom"), pom(name, "1", rest));
        for jar in jars {
            world.sh(format!("cd jar && zip -q ../up/test/example/{name}/1/{jar} note")).ok();
        }
    };
    let with = |name, version, more: &str| {
        dependency("test.example", name, version).replace("</dependency>", &format!("{more}</dependency>"))
    };
    let import = with("bom", "${boms}", "<type>pom</type><scope>import</scope>");
    publish("bom", "<packaging>pom</packaging>", &[]);
    world.write("up/test/example/bom/0/bom-0.pom", pom("bom", "0", "<packaging>pom</packaging><name>&oslash;</name>"));
    publish(
        "parent",
        &format!(
            "<packaging>pom</packaging><properties><boms>0</boms></properties><dependencyManagement><dependencies>{import}</dependencies></dependencyManagement>"
        ),
        &[],
    );
    publish("native", "", &["native-1.jar", "native-1-linux.jar"]);
    let parent = dependency("test.example", "parent", "1").replace("dependency>", "parent>");
    let needs = with("native", "${project.version}", "<classifier>linux</classifier>") + &with("rich", "1", "");
    publish(
        "lib",
        &format!("{parent}<properties><boms>1</boms></properties><dependencies>{needs}</dependencies>"),
        &["lib-1.jar"],
    );
    publish("rich", "<!-- do_not_remove: published-with-gradle-metadata -->", &["rich-jvm-1.jar"]);
    world.write(
        "up/test/example/rich/1/rich-1.module",
        r#"{"formatVersion":"1.1","component":{"group":"test.example","module":"rich","version":"1"},"variants":[
            {"name":"run","attributes":{"org.gradle.usage":"java-runtime"},"files":[{"name":"rich.jar","url":"rich-jvm-1.jar"}]},
            {"name":"sources","attributes":{"org.gradle.category":"documentation"},"files":[{"name":"s.jar","url":"s.jar"}]}]}"#,
    );
    // It has no POM, so its jars are not those of the locked versions.
    let impostor =
        Upstream::start(|seen| if seen.target.ends_with(".jar") { Reply::ok("other") } else { Reply::status(404) });
    let upstream = Upstream::of_folder(world.path("up"));
    world.write("app/settings.gradle", "");
    world.write(
        "app/build.gradle",
        "plugins { id 'java' }; repositories { mavenCentral() }; dependencies { implementation 'test.example:lib:+' }
        configurations.runtimeClasspath.resolutionStrategy.activateDependencyLocking()
        def files = configurations.runtimeClasspath
        tasks.register('show') { doLast { println files*.name.sort() } }",
    );
    let lines = ["lib", "native", "rich"].map(|name| format!("test.example:{name}:1=runtimeClasspath\n"));
    world.write(
        "app/gradle.lockfile",
        format!("# This is a Gradle generated file for dependency locking.\n{}empty=\n", lines.concat()),
    );
    assert_eq!(world.sealift("init").ok().never_says("warning").stdout, "app/gradle.lockfile\n");
    world.manifest(format!(
        "locks = ['app/gradle.lockfile']\n[maven]\nupstream = ['{}', '{}']",
        impostor.url, upstream.url
    ));
    world.deliver("").says("pinned as first seen");
    assert!(upstream.seen().iter().all(|seen| seen.repeats == 0));
    assert!(impostor.seen().iter().all(|seen| seen.target.ends_with(".pom")));
    let script = format!("{JAVA_AT_HOME}; gradle --no-daemon -q -p app show");
    assert_eq!(world.sandbox(script).ok().stdout, "[lib-1.jar, native-1-linux.jar, rich.jar]\n");
}

#[test]
fn maven_4_names_the_default_repository_in_its_settings() {
    let world = World::new();
    world.write("up/test/example/lib/1/lib-1.pom", pom("lib", "1", "<packaging>pom</packaging>"));
    let upstream = Upstream::of_folder(world.path("up"));
    let repository =
        "<repositories><repository><id>central</id><url>${maven.repo.central}</url></repository></repositories>";
    world.write(
        "four/conf/settings.xml",
        format!("<settings><profiles><profile>{repository}</profile></profiles></settings>"),
    );
    world.write(
        "four/conf/maven-system.properties",
        format!("maven.repo.central = ${{env.MAVEN_REPO_CENTRAL:-{}}}", upstream.url),
    );
    world.write("bin/mvn", format!("#!/bin/sh\necho 'Maven home: {}'", world.path("four").display()));
    world.write("gradle.lockfile", "test.example:lib:1=a");
    world.manifest("locks = ['gradle.lockfile']");
    world.sh("chmod +x bin/mvn; PATH=$PWD/bin:$PATH sealift lock --store builder").ok().says("pinned 1 file");
}

#[test]
fn an_empty_gradle_lockfile_is_refused() {
    let world = World::new();
    world.write("gradle.lockfile", "\n");
    world.sealift("pins gradle.lockfile").run().exits(2).says("gradle.lockfile: it is empty");
}
