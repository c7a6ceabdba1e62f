//! The command line: arguments, exit codes, progress bars and printed tables.

mod copying;
mod ends;
mod environments;
mod marks;
mod print;
mod projects;
mod querying;
mod running;
mod templates;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    flag,
};

use crate::{
    flow::{Cancel, Env, Error},
    repository::{Repository, Site},
    rules,
};

/// An ETL workbench for the terminal. With no command, it opens the workbench.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 done, 1 failed, 2 bad usage or invalid project, 3 done with rejects, 130 cancelled."
)]
struct Cli {
    /// A project file, or the name of a project in the repository, to open
    project: Option<String>,
    /// The repository's file [default: in your data folder]
    #[arg(long, global = true, env = "ROWSTEP_REPOSITORY", value_name = "PATH")]
    repository: Option<PathBuf>,
    /// The environment, whose connections, parameters and base folder override a project's own
    #[arg(long, global = true, env = "ROWSTEP_ENV", value_name = "NAME")]
    env: Option<String>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args)]
struct Params {
    /// Set a parameter, which rules and brackets read as REF.NAME
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    given: Vec<(String, String)>,
}

#[derive(Args)]
struct Chosen {
    /// A project file, or the name of a project in the repository
    #[arg(value_name = "FILE-OR-NAME")]
    project: String,
    #[command(flatten)]
    params: Params,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run a project file, or the published revision of a project
    Run {
        #[command(flatten)]
        chosen: Chosen,
        /// Rows per block, in place of the sources' own
        #[arg(long, value_name = "ROWS")]
        block_size: Option<std::num::NonZeroUsize>,
    },
    /// List every problem of a project, each with its place
    Check(Chosen),
    /// Run SQL on a database or a file, read-only unless asked
    Query(querying::Query),
    /// Move a database to another with its keys, by one project for each table
    #[command(subcommand)]
    Template(templates::Command),
    /// Copy a file, a table or a whole database to another
    Copy(copying::Copy),
    /// Show how far a project's incremental sources have been loaded, or start them over
    Marks(marks::Marks),
    /// Keep connections in the repository, and test them
    #[command(subcommand)]
    Connection(environments::Connection),
    /// Keep environments, such as dev and prod, that a project runs in unedited
    #[command(subcommand)]
    Env(environments::Environment),
    /// Print the value of a Lua expression, as a rule would give it
    Eval {
        #[arg(allow_hyphen_values = true)]
        expression: String,
        #[command(flatten)]
        params: Params,
    },
    /// Store project files in the repository, and publish those that pass the check
    Import {
        #[arg(required = true)]
        files: Vec<PathBuf>,
        #[command(flatten)]
        params: Params,
    },
    /// Write a project's latest revision to a file or to standard output
    Export {
        name: String,
        file: Option<PathBuf>,
        /// This revision instead
        #[arg(long, value_name = "NUMBER")]
        revision: Option<u32>,
        /// Replace a file that holds something else
        #[arg(long)]
        force: bool,
    },
    /// Make a project's latest revision the one that runs, if it passes the check
    Publish {
        name: String,
        #[command(flatten)]
        params: Params,
    },
    /// List the projects in the repository
    List {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// List the latest runs, or show one with its rejects
    Runs {
        /// Only this project's
        name: Option<String>,
        /// Show the run with this number
        #[arg(long, value_name = "NUMBER", conflicts_with = "name")]
        show: Option<i64>,
        /// How many to list
        #[arg(long, default_value_t = 20, value_name = "COUNT")]
        last: u32,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
    Rejects = 3,
    Cancelled = 130,
}

/// Why a command stopped early.
struct Stop(Exit, String);

impl Stop {
    fn invalid(cause: impl ToString) -> Stop {
        Stop(Exit::Invalid, cause.to_string())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Stop {
        Stop(if error == Error::Cancelled { Exit::Cancelled } else { Exit::Failed }, error.to_string())
    }
}

/// Has Ctrl-C and SIGTERM make this request. SIGHUP is left alone, since a handler would undo nohup.
fn stop_on_signals(cancel: Cancel) -> Result<Cancel, Stop> {
    // A second Ctrl-C does not wait for a server that has stopped answering.
    let hasty = flag::register_conditional_shutdown(SIGINT, Exit::Cancelled as i32, cancel.0.clone());
    let patient =
        || [SIGINT, SIGTERM].into_iter().try_for_each(|signal| flag::register(signal, cancel.0.clone()).map(drop));
    hasty.and_then(|_| patient()).map_err(|error| Error::io("signals", &error))?;
    Ok(cancel)
}

pub fn main() -> ExitCode {
    // With a handler, passing the limit on file size is an error like a full disk, and not the end of the process.
    _ = flag::register(SIGXFSZ, Cancel::default().0);
    let exit = perform(Cli::parse()).unwrap_or_else(|Stop(exit, message)| {
        print::note(&format!("error: {message}"));
        exit
    });
    ExitCode::from(exit as u8)
}

fn perform(cli: Cli) -> Result<Exit, Stop> {
    let site = &Site { environment: cli.env.filter(|name| !name.is_empty()), ..Site::find(cli.repository.as_deref())? };
    if !matches!(cli.command, Some(Command::Env(_) | Command::Connection(environments::Connection::Add { .. })))
        && site.environment.is_some()
    {
        site.environments().map_err(Stop::invalid)?;
    }
    let command = match (cli.command, cli.project) {
        (Some(command), None) => command,
        (Some(_), Some(project)) => return Err(Stop::invalid(format!("put the command first, before {project}"))),
        (None, project) => return projects::workbench(project.as_deref(), site),
    };
    match command {
        Command::Run { chosen, block_size } => running::run(&chosen, block_size.map(usize::from), site),
        Command::Check(chosen) => projects::check(&chosen, site),
        Command::Query(query) => querying::query(&query, site),
        Command::Template(command) => templates::template(command, &Repository::open(site)?),
        Command::Copy(copy) => copying::copy(&copy, site),
        Command::Marks(asked) => marks::marks(&asked, site),
        Command::Connection(command) => environments::connection(command, site),
        Command::Env(command) => environments::environment(command, &Repository::open(site)?),
        Command::Eval { expression, params } => {
            let world = rules::World { base: ".".into(), repository: site.repository.clone(), ..Default::default() };
            let mut scratch = rules::Scratch::default();
            let value = rules::evaluate(&expression, &rules::Refs::new(world, &params.given), &mut scratch);
            scratch.take_effects().iter().for_each(|effect| print::note(&effect.to_string()));
            let stop = |problems: crate::model::Problems| match problems.are_outside() {
                true => Stop(Exit::Failed, problems.to_string()),
                false => Stop::invalid(problems),
            };
            print::data(&format!("{}\n", value.map_err(stop)?))
        }
        Command::Import { files, params } => projects::import(&files, &params, &Repository::open(site)?),
        Command::Export { name, file, revision, force } => {
            projects::export(&name, file.as_deref(), revision, force, &Repository::open(site)?)
        }
        Command::Publish { name, params } => projects::publish(&name, &params, &Repository::open(site)?),
        Command::List { json } => projects::list(json, &Repository::open(site)?),
        Command::Runs { show: Some(id), json, .. } => running::show(id, json, &Repository::open(site)?),
        Command::Runs { name, last, json, .. } => running::list(name.as_deref(), last, json, &Repository::open(site)?),
    }
}
