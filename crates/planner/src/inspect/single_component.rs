//! Makes a project of one component, so that it can be checked outside any flow.

use rowstep_project::{COMPONENTS_KEY, ConfigValue, ProjectBuilder, STEPS_KEY};

/// A project that has only this component, and the parameters, connections and other top-level
/// properties of `root`.
pub(super) fn single_component_project(
    root: &ConfigValue,
    name: &str,
    settings: ConfigValue,
) -> ProjectBuilder {
    let mut project = ProjectBuilder::default();

    for entry in root.entries() {
        if ![COMPONENTS_KEY, STEPS_KEY, "tests"].contains(&entry.key.as_str()) {
            project.set(&entry.key, entry.value.clone());
        }
    }
    project.add_component(name, settings);
    project
}
