//! `marks`: how far each incremental source has been delivered, and starting it over.

use serde_json::json;

use super::{Chosen, Exit, Stop, print, projects};
use crate::{
    engine::{Keeper, Kept},
    model::table,
    repository::{Site, Which},
};

#[derive(clap::Args)]
pub struct Marks {
    #[command(flatten)]
    chosen: Chosen,
    /// Only this source's
    #[arg(long, value_name = "COMPONENT")]
    source: Option<String>,
    /// Forget them, so that the next run reads all rows again
    #[arg(long, conflicts_with = "keep")]
    reset: bool,
    /// Go on from them after the query was edited, or from the earliest where the targets differ
    #[arg(long)]
    keep: bool,
}

pub fn marks(Marks { chosen, source, reset, keep }: &Marks, site: &Site) -> Result<Exit, Stop> {
    let document = projects::load(&chosen.project, Which::Published, site)?;
    let refuse = |problems: crate::model::Problems| Stop::of(&problems, print::problems(&document, &problems.0));
    let plan = projects::plan(&document, &chosen.params, site).map_err(refuse)?;
    let name = |keeper: &Keeper| &plan.nodes[keeper.source].name;
    let keepers: Vec<Keeper> = plan
        .keepers()
        .into_iter()
        .filter(|keeper| source.as_ref().is_none_or(|source| source == name(keeper)))
        .collect();
    if keepers.is_empty() {
        let which = source.as_ref().map(|source| format!(" `{source}`")).unwrap_or_default();
        return Err(Stop::invalid(format!(
            "{} has no source{which} with an `index` or `once` that feeds a sink",
            document.label()
        )));
    }
    let hidden = |error| plan.secrets.hide_in(error);
    if *reset || *keep {
        keepers
            .chunk_by(|a, b| a.source == b.source)
            .try_for_each(|own| plan.settle_marks(own, *keep))
            .map_err(hidden)?;
    }
    let kept = keepers.iter().map(|keeper| plan.kept(keeper)).collect::<Result<Vec<_>, _>>().map_err(hidden)?;
    let rows = keepers.iter().zip(&kept).map(|(keeper, kept)| {
        (
            name(keeper),
            plan.secrets.hide(&keeper.label),
            kept.mark().and_then(|mark| mark.raw.clone()),
            matches!(kept, Kept::Earlier(_)),
        )
    });
    if chosen.json {
        let rows = rows.map(|(source, target, mark, is_earlier)| json!({ "source": source, "target": target, "mark": mark, "edited": is_earlier }));
        return print::data(&print::json(&rows.collect::<Vec<_>>()));
    }
    let rows = rows.map(|(source, target, mark, is_earlier)| {
        vec![
            source.clone(),
            target,
            mark.unwrap_or("none".into()),
            if is_earlier { "from before the query was edited" } else { "" }.into(),
        ]
    });
    print::data(&table(&["source", "target", "mark", ""], rows))
}
