//! `json-source`: reads the records of JSON and JSON Lines files.

use std::sync::Arc;

use rowstep_core::{CancellationToken, Diagnostics, Error, ScanRequest, Schema};
use rowstep_formats::{
    FormatReader,
    flatten::field_path,
    json::{JsonFlattener, JsonOptions},
};
use rowstep_io::InputFile;
use rowstep_project::{Key, marker};

use super::{
    file::{self, ENCODING, FileSourceFormat, PATH, SourceFiles},
    nested::{COLUMNS, FIELDS, NestedRecords, RecordFormat, allows_missing_records},
};
use crate::{
    Category, ComponentKind, FileFormat, Settings,
    shared::{
        columns::ColumnsBy,
        parse_options::{DECIMAL_MARK, LEADING_ZEROS},
        text_options::read_encoding,
    },
};

const RECORD: Key<marker::Text> = Key::text(
    "record",
    "The keys that lead to the list of records, as in data.orders. If there is a list on the way, \
     the records of all its items are read.",
)
.when_unset("the top");

pub(crate) const KIND: ComponentKind = ComponentKind {
    summary: "Reads JSON or JSON Lines.",
    classic_names: &["JSON Input", "JSON Lines"],
    own_properties: &[
        PATH.property,
        RECORD.property,
        COLUMNS.property,
        FIELDS.property,
        ENCODING.property,
        DECIMAL_MARK.property,
        LEADING_ZEROS.property,
    ],
    main_property: Some(PATH.name()),
    file_format: Some(FileFormat::Json),
    can_reject: true,
    keywords: "jsonl ndjson file read",
    ..ComponentKind::new(
        "json-source",
        Category::Source,
        file::prepare::<JsonSourceConfig>,
    )
};

struct JsonSourceConfig {
    record: Option<String>,
    records: NestedRecords,
}

/// Splits `data.orders` into its keys. The JSONPath spelling `$.data.orders[*]` means the same.
fn parse_record_path(path: &str) -> Vec<String> {
    path.trim_start_matches('$')
        .split('.')
        .map(|key| key.trim_end_matches("[*]"))
        .filter(|key| !key.is_empty())
        .map(str::to_owned)
        .collect()
}

impl FileSourceFormat for JsonSourceConfig {
    fn read(settings: &Settings, files: &SourceFiles) -> Result<Self, Diagnostics> {
        let declared = settings.columns(ColumnsBy::Path)?;
        let record = settings.eval_optional_text(RECORD)?;

        let format = RecordFormat::Json(JsonOptions {
            record_path: parse_record_path(record.as_deref().unwrap_or_default()),
            encoding: read_encoding(settings)?,
            flattener: Arc::new(JsonFlattener::new(declared.iter().map(field_path))),
            allows_missing_records: allows_missing_records(settings),
        });
        let records = NestedRecords::new(settings, files, format, &declared)?;
        Ok(JsonSourceConfig { record, records })
    }

    fn outputs(&self) -> Vec<Schema> {
        vec![self.records.schema()]
    }

    fn describe(&self) -> String {
        match &self.record {
            Some(record) => format!("JSON, the records in {record}"),
            None => "JSON".into(),
        }
    }

    fn narrowed(&self, request: &ScanRequest) -> Option<Self> {
        Some(JsonSourceConfig {
            record: self.record.clone(),
            records: self.records.narrowed(request),
        })
    }

    fn open(
        &self,
        file: &InputFile,
        _cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error> {
        self.records.open(file)
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::TestFolder;

    fn read(properties: &str) -> Vec<String> {
        let json = r#"{"data": [{"id": 1}, {"id": 2, "address": {"city": "Oslo"}}]}"#;
        let source = format!("kind = 'json-source'\npath = 'a.json'\n{properties}");
        TestFolder::new()
            .with_file("a.json", json)
            .run(&source, &[])
            .ports
    }

    #[test]
    fn a_field_that_only_a_later_record_has_becomes_a_column() {
        assert_eq!(
            read("record = '$.data[*]'"),
            ["id,address.city\n1,\n2,Oslo\n"]
        );
    }

    #[test]
    fn with_listed_fields_only_the_declared_columns_are_read() {
        let properties = "record = 'data'\nfields = 'listed'\ncolumns = { id = 'integer' }";

        assert_eq!(read(properties), ["id\n1\n2\n"]);
    }
}
