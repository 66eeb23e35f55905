//! What every command has: help, completions, man pages, and good manners on a terminal and in a pipe.

mod interrupt;
mod messages;
mod verbose_builder;
mod verbose_depot;

use std::process::Stdio;

use crate::support::{Run, World};

const PROGRAMS: [&str; 2] = ["sealift", "sealift-depot"];

/// Every command that has no further subcommand, with its help.
fn commands(world: &World, typed: &str) -> Vec<(String, String)> {
    let help = world.sh(format!("{typed} --help")).ok().stdout;
    let Some((_, listing)) = help.split_once("\nCommands:\n") else { return vec![(typed.into(), help)] };
    let lines = listing.lines().take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = lines.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.flat_map(|name| commands(world, &format!("{typed} {name}"))).collect()
}

#[test]
fn every_command_has_a_man_page_that_renders_with_its_examples() {
    let world = World::empty();
    for program in PROGRAMS {
        world.sh(format!("{program} man --out man/man1")).ok();
        let commands = commands(&world, program);
        assert!(commands.len() > 12);
        for (typed, help) in commands {
            assert!(help.contains("Examples:\n  # "), "{typed} needs a line in its program's examples.rs");
            let page = world.sh(format!("groff -man -Tascii -P-cbou man/man1/{}.1", typed.replace(' ', "-"))).ok();
            assert_eq!(page.stderr, "");
            let examples = page.stdout.split_once("Examples:").unwrap().1;
            assert!(examples.lines().any(|line| line.trim_start().starts_with(&typed)), "{examples}");
        }
    }
    world.write("file", "");
    world.sealift("man --out file/man").run().exits(2).says("cannot create file/man");
    assert_eq!(world.list(""), ["file", "home", "man"]);
}

#[test]
fn bash_completes_commands_and_flags() {
    let world = World::empty();
    let complete = |program: &str, words: &str| {
        let script = format!(
            r#"eval "$({program} completions bash)"; COMP_WORDS=({program} {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            [[ $(complete -p {program}) =~ -F\ ([^ ]+) ]]
            "${{BASH_REMATCH[1]}}" {program} "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}""#
        );
        world.command("bash").args(["-c", &script]).ok().stdout
    };
    assert_eq!(complete("sealift", "keyg"), "keygen\n");
    assert_eq!(complete("sealift", "diff --mark"), "--markdown\n");
    assert_eq!(complete("sealift-depot", "imp"), "import\n");
    assert_eq!(complete("sealift-depot", "import --wat"), "--watch\n");
    world.depot("completions zsh").ok().says("#compdef sealift-depot");
    world.sealift("completions cmd").run().exits(2).says("bash");
}

#[test]
fn no_color_takes_the_colour_off_a_terminal() {
    let world = World::empty();
    for line in ["sealift --help", "sealift build", "sealift-depot --help", "sealift-depot imprt"] {
        let on_terminal = |no_color: &str| {
            world
                .command("script")
                .args(["-qc", line, "/dev/null"])
                .env("TERM", "xterm")
                .env("NO_COLOR", no_color)
                .run()
        };
        on_terminal("").says("\x1b[");
        on_terminal("1").says("Usage:").never_says("\x1b");
    }
}

#[test]
fn a_closed_pipe_is_quiet_and_a_full_disk_is_not() {
    let world = World::of_files();
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    world.build("").stdout(closed()).stderr(closed()).ok();
    world.depot("import out").stdout(closed()).stderr(closed()).ok();
    assert_eq!(world.active(), Some(1));
    let builder =
        ["--help", "completions zsh", "diff agents agents --markdown", "sbom agents"].map(|line| world.sealift(line));
    let depot = ["--help", "completions bash", "status", "sbom agents"].map(|line| world.depot(line));
    for mut command in builder.into_iter().chain(depot) {
        assert_eq!(command.stdout(closed()).ok().stderr, "");
    }
    world
        .sh("sealift-depot sbom agents --store depot >/dev/full")
        .run()
        .exits(1)
        .says("cannot write to standard output");
}
