//! What both programs say about themselves: examples in `--help`, shell completions and man pages.

use std::path::PathBuf;

use clap::{Command, Parser};

use super::{IoContext, Result, Status, print_raw};

/// What a command does, and the command as it is typed.
pub type Examples = [(&'static str, &'static str)];

/// One command's man page.
#[derive(Debug, PartialEq, Eq)]
pub struct ManPage {
    pub file_name: String,
    pub roff: String,
}

// The subcommands that both programs have. A doc comment here would become their help.
#[derive(clap::Subcommand)]
pub enum Documents {
    /// Print the script that completes this program's arguments in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    Man {
        /// The folder to write to
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
}

/// Gives each subcommand the examples that start with its name.
fn with_examples(command: Command, typed: &str, examples: &Examples) -> Command {
    command.mut_subcommands(|command| {
        let typed = format!("{typed} {}", command.get_name());
        let own = examples.iter().filter(|(_, line)| format!("{line} ").starts_with(&format!("{typed} ")));
        let own: String = own.map(|(purpose, line)| format!("\n  # {purpose}\n  {line}")).collect();
        let command = with_examples(command, &typed, examples);
        // A group of commands has its examples under each of them.
        if command.has_subcommands() || own.is_empty() {
            return command;
        }
        let earlier = command.get_after_help().map(|text| format!("{text}\n\n")).unwrap_or_default();
        command.after_help(format!("{earlier}Examples:{own}"))
    })
}

fn described<Cli: Parser>(examples: &Examples) -> Command {
    let command = Cli::command();
    let name = command.get_name().to_owned();
    with_examples(command, &name, examples)
}

/// Reads the command line. Asking for help, or bad usage, ends the program here.
pub fn parse<Cli: Parser>(examples: &Examples) -> Cli {
    Cli::from_arg_matches(&described::<Cli>(examples).get_matches()).unwrap_or_else(|error| error.exit())
}

/// A man page for the program and for each subcommand. The depot does not link the generator: see `depot::man`.
#[cfg(any(feature = "builder", test))]
pub fn render_man_pages<Cli: Parser>(examples: &Examples) -> Result<Vec<ManPage>> {
    fn render(command: &Command, man_pages: &mut Vec<ManPage>) -> Result<()> {
        let man = clap_mangen::Man::new(command.clone()).source(concat!("sealift ", env!("CARGO_PKG_VERSION")));
        let file_name = man.get_filename();
        let mut roff = Vec::new();
        man.render(&mut roff).cannot("compose", file_name.as_ref())?;
        // An example must not be justified or hyphenated.
        let roff = String::from_utf8_lossy(&roff).replace(".SH EXTRA\n", ".SH NOTES\n.nf\n");
        man_pages.push(ManPage { file_name, roff });
        for subcommand in command.get_subcommands().filter(|one| !one.is_hide_set()) {
            render(subcommand, man_pages)?;
        }
        Ok(())
    }

    let mut command = described::<Cli>(examples).disable_help_subcommand(true);
    command.build();
    let mut man_pages = Vec::new();
    render(&command, &mut man_pages)?;
    Ok(man_pages)
}

impl Documents {
    /// Runs the subcommand, rendering man pages from the command line's definition.
    #[cfg(feature = "builder")]
    pub fn run<Cli: Parser>(self, examples: &Examples) -> Result<Status> {
        self.run_with::<Cli>(examples, || render_man_pages::<Cli>(examples))
    }

    /// Runs the subcommand, with man pages from the caller.
    pub fn run_with<Cli: Parser>(
        self,
        examples: &Examples,
        man_pages: impl FnOnce() -> Result<Vec<ManPage>>,
    ) -> Result<Status> {
        match self {
            Self::Completions { shell } => {
                let mut command = described::<Cli>(examples);
                let (name, mut script) = (command.get_name().to_owned(), Vec::new());
                clap_complete::generate(shell, &mut command, &name, &mut script);
                // For bash, clap_complete spells a hyphen in the program's name in two ways, and then matches no subcommand.
                let script = String::from_utf8_lossy(&script)
                    .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
                print_raw(script.as_bytes())?;
            }
            Self::Man { out } => {
                std::fs::create_dir_all(&out).cannot_use("create", &out)?;
                for ManPage { file_name, roff } in man_pages()? {
                    let path = out.join(file_name);
                    std::fs::write(&path, roff).cannot("write", &path)?;
                }
            }
        }
        Ok(Status::Done)
    }
}

/// For each program's own test of its examples.
#[cfg(test)]
pub fn assert_examples_parse<Cli: Parser>(examples: &Examples) {
    for (_, line) in examples {
        let words = line.split(' ').take_while(|word| !word.starts_with('>'));
        assert_eq!(words.clone().next(), Some(Cli::command().get_name()));
        Cli::try_parse_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
    }
}
