//! The workbench.
pub fn has_terminal() -> bool {
    false
}
pub fn open(_: crate::repository::Repository, _: Option<crate::repository::Document>) -> crate::flow::Result<()> {
    Ok(())
}
