//! The kinds of component. Each is one file, which reads in this order: properties, settings, check, step.

mod delimiting;
mod fitting;
mod querying;
mod settings;
mod sinks;
mod sources;
mod transforms;

use std::sync::Arc;

pub use settings::{Context, Settings};
pub use transforms::{character_mapper::PAIR_COLUMNS, script::KIND as SCRIPT};

use crate::{
    flow::Checked,
    model::{Columns, LOADED_PORT, MAIN_PORT, Problem, Problems, Property, REJECTS_PORT, Setting, Shape},
};

pub const KINDS: &[&Kind] = &[
    &sources::text::KIND,
    &sources::database::KIND,
    &transforms::calculator::KIND,
    &transforms::script::KIND,
    &transforms::character_mapper::KIND,
    &transforms::splitter::KIND,
    &transforms::lookup::KIND,
    &transforms::db_lookup::KIND,
    &transforms::sql::KIND,
    &transforms::staging::KIND,
    &transforms::union::KIND,
    &sinks::text::KIND,
    &sinks::database::KIND,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Source,
    Transform,
    Sink,
}

type Prepare = fn(&Settings, Option<&[Columns]>) -> Result<Option<Arc<dyn Checked>>, Problems>;

pub struct Kind {
    pub name: &'static str,
    /// What the classic product calls it.
    pub classic: &'static [&'static str],
    pub family: Family,
    pub summary: &'static str,
    own_properties: &'static [Property],
    pub can_reject: bool,
    /// Reads the settings and, when the inputs' structures are known, checks the component against them.
    pub prepare: Prepare,
}

/// A component's settings.
trait Component: Sized {
    /// What it must learn from outside the project.
    type Facts;

    fn read(settings: &Settings) -> Result<Self, Problems>;

    /// Read-only I/O, such as a header or a catalog.
    fn describe(&self) -> Result<Self::Facts, Problem>;

    /// Pure. The inputs are in the order of the link properties.
    fn check(self, inputs: &[Columns], facts: Self::Facts) -> Result<Arc<dyn Checked>, Problems>;
}

fn prepare<C: Component>(
    settings: &Settings,
    inputs: Option<&[Columns]>,
) -> Result<Option<Arc<dyn Checked>>, Problems> {
    let component = C::read(settings)?;
    let facts = component.describe()?;
    inputs.map(|inputs| component.check(inputs, facts)).transpose()
}

const INPUT: Property =
    Property::required("input", Shape::Input, "Where the rows come from: \"name\" or \"name.port\".");
const NAMED_INPUTS: Property = Property::required(
    "inputs",
    Shape::Inputs,
    "Each is a table in the query, under the name of its component or, for \"name.port\", of its port.",
);
const CONNECTION: Property = Property::required(
    "connection",
    Shape::Connection,
    "A connection of the project or the repository, or a URL such as sqlite:shop.db.",
);
const BLOCK_SIZE: Property = Property::optional(
    "block_size",
    Shape::Count(1),
    "100 stepped, 4096 run",
    "Rows per block. Results never depend on it.",
);
const MAX_REJECTS: Property = Property::optional(
    "max_rejects",
    Shape::Count(0),
    "no limit",
    "With the rejects port linked, the run fails beyond this many.",
);
const EVERY_KIND: [Property; 3] = [
    Property::optional("description", Shape::Note, "none", "What it is for."),
    Property::optional("variables", Shape::Values, "none", "Values that only this component reads as REF.name."),
    Property::optional("literal", Shape::Properties, "none", "The properties whose brackets are not evaluated."),
];

pub fn find(name: &str) -> Option<&'static Kind> {
    KINDS.iter().copied().find(|kind| kind.name == name)
}

impl Kind {
    /// The required ones come first.
    pub fn properties(&'static self) -> impl Iterator<Item = &'static Property> + Clone {
        self.own_properties.iter().chain(self.can_reject.then_some(&MAX_REJECTS)).chain(&EVERY_KIND)
    }

    pub fn property(&'static self, name: &str) -> Option<&'static Property> {
        self.properties().find(|property| property.name == name)
    }

    pub fn with_shape(&'static self, shape: Shape) -> Option<&'static Property> {
        self.properties().find(|property| property.shape == shape)
    }

    /// The output ports of a component with these settings. `rejects` is the last, and a sink that has it also has `loaded`.
    pub fn ports(&'static self, settings: &Setting) -> Vec<String> {
        let mut ports: Vec<String> = match self.with_shape(Shape::Ports) {
            Some(named) => {
                settings.get(named.name).iter().flat_map(|ports| ports.entries()).map(|port| port.key.clone()).collect()
            }
            None if self.family == Family::Sink => self.can_reject.then(|| LOADED_PORT.into()).into_iter().collect(),
            None => vec![MAIN_PORT.into()],
        };
        ports.extend(self.can_reject.then(|| REJECTS_PORT.into()));
        ports
    }

    /// Checks that the settings are this kind's, with the right shapes, and that none is missing.
    pub fn validate(&'static self, settings: &Setting) -> Result<(), Problems> {
        let mut problems = Problems::default();
        let known: Vec<&str> = self.properties().map(|property| property.name).collect();
        problems.keep(settings.unknown_keys(&[&["kind"], &known[..]].concat()));
        for property in self.properties() {
            match settings.get(property.name) {
                Some(setting) => _ = problems.keep(property.validate(setting)),
                None if property.required => {
                    problems.push(Problem::of(property.name, format!("is missing. {}", property.help)))
                }
                None => {}
            }
        }
        let literal = settings.get("literal").into_iter().flat_map(Setting::items).filter_map(Setting::text);
        for name in literal.filter(|name| !known.contains(name)) {
            problems.push(Problem::of("literal", format!("`{name}` is not a property of a {}", self.name)));
        }
        problems.or(())
    }
}
