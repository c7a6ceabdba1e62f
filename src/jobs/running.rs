//! Running a job on this machine: each order on a thread, and all that happens on record before the next begins.

use std::{
    collections::{HashMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    Bundle,
    course::{Course, News, Order, Reply, Spot},
    paths::Ending,
    performing::Performing,
};
use crate::{
    flow::{Cancel, Result},
    model::{Setting, Variable, Variables},
    repository::{Level, OpenRun, Outcome, Repository, Resume, RunRecord, Start, Status, StepRecord, host},
};

const REPLY: &str = "reply";
const TICK: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Request {
    pub params: Vec<(String, String)>,
    pub resume: Resume,
    pub start: Start,
    pub cancel: Cancel,
}

struct Running<'a> {
    bundle: &'a Bundle,
    repository: &'a Repository,
    run: &'a OpenRun,
    lineage: &'a str,
    course: Course,
    waiting: VecDeque<Order>,
    /// By path, the orders under way, and the time limits of those and of the jobs that they are in.
    working: HashMap<String, Cancel>,
    limits: HashMap<String, (Spot, u64, Instant)>,
    tell: &'a mut dyn FnMut(&StepRecord),
}

fn is_within(path: &str, outer: &str) -> bool {
    outer.is_empty() || path.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

impl Running<'_> {
    fn note(&mut self, spot: &Spot, ending: &Ending, tries: u32) -> Result<()> {
        let Some(step) = self.bundle.step(spot) else { return Ok(()) };
        let Ending { status, message, rows, run, .. } = ending.clone();
        let (path, engine) = (spot.path.clone(), (status == Status::Running).then(host));
        let kind = if spot.round.is_some() { "round".into() } else { step.kind_name.clone() };
        let record = StepRecord { path, kind, status, engine, tries, message, rows, run, ..StepRecord::default() };
        self.repository.note_step(self.run.id, &record)?;
        let level = match status {
            Status::Waiting if record.message.is_empty() => return Ok(()),
            Status::Running | Status::Skipped => Level::Debug,
            Status::Done => Level::Info,
            Status::Failed => Level::Error,
            _ => Level::Warning,
        };
        (self.tell)(&record);
        let said = if record.message.starts_with("Done in") {
            record.message
        } else {
            format!("{status:?}. {}", record.message)
        };
        self.repository.log(Some(self.run.id), level, &spot.path, said.trim_end())
    }

    /// What an earlier run of this lineage had of an order, if that still holds.
    fn recalled(&self, order: &Order) -> Result<Option<Reply>> {
        Ok(match self.repository.recall(self.lineage, &order.spot.path, REPLY)?.filter(|_| order.attempt == 1) {
            Some(Reply::Ended(ending))
                if ending.status.is_good() || ending.status == Status::Failed && order.spot.is_borne =>
            {
                Some(Reply::Ended(Ending {
                    message: format!("Before the resume. {}", ending.message).trim_end().into(),
                    ..ending
                }))
            }
            Some(Reply::Ended(_)) | None => None,
            Some(Reply::Opened { mut globals, mut locals }) => {
                [&mut globals, &mut locals]
                    .into_iter()
                    .for_each(|own| own.retain(|_, value| *value != Variable::Given(None)));
                Some(Reply::Opened { globals, locals })
            }
            rounds => rounds,
        })
    }

    /// Takes the course as far as it goes without a reply. `own` is the path that has just replied.
    fn advance(&mut self, own: Option<&str>) -> Result<()> {
        while let news @ [_, ..] = &self.course.advance()[..] {
            for news in news {
                match news {
                    News::Planned(spot) => self.note(spot, &Ending::of(Status::Waiting, ""), 0)?,
                    News::Retried(spot, ending) => {
                        let message = format!("It is tried again, after: {}", ending.message);
                        self.note(spot, &Ending { status: Status::Waiting, message, ..ending.clone() }, 0)?;
                    }
                    News::Ended(spot, ending) => {
                        self.limits.remove(&spot.path);
                        (own == Some(&spot.path))
                            .then(|| {
                                self.repository.remember(self.lineage, &spot.path, REPLY, &Reply::Ended(ending.clone()))
                            })
                            .transpose()?;
                        self.note(spot, ending, 0)?;
                    }
                    News::Order(order) => match self.recalled(order)? {
                        Some(reply) => {
                            (!matches!(reply, Reply::Ended(_))).then(|| self.begin(order)).transpose()?;
                            self.course.hear(&order.spot, reply, true);
                        }
                        None => self.waiting.push_back((**order).clone()),
                    },
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, order: &Order) -> Result<()> {
        let end =
            |limit: u64| Instant::now().checked_add(Duration::from_secs(limit.saturating_add(order.pause_seconds)));
        self.limits.extend(
            order
                .limit_seconds
                .and_then(|limit| Some((order.spot.path.clone(), (order.spot.clone(), limit, end(limit)?)))),
        );
        self.note(&order.spot, &Ending::of(Status::Running, ""), order.attempt)
    }

    fn hear(&mut self, spot: &Spot, reply: Reply) -> Result<()> {
        self.working.remove(&spot.path);
        let is_ended = matches!(reply, Reply::Ended(_));
        (!is_ended).then(|| self.repository.remember(self.lineage, &spot.path, REPLY, &reply)).transpose()?;
        self.course.hear(spot, reply, false);
        self.advance(is_ended.then_some(&spot.path))
    }

    fn stop(&mut self, spot: &Spot, ending: Ending) {
        self.course.stop(spot, ending);
        self.working.iter().filter(|(path, _)| is_within(path, &spot.path)).for_each(|(_, cancel)| cancel.request());
        for order in std::mem::take(&mut self.waiting) {
            match is_within(&order.spot.path, &spot.path) {
                true => self.course.hear(&order.spot, Reply::Ended(Ending::of(Status::Cancelled, "")), true),
                false => self.waiting.push_back(order),
            }
        }
    }

    /// One turn: takes in a reply, stops what is to stop, and gives the orders that can begin.
    fn turn(&mut self, heard: Option<(Spot, Reply)>, is_cancelled: bool) -> Result<Vec<(Order, Cancel)>> {
        is_cancelled.then(|| self.stop(&Spot::default(), Ending::of(Status::Cancelled, "")));
        for (_, (spot, limit, _)) in self.limits.extract_if(|_, (.., end)| *end <= Instant::now()).collect::<Vec<_>>() {
            self.stop(&spot, Ending::of(Status::Failed, format!("it took longer than its limit of {limit} s")));
        }
        heard.map(|(spot, reply)| self.hear(&spot, reply)).transpose()?;
        self.advance(None)?;
        let mut begun = Vec::new();
        while let Some(order) = self.waiting.pop_front_if(|_| self.working.len() < self.bundle.parallel) {
            self.begin(&order)?;
            let cancel = self.working.entry(order.spot.path.clone()).or_default().clone();
            begun.push((order, cancel));
        }
        Ok(begun)
    }

    fn flow(&mut self, cancel: &Cancel) -> Result<Ending> {
        let (sender, replies) = crossbeam_channel::unbounded();
        let (bundle, repository, run, lineage) = (self.bundle, self.repository, self.run.id, self.lineage);
        let site = &repository.site;
        std::thread::scope(|scope| {
            let (mut heard, mut is_cancelled) = (None, false);
            loop {
                let cancels = cancel.is_requested() && !std::mem::replace(&mut is_cancelled, true);
                let is_due = heard.is_some()
                    || cancels
                    || self.working.is_empty()
                    || self.limits.values().any(|(.., end)| *end <= Instant::now());
                let begun = is_due.then(|| repository.atomically(|| self.turn(heard.take(), cancels))).transpose();
                for (order, cancel) in
                    begun.inspect_err(|_| self.working.values().for_each(Cancel::request))?.unwrap_or_default()
                {
                    let sender = sender.clone();
                    scope.spawn(move || {
                        let reply = |repository| {
                            Performing { bundle, order: &order, repository: &repository, run, lineage, cancel: &cancel }
                                .reply()
                        };
                        let replied = catch_unwind(AssertUnwindSafe(|| {
                            Repository::open(site).map(reply).map_err(|error| error.to_string())
                        }));
                        let replied = replied.unwrap_or(Err("Rowstep has a fault of its own".into()));
                        _ = sender.send((
                            order.spot,
                            replied.unwrap_or_else(|cause| Reply::Ended(Ending::of(Status::Failed, cause))),
                        ));
                    });
                }
                if let Some(ending) = self.course.ending() {
                    return Ok(ending.clone());
                }
                heard = replies.recv_timeout(TICK).ok();
            }
        })
    }
}

/// Runs a job and records it, and tells of each step as it starts and ends. Says too whether the run is new: where there is
/// nothing to resume, it is the last one.
pub fn run(
    bundle: Bundle,
    request: &Request,
    repository: &Repository,
    tell: &mut dyn FnMut(&StepRecord),
) -> Result<(RunRecord, bool)> {
    let (bundle, began) = (Arc::new(bundle), Instant::now());
    let job = &bundle.units[0].document;
    let (run, lineage, resumed) = match repository.begin_job((job, &request.start), request.resume, &request.cancel)? {
        Ok(begun) => begun,
        Err(last) => return Ok((last, false)),
    };
    let is_secret = |name: &str| {
        bundle.units.iter().any(|unit| unit.project.root.at(&["params", name]).and_then(Setting::secret).is_some())
    };
    let mut given: Variables = repository.recall(&lineage, "", "given")?.unwrap_or_default();
    given.retain(|_, value| *value != Variable::Given(None));
    given.extend(request.params.iter().map(|(name, text)| {
        (name.clone(), if is_secret(name) { Variable::Given(Some(text.clone())) } else { Variable::text(text) })
    }));
    repository.remember(&lineage, "", "given", &given)?;
    resumed
        .map(|last| repository.log(Some(run.id), Level::Info, &job.name, &format!("It resumes run {last}.")))
        .transpose()?;
    let (course, (waiting, working, limits)) = (Course::new(bundle.clone(), given), Default::default());
    let mut running =
        Running { bundle: &bundle, repository, run: &run, lineage: &lineage, course, waiting, working, limits, tell };
    let Ending { status, message, rows, .. } =
        running.flow(&request.cancel).unwrap_or_else(|error| Ending::of(Status::Failed, error));
    let (seconds, error) = (began.elapsed().as_millis() as f64 / 1000.0, Some(message).filter(|text| !text.is_empty()));
    let record = RunRecord {
        status,
        outcome: Outcome { seconds, error, rows, ..Outcome::default() },
        ..repository.run_record(run.id)?
    };
    repository.atomically(|| {
        repository.end_run(&record).and_then(|()| if status.is_good() { repository.forget(&lineage) } else { Ok(()) })
    })?;
    Ok((repository.run_record(run.id)?, true))
}
