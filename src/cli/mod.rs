//! The command line: arguments, exit codes, progress bars and printed tables.

mod accounts;
mod copying;
mod ends;
mod environments;
mod grid;
mod history;
mod inspecting;
mod marks;
mod print;
mod projects;
mod querying;
mod running;
mod schedules;
mod schema;
mod templates;

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand};
use signal_hook::{
    consts::{SIGINT, SIGTERM, SIGXFSZ},
    flag,
};

use crate::{
    flow::{Cancel, Env, Error, Means},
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
    /// Who you are, as NAME or NAME.CLIENT, where the repository has accounts. The password is asked, or is ROWSTEP_PASSWORD
    #[arg(long, global = true, env = "ROWSTEP_USER", value_name = "NAME")]
    user: Option<String>,
    /// How many threads work at once in each project [default: one for each core]
    #[arg(long, global = true, env = Means::VARIABLES[0], value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// The most memory to hold. Sorts and joins spill to disk to stay within it, and a run that cannot fails
    #[arg(long, global = true, env = Means::VARIABLES[1], value_name = "MB", value_parser = clap::value_parser!(u32).range(64..))]
    memory: Option<u32>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Args, Default)]
struct Params {
    /// Set a parameter, which rules and brackets read as REF.NAME
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = pair)]
    given: Vec<(String, String)>,
}

#[derive(Args)]
struct Chosen {
    /// The file of a project or job, or its name in the repository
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
    /// Run a project or a job: a file, or the published revision of a name
    Run {
        #[command(flatten)]
        chosen: Chosen,
        #[command(flatten)]
        manner: running::Manner,
    },
    /// List every problem of a project, each with its place
    Check(Chosen),
    /// Run a project's own tests, which reach no database and write nothing
    Test {
        #[command(flatten)]
        chosen: Chosen,
        /// Only these
        #[arg(value_name = "TEST")]
        names: Vec<String>,
    },
    /// Follow source rows through a project, rule by rule, or list where its columns come from
    Why(inspecting::Why),
    /// Put the same rows through two revisions of a project, and show what differs. It exits with 1 if anything does
    Diff(inspecting::Diff),
    /// Open the rows that a run failed on in the simulator
    Reopen {
        run: i64,
        /// With the project as it is now, and not as it ran
        #[arg(long)]
        latest: bool,
        /// Print the trail of the failing row, as it does without a terminal
        #[arg(long)]
        print: bool,
    },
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
    /// Cancel a run, whichever process has it
    Cancel { run: i64 },
    /// Show what runs and the scheduler have said
    Log(history::Log),
    /// Query the history of runs, steps, components and ports, or say how long it is kept
    History(history::History),
    /// Keep the times at which published projects and jobs run
    #[command(subcommand)]
    Schedule(schedules::Command),
    /// Run the schedules, until it is stopped
    Scheduler {
        /// Only start what is due now, and wait for that
        #[arg(long)]
        once: bool,
    },
    /// Be an engine of the grid, until it is stopped
    Worker(grid::Worker),
    /// List the engines of the grid, with their state and load
    Engines {
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Run a command once no other with the same lock is running on this machine
    Queue(schedules::Queue),
    /// Copy a published project, or a job with all that it runs, to another repository
    Transfer {
        name: String,
        /// The other repository's file
        to: PathBuf,
        /// Who you are there. The password is asked, or is ROWSTEP_TO_PASSWORD
        #[arg(long = "as", value_name = "USER")]
        other_user: Option<String>,
    },
    /// Copy the repository to a new file, while it is in use
    Backup { file: PathBuf },
    /// Log on, and stay so for later commands
    Login { name: Option<String> },
    /// End that logon
    Logout,
    /// Keep the users of your client
    #[command(subcommand)]
    User(accounts::User),
    /// Add a client: a group of users who see nothing of the others'
    #[command(subcommand)]
    Client(accounts::Client),
    /// Print the completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the man page, or write one for each command into a folder
    Man { folder: Option<PathBuf> },
    /// Print the JSON Schema of projects and jobs, for an editor
    Schema,
}

fn pair(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Done,
    Failed,
    Invalid,
    Rejects,
    Cancelled,
    /// What `queue` passes on.
    Other(u8),
}

impl Exit {
    fn code(self) -> u8 {
        match self {
            Exit::Done => 0,
            Exit::Failed => 1,
            Exit::Invalid => 2,
            Exit::Rejects => 3,
            Exit::Cancelled => 130,
            Exit::Other(code) => code,
        }
    }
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
    let hasty = flag::register_conditional_shutdown(SIGINT, Exit::Cancelled.code().into(), cancel.0.clone());
    let patient =
        || [SIGINT, SIGTERM].into_iter().try_for_each(|signal| flag::register(signal, cancel.0.clone()).map(drop));
    hasty.and_then(|_| patient()).map_err(|error| Error::io("signals", &error))?;
    Ok(cancel)
}

/// The commands and their options.
pub fn grammar() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    // With a handler, passing the limit on file size is an error like a full disk, and not the end of the process.
    _ = flag::register(SIGXFSZ, Cancel::default().0);
    let exit = perform(Cli::parse()).unwrap_or_else(|Stop(exit, message)| {
        print::note(&format!("error: {message}"));
        exit
    });
    ExitCode::from(exit.code())
}

fn perform(cli: Cli) -> Result<Exit, Stop> {
    Means { threads: cli.threads.map(usize::from), megabytes: cli.memory.map(|most| most as usize) }.state();
    let site = Site { environment: cli.env.filter(|name| !name.is_empty()), ..Site::find(cli.repository.as_deref())? };
    let user =
        if let Some(Command::Login { name: Some(name) }) = &cli.command { Some(name) } else { cli.user.as_ref() };
    let site = &match cli.command {
        Some(
            Command::Queue(_)
            | Command::Logout
            | Command::Eval { .. }
            | Command::Completions { .. }
            | Command::Man { .. }
            | Command::Schema,
        ) => site,
        _ => accounts::log_on(site, user.map(String::as_str), "ROWSTEP_PASSWORD")?,
    };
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
        Command::Run { chosen, manner } => running::run(&chosen, &manner, site),
        Command::Check(chosen) => projects::check(&chosen, site),
        Command::Test { chosen, names } => inspecting::test(&chosen, &names, site),
        Command::Why(asked) => inspecting::why(&asked, site),
        Command::Diff(asked) => inspecting::diff(&asked, site),
        Command::Reopen { run, latest, print } => inspecting::reopen(run, latest, print, Repository::open(site)?),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(), "rowstep", &mut script);
            print::data(&String::from_utf8_lossy(&script))
        }
        Command::Man { folder: Some(folder) } => {
            let written = std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(grammar(), &folder));
            written.map_err(|error| Error::io(folder.display(), &error))?;
            Ok(print::done(&format!("Wrote the pages to {}.", folder.display())))
        }
        Command::Man { folder: None } => {
            let mut page = Vec::new();
            clap_mangen::Man::new(grammar()).render(&mut page).map_err(|error| Error::io("the man page", &error))?;
            print::data(&String::from_utf8_lossy(&page))
        }
        Command::Schema => print::data(&print::json(&schema::schema())),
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
        Command::Runs { show: Some(id), json, .. } => history::show(id, json, &Repository::open(site)?),
        Command::Runs { name, last, json, .. } => history::list(name.as_deref(), last, json, &Repository::open(site)?),
        Command::Cancel { run } => crate::jobs::cancel(run, &Repository::open(site)?)
            .map_err(Stop::invalid)
            .map(|()| print::done(&format!("Asked run {run} to stop."))),
        Command::Log(asked) => history::log(asked, &Repository::open(site)?),
        Command::History(asked) => history::history(asked, &Repository::open(site)?),
        Command::Schedule(command) => schedules::schedule(command, &Repository::open(site)?),
        Command::Scheduler { once } => schedules::scheduler(once, &Repository::open(site)?),
        Command::Worker(worker) => grid::worker(worker, site),
        Command::Engines { json } => grid::engines(json),
        Command::Queue(queue) => schedules::queue(queue),
        Command::Transfer { name, to, other_user } => {
            let other = accounts::log_on(Site::find(Some(&to))?, other_user.as_deref(), "ROWSTEP_TO_PASSWORD")?;
            Ok(print::done(
                &crate::jobs::transfer(&name, &Repository::open(site)?, &Repository::open(&other)?)?.join("\n"),
            ))
        }
        Command::Backup { file } => {
            Repository::open(site)?.back_up(&file)?;
            Ok(print::done(&format!(
                "Wrote {}. Its secrets need the key in {}.",
                file.display(),
                site.config.display()
            )))
        }
        Command::Login { .. } => Repository::open(site)?
            .keep_logon()
            .map_err(Stop::invalid)
            .map(|()| print::done("Logged on, until `rowstep logout`.")),
        Command::Logout => Ok(print::done(if site.log_out()? { "Logged out." } else { "No logon was kept." })),
        Command::User(command) => accounts::user(command, &Repository::open(site)?),
        Command::Client(command) => accounts::client(command, &Repository::open(site)?),
    }
}
