//! Makes columns of nested records. JSON and XML share this code.
//!
//! 1. The format's reader flattens each record to a list of fields, each with a path such as
//!    `address.city`. A batch of such records is a [`FlatRecords`].
//! 2. [`SchemaInference`] reads whole files to find every path, and a type for each. This pass is
//!    skipped if only the listed columns are wanted.
//! 3. A [`FieldMapping`] assigns paths to columns, and converts flat records to rows.

mod infer;
mod mapping;
mod paths;
mod read;
mod records;

pub(crate) use self::records::{FieldKind, PathId};
pub use self::{
    infer::SchemaInference,
    mapping::FieldMapping,
    paths::{PathSyntax, field_path},
    records::FlatRecords,
};
use crate::limits::MAX_COLUMNS;

fn too_many_fields_message() -> String {
    format!(
        "a table has at most {MAX_COLUMNS} columns, and these records have more fields; \
         set `record` to the part that repeats"
    )
}
