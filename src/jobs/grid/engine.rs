//! An engine: what a worker says of itself, and how it is now.

use serde::{Deserialize, Serialize};

use crate::{
    flow::Means,
    model::{Problem, Problems, Property, Setting, Shape, check_name},
    repository::host,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub name: String,
    pub slots: usize,
    pub labels: Vec<String>,
    pub rank: usize,
    pub description: String,
    pub grace_seconds: u64,
}

impl Profile {
    pub const PROPERTIES: [Property; 6] = [
        Property::optional("name", Shape::Note, "the host's", "What the history calls it. It is a label too."),
        Property::optional("slots", Shape::Count(1), "one for two cores", "How many steps it runs at once."),
        Property::optional("labels", Shape::Names, "none", "Names for the data that it can reach."),
        Property::optional("rank", Shape::Count(0), "0", "An engine of a higher rank is filled first."),
        Property::optional("description", Shape::Note, "none", "What it is for."),
        Property::optional("grace_seconds", Shape::Count(0), "60", "How long its steps may go on once it is to stop."),
    ];

    pub fn of(settings: &Setting) -> Result<Profile, Problems> {
        let mut problems = Problems::default();
        problems.keep(settings.unknown_keys(&Profile::PROPERTIES.map(|property| property.name)));
        Profile::PROPERTIES.iter().for_each(|property| _ = problems.keep(property.validate_in(settings)));
        let text = |key| settings.get(key).and_then(Setting::text).map(str::to_owned);
        let name = text("name").unwrap_or_else(|| host().replace('.', "-"));
        problems.keep(check_name(&name).map_err(|cause| Problem::of("name", cause)));
        problems.or(Profile {
            name,
            slots: settings.count_of("slots").unwrap_or(Means::threads().div_ceil(2)),
            labels: settings.texts_of("labels"),
            rank: settings.count_of("rank").unwrap_or(0),
            description: text("description").unwrap_or_default(),
            grace_seconds: settings.count_of("grace_seconds").unwrap_or(60) as u64,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineState {
    Online,
    /// It ends what it has, and takes no more.
    Stopping,
    /// It has not been heard for a while.
    Offline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Engine {
    #[serde(flatten)]
    pub profile: Profile,
    pub state: EngineState,
    pub host: String,
    pub version: String,
    /// How many of its slots are taken.
    pub busy: usize,
    /// How many steps it has ended.
    pub done: usize,
    /// Of its whole machine.
    pub cpu_percent: u8,
    pub memory_percent: u8,
}

impl Engine {
    pub const HEADINGS: [&str; 10] =
        ["engine", "state", ">busy", ">rank", ">done", ">cpu", ">memory", "labels", "host", "version"];

    pub fn cells(&self) -> Vec<String> {
        let Engine { profile: Profile { name, slots, rank, labels, .. }, state, busy, done, .. } = self;
        vec![
            name.clone(),
            format!("{state:?}").to_lowercase(),
            format!("{busy}/{slots}"),
            rank.to_string(),
            done.to_string(),
            format!("{}%", self.cpu_percent),
            format!("{}%", self.memory_percent),
            labels.join(" "),
            self.host.clone(),
            self.version.clone(),
        ]
    }
}
