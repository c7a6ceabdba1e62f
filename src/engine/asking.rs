//! A query that is in no flow: on a database, over files, or over rows at hand.

use std::{io::Read, sync::Arc};

use super::{Proposal, Reach, Surroundings, check, propose};
use crate::{
    components::{self, file_source, settle_source},
    db::{Database, Dialect, Statement, read::Take},
    flow::{self, Block, Cancel, Checked, Emit, Error, Input, Mode, Next, Run, Work},
    model::{Columns, Problem, Problems, Project, REJECTS_PORT, Setting, Spot},
    rules::{self, evaluate_brackets},
    sql::{self, Piece, Scan},
};

#[derive(Clone, Default)]
pub struct File {
    /// What a query calls it.
    pub table: String,
    pub path: String,
    /// The project's component that reads it, whose settings then hold.
    pub component: Option<String>,
    /// The number of that component's port.
    pub port: usize,
    /// Properties of the source for a file that no component reads.
    pub stated: Setting,
    /// Whether all its columns are text, and not of the types that its first rows suggest.
    pub is_text: bool,
}

#[derive(Clone)]
pub enum Subject {
    Database(Database),
    Files(Vec<File>),
    /// Tables by name.
    Rows(Vec<(String, Columns, Vec<Block>)>),
}

/// What a query is asked in. The project gives it parameters, and may have nothing else.
#[derive(Clone)]
pub struct Asking {
    pub project: Project,
    pub surroundings: Surroundings,
}

struct FileScan {
    source: Arc<dyn Checked>,
    port: usize,
    size: (usize, usize),
    /// Whether the project sends the file's rejects elsewhere.
    skips_rejects: bool,
    cancel: Cancel,
}

/// A source's work, outside any flow.
pub(super) fn pieces(
    source: Arc<dyn Checked>,
    cancel: &Cancel,
    block_size: Option<usize>,
) -> flow::Result<impl Iterator<Item = Work> + use<>> {
    let (mut step, mut work) =
        (Some(source.open(&Run::new(Mode::Run, cancel.clone(), block_size, Vec::new()))?), Vec::new());
    let steps = std::iter::from_fn(move || {
        let next = step.as_mut()?.step(Input::None, &mut work);
        step.take_if(|_| next != Ok(Next::Again));
        Some(work.drain(..).chain(next.err().map(|error| Work::later(|| Err(error)))).collect::<Vec<_>>())
    });
    Ok(steps.flatten())
}

impl Scan for FileScan {
    fn pieces(&self) -> flow::Result<Box<dyn Iterator<Item = Piece> + Send>> {
        let (skips_rejects, port) = (self.skips_rejects, self.port);
        let rows = move |Emit { outputs, rejects, .. }| match rejects.first().filter(|_| !skips_rejects) {
            Some(reject) => {
                let way = if reject.misfit.column.is_some() { "; read as text, every value fits" } else { "" };
                Err(Error::at(&reject.origin, format!("{}{way}", reject.misfit)))
            }
            None => Ok(outputs.into_iter().find(|(own, _)| *own == port).map(|(_, output)| output.block)),
        };
        let pieces = pieces(self.source.clone(), &self.cancel, None)?;
        Ok(Box::new(pieces.map(move |work| Box::new(move || work.done().and_then(rows)) as Piece)))
    }

    fn size(&self) -> (usize, usize) {
        self.size
    }
}

/// About how many rows a file has, going by its first lines, and its bytes.
fn size_of_file(path: &std::path::Path) -> std::io::Result<(usize, usize)> {
    let (file, mut start) = (std::fs::File::open(path)?, Vec::new());
    let (bytes, read) = (file.metadata()?.len() as usize, file.take(1 << 20).read_to_end(&mut start)?);
    Ok(((memchr::memchr_iter(b'\n', &start).count() * bytes / read.max(1)).saturating_sub(1), bytes))
}

impl Asking {
    /// The settings of a source that reads a file.
    pub fn settings(&self, file: &File) -> Result<Setting, Problem> {
        let own = file.component.as_ref().and_then(|name| self.project.root.at(&["components", name])).cloned();
        let mut settings = own.clone().unwrap_or_else(|| Setting::table(file_source(&file.path)));
        file.stated.entries().iter().for_each(|entry| settings.put(&[&entry.key], Some(entry.value.clone())));
        if own.is_none() {
            let settled = settle_source(&settings, &file.path, &self.surroundings.base);
            settled
                .map_err(|error| Problem::new(error).outside())?
                .into_iter()
                .for_each(|(key, value)| settings.put(&[key], Some(value)));
            let kind = components::find(&settings);
            let is_typed = kind.is_none_or(|kind| kind.property("leading_zeros").is_none()) && !file.is_text;
            let weigh = || {
                propose(&self.alone(&settings), "file", &self.surroundings, &self.surroundings.cancel, Reach::FirstRows)
            };
            // Where nothing can be proposed, the check of the plain settings says why.
            let proposal = (!is_typed && settings.get("ports").is_none()).then(weigh).and_then(Result::ok);
            proposal.iter().flat_map(Proposal::settings).for_each(|(key, value)| settings.put(&[key], value));
        }
        let columns = settings.at_mut(&["columns"]).and_then(Setting::entries_mut).filter(|_| file.is_text);
        for column in columns.into_iter().flatten().map(|column| &mut column.value) {
            ["format", "implied"]
                .into_iter()
                .for_each(|key| column.entries_mut().into_iter().for_each(|own| own.retain(|own| own.key != key)));
            match column.at_mut(&["type"]) {
                Some(ty) => *ty = Setting::of_text("text"),
                None => *column = Setting::of_text("text"),
            }
        }
        Ok(settings)
    }

    /// The project with one component in place of all its own.
    fn alone(&self, settings: &Setting) -> Setting {
        let mut root = self.project.root.clone();
        ["tests", "steps"].into_iter().for_each(|key| root.put(&[key], None));
        root.put(&["components"], Some(Setting::table([("file", settings.clone())])));
        root
    }

    pub fn open(&self, file: &File) -> Result<(Columns, Arc<dyn Scan>), Problem> {
        let design = check(Project::of(self.alone(&self.settings(file)?))?, &self.surroundings);
        let problem = || {
            Problem::new(design.problems_of("file").map(|problem| &*problem.message).collect::<Vec<_>>().join("; "))
                .outside()
        };
        let source = design.parts[0].checked.clone().ok_or_else(problem)?;
        let rejects = file.component.as_ref().map(|name| format!("{name}.{REJECTS_PORT}"));
        let skips_rejects = rejects.is_some_and(|port| self.project.root.mentions(&port));
        let size = size_of_file(&self.surroundings.base.join(&file.path)).unwrap_or_default();
        Ok((
            source.outputs().get(file.port).cloned().ok_or_else(problem)?,
            Arc::new(FileScan {
                source,
                port: file.port,
                size,
                skips_rejects,
                cancel: self.surroundings.cancel.clone(),
            }),
        ))
    }

    fn statements(&self, text: &str, subject: &Subject) -> Result<Vec<Statement>, Problem> {
        let evaluate =
            |_: &components::Context, refs: &rules::Refs| evaluate_brackets(text, rules::Dialect::Sql, refs, &[]);
        let template = self.surroundings.enter(&self.project, &mut Problems::default(), evaluate).0;
        let template = template.map_err(|problems| problems.0.into_iter().next().unwrap_or_default())?;
        let dialect = if let Subject::Database(database) = subject { database.dialect } else { Dialect::Postgres };
        Some(Statement::bind_all(&template, dialect).map_err(Problem::new)?)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| Problem::new("there is no query yet"))
    }

    fn only(&self, text: &str, subject: &Subject) -> Result<Statement, Problem> {
        let mut all = self.statements(text, subject)?;
        if all.len() == 1 { Ok(all.remove(0)) } else { Err(Problem::new("a read-only query is one statement")) }
    }

    fn local(&self, statement: &Statement, subject: &Subject) -> Result<(sql::Query, Vec<Arc<dyn Scan>>), Problem> {
        let (mut tables, mut scans) = (Vec::new(), Vec::new());
        let mut add = |name: &String, (columns, scan)| {
            tables.push((name.clone(), columns));
            scans.push(scan);
        };
        match subject {
            Subject::Database(_) => {}
            Subject::Rows(all) => all.iter().for_each(|(name, columns, blocks)| {
                add(name, (columns.clone(), Arc::new(blocks.clone()) as Arc<dyn Scan>))
            }),
            // A file that the query does not name is not opened. Its name is still known, in case that was misspelt.
            Subject::Files(files) => {
                for file in files {
                    add(
                        &file.table,
                        if statement.mentions(&file.table) {
                            self.open(file)?
                        } else {
                            (Columns::default(), Arc::new(Vec::<Block>::new()))
                        },
                    );
                }
            }
        }
        Ok((sql::Query::new(statement, &tables, sql::USUAL_MEGABYTES << 20)?, scans))
    }

    /// With `writes`, it gives how many rows were changed where there is no result. A result has at least one block.
    pub fn ask(&self, subject: &Subject, text: &str, writes: bool, take: &mut Take) -> Result<Option<u64>, Problem> {
        let cancel = &self.surroundings.cancel;
        let asked = match subject {
            Subject::Database(database) if writes => {
                self.statements(text, subject).and_then(|all| database.alter(&all, cancel, take))
            }
            Subject::Database(database) => {
                self.only(text, subject).and_then(|query| database.browse(&query, cancel, take)).map(|()| None)
            }
            _ => self.only(text, subject).and_then(|query| self.local(&query, subject)).and_then(|(query, scans)| {
                query
                    .stream(&scans, cancel, take)
                    .map(|()| None)
                    .map_err(|error| Problem::new(error.to_string().trim_start_matches("query: ")).outside())
            }),
        };
        asked.map_err(|problem| Problem {
            spot: problem.spot.or_else(|| Spot::named_in(text, &problem.message)),
            ..problem
        })
    }

    pub fn plan(&self, subject: &Subject, text: &str) -> Result<Vec<String>, Problem> {
        let statement = self.only(text, subject)?;
        match subject {
            Subject::Database(database) => database.plan(&statement, &self.surroundings.cancel),
            _ => self.local(&statement, subject).map(|(query, _)| query.plan.lines().map(str::to_owned).collect()),
        }
    }
}

/// Whether a query failed because it may only read, as each database words that.
pub fn is_for_want_of_writing(problem: &Problem) -> bool {
    ["read-only", "readonly", "read only", "only read"]
        .iter()
        .any(|words| problem.message.to_lowercase().contains(words))
}
