//! Previews: all rows so far on a port or link, or that a sink would have written, in tabs.

use std::{cell::RefCell, rc::Rc, sync::Arc};

use super::{Dialog, Flow, Menu, stay};
use crate::{
    engine::{Part, Simulator},
    flow,
    model::{Link, REJECTS_PORT, plural},
    ui::{
        App, Outcome,
        canvas::{Canvas, Line, line, split_top},
        commands::{Action, Scope},
        stepping,
        table::{Sheet, Table},
        theme::Role,
        worker::Pace,
    },
};

#[derive(Clone)]
pub struct Tab {
    title: String,
    component: String,
    /// Nothing for what a sink would write.
    port: Option<String>,
    table: Rc<RefCell<Option<Table>>>,
}

impl Tab {
    fn new(title: String, component: &str, port: Option<&str>) -> Tab {
        Tab { title, component: component.to_owned(), port: port.map(str::to_owned), table: Rc::default() }
    }
}

fn gather(simulator: &Simulator, component: &str, port: Option<&str>, most: usize) -> flow::Result<Sheet> {
    let plan = simulator.plan();
    let mut sheet = Sheet::new("", Default::default(), &plan.secrets);
    let Some(at) = plan.position(component) else { return Ok(sheet) };
    let is_own = |own: &Option<usize>| own.map(|own| plan.nodes[at].ports[own].name.as_str()) == port;
    let outputs = simulator.moves().iter().filter(|made| made.node == at).flat_map(|made| &made.outputs);
    for (_, block, _) in outputs.filter(|(own, ..)| is_own(own)) {
        if sheet.rows.len() > most {
            break;
        }
        sheet.append(simulator.block(*block)?);
    }
    let count = plural(sheet.rows.len().min(most) as u64, "row");
    sheet.title = if sheet.rows.len() > most { format!("the first {count}") } else { format!("{count} so far") };
    sheet.rows.truncate(most);
    Ok(sheet)
}

fn choices(part: &Part) -> Vec<(String, String, Vec<Tab>)> {
    let port = |name: &str| Tab::new(Link::new(&part.name, name).source(), &part.name, Some(name));
    let written = part
        .checked
        .as_ref()
        .and_then(|checked| checked.destination())
        .map(|_| Tab::new(part.name.clone(), &part.name, None));
    let ports = part
        .ports
        .iter()
        .map(|(name, _)| (port(name), if name == REJECTS_PORT { "rows that it refused" } else { "port" }));
    let links = part.inlets.iter().map(|inlet| {
        Tab::new(format!("{} → {}", inlet.link.source(), part.name), &inlet.link.component, Some(&inlet.link.port))
    });
    let tabs: Vec<_> = written
        .map(|tab| (tab, "what it would write"))
        .into_iter()
        .chain(ports)
        .chain(links.map(|tab| (tab, "link, before its mapping")))
        .collect();
    let all =
        ("all of these".to_owned(), "a tab for each".to_owned(), tabs.iter().map(|(tab, _)| tab.clone()).collect());
    tabs.into_iter().map(|(tab, about)| (tab.title.clone(), about.to_owned(), vec![tab])).chain([all]).collect()
}

pub fn preview(app: &mut App) -> Outcome {
    app.show(Menu::new("Preview", choices(&app.selected()?), |app, wanted: &Vec<Tab>| {
        let first = wanted.first().ok_or("This component has nothing to show.")?;
        stepping::bring_rows(app, first.component.clone())?;
        let tabs = &mut app.session_mut()?.tabs;
        for tab in wanted {
            tabs.extend(tabs.iter().all(|open| open.title != tab.title).then(|| tab.clone()));
        }
        let at = tabs.iter().position(|open| open.title == first.title).unwrap_or(0);
        app.show(Previews { at })
    }))
}

struct Previews {
    at: usize,
}

impl Previews {
    fn table(&self, app: &App) -> Option<Table> {
        app.session.as_ref()?.tabs.get(self.at)?.table.borrow().clone()
    }
}

impl Dialog for Previews {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Tabs, Scope::Table]
    }

    fn refresh(&mut self, app: &mut App) {
        let Some(Tab { component, port, table, .. }) =
            app.session.as_ref().and_then(|session| session.tabs.get(self.at)).cloned()
        else {
            return;
        };
        let most = app.preferences.count("preview_rows");
        let work = move |bench: &mut crate::ui::worker::Bench| {
            bench.simulator.as_ref().map(|simulator| gather(simulator, &component, port.as_deref(), most))
        };
        app.worker.give(Pace::Awaited, work, move |_, sheet| {
            let fresh = sheet.transpose()?.map(|sheet| Table::new(Arc::new(sheet)).placed_as(table.borrow().as_ref()));
            table.replace(fresh);
            Ok(())
        });
    }

    fn act(&mut self, action: Action, app: &mut App) -> Outcome<Flow> {
        let tabs = &mut app.session_mut()?.tabs;
        let (count, component) = (tabs.len(), tabs.get(self.at).map(|tab| tab.component.clone()).unwrap_or_default());
        match action {
            Action::Back => return Ok(Flow::Close),
            Action::Next => self.at = (self.at + 1) % count,
            Action::Previous => self.at = (self.at + count - 1) % count,
            Action::MoreRows | Action::AllRows => {
                let rows = if action == Action::AllRows { app.preferences.count("preview_rows") } else { 0 };
                return stay(stepping::bring_more_rows(app, component, rows as u64));
            }
            Action::CloseTab => {
                tabs.remove(self.at);
                if tabs.is_empty() {
                    return Ok(Flow::Close);
                }
                self.at = self.at.min(count - 2);
            }
            _ => return stay(self.table(app).map_or(Ok(()), |table| table.act(action, app))),
        }
        self.refresh(app);
        Ok(Flow::Stay)
    }

    fn hints(&self, _: &App) -> Vec<(Action, &'static str)> {
        let own = vec![(Action::Back, ""), (Action::MoreRows, ""), (Action::AllRows, ""), (Action::Next, "next")];
        [own, Table::hints(), vec![(Action::CloseTab, "")]].concat()
    }

    fn draw(&self, app: &App, canvas: &mut Canvas) {
        let (strip, area) = split_top(canvas.window(), 1);
        let tabs =
            app.session.iter().flat_map(|session| session.tabs.iter().enumerate().skip(self.at.saturating_sub(2)));
        let tab = |(at, tab): (usize, &Tab)| {
            if at == self.at {
                line(format!(" [{}] ", tab.title), Role::Focus)
            } else {
                line(format!("  {}  ", tab.title), Role::Quiet)
            }
        };
        canvas.line(strip, 0, &tabs.flat_map(tab).collect::<Line>());
        let table = self.table(app);
        let area = canvas.pane(area, &table.as_ref().map_or("Reading…".into(), Table::title), true);
        match table.filter(|table| !table.sheet.rows.is_empty()) {
            Some(table) => table.draw(canvas, area, true),
            None => canvas.advice(
                area,
                &format!("No rows have passed here. {} steps another block.", app.key_for(Action::MoreRows)),
            ),
        }
    }
}
