//! Schema inference: proposes the layout and the column types of a file source from its rows.
//!
//! `copy --types`, `query`, the Content Explorer and the workbench all call [`infer_schema`]. Its
//! result becomes the settings of an ordinary source, so a run never guesses.
//!
//! The source is read with all its columns as text. Each column then gets the narrowest type that
//! all of its own values fit. The properties and the columns that the source states are kept.
//!
//! # Invariants
//!
//! - The inferred source has the rows that the source has without types. The one exception is a
//!   title above the header, which is skipped and reported.
//! - No value changes. A column whose values could be read in two ways stays text.
//! - The encoding is never guessed, and the first row below any title is the header.

mod odd_rows;
mod sample;
mod summary;

use std::sync::Arc;

pub(super) use odd_rows::may_end_with_totals;
use rowstep_components::{
    FILE_PROPERTIES, LayoutHints, ReadPurpose, detect_source_options, find_kind, keys,
    probe_layout, property_names,
};
use rowstep_core::{
    Block, CancellationToken, Column, ColumnNames, ColumnParser, ColumnSpec, ColumnType, Error,
    FixedPosition, Mode, OperatorPlan, OriginSource, Origins, Schema, Value,
    parse::{Doubt, InferredType, NumberHints, ParseOptions, TypeInference},
    plural,
};
use rowstep_formats::{Title, flatten::field_path};
use rowstep_project::{COMPONENTS_KEY, ConfigValue};

use self::{
    odd_rows::OddRow,
    sample::{Sample, needs_inference},
};
use super::single_component::single_component_project;
use crate::{CheckOptions, check, with_settings};

/// Which rows the types are inferred from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SampleSize {
    FirstRows,
    /// The first rows, for a query that proves the result on the others. Nested records then have
    /// only the fields of those rows, and their numbers get the scale of those rows.
    Tentative,
    AllRows,
}

#[derive(Clone)]
pub struct InferredSchema {
    /// What the source reads, in words.
    pub description: String,
    /// The first rows, as they are read without any stated type.
    pub rows: Block,
    pub columns: Vec<ColumnSpec>,
    pub sampled_rows: u64,
    /// How many more rows the source rejects whatever the types are, as for having too many fields.
    pub rejected_rows: u64,
    /// Whether the sample was the whole input.
    pub is_complete: bool,
    /// What a run of the source would note, such as that a workbook has other sheets.
    pub(super) source_notes: Vec<String>,
    /// The columns that a later value could give a type, or a scale.
    pub(super) open_columns: ColumnNames,
    /// For each column of `rows`, why it is text.
    doubts: Vec<Option<Doubt>>,
    odd_rows: Vec<OddRow>,
    /// The columns that the source states, and its file lacks.
    missing_columns: Vec<String>,
    /// The properties that say where the rows are, such as `record`.
    layout: Vec<(&'static str, ConfigValue)>,
    title: Option<Title>,
    /// The source's decimal mark. A column may have its own.
    decimal_mark: Option<char>,
    /// Set if a column is taken for numbers although some rows were not sampled. A later value with
    /// a leading zero is then rejected, because it would lose that zero.
    rejects_leading_zeros: bool,
    /// Whether `null` could be set, to name the text that stands for NULL.
    has_null_setting: bool,
}

/// Infers the schema of the file source `name` in the project `root`.
pub fn infer_schema(
    root: &ConfigValue,
    name: &str,
    options: &CheckOptions,
    cancel: &CancellationToken,
    sample_size: SampleSize,
) -> Result<InferredSchema, String> {
    let settings = root.get_path(&[COMPONENTS_KEY, name]).cloned();
    let settings = settings.unwrap_or_default();
    let stated_columns = settings
        .get(property_names::COLUMNS)
        .and_then(|columns| columns.column_specs().ok());

    let mut options = options.with_cancel(cancel);
    options.overrides.read_purpose = match sample_size {
        SampleSize::Tentative => ReadPurpose::InferTentativeTypes,
        SampleSize::FirstRows | SampleSize::AllRows => ReadPurpose::InferTypes,
    };

    let source = Source {
        root,
        name,
        options,
        settings,
        stated_columns: stated_columns.unwrap_or_default(),
    };
    let untyped = source.open_untyped()?;
    source
        .infer(untyped, sample_size)
        .map_err(|error| error.to_string())
}

/// The source as the project states it.
struct Source<'a> {
    root: &'a ConfigValue,
    name: &'a str,
    options: CheckOptions,
    settings: ConfigValue,
    stated_columns: Vec<ColumnSpec>,
}

/// The source without its types, after its check.
struct UntypedSource {
    plan: Arc<dyn OperatorPlan>,
    schema: Schema,
    description: String,
    layout: Vec<(&'static str, ConfigValue)>,
    hints: LayoutHints,
}

impl Source<'_> {
    fn has_property(&self, key: &str) -> bool {
        find_kind(&self.settings).is_some_and(|kind| kind.property(key).is_some())
    }

    /// Whether the source's kind has this property, and the source does not state it.
    fn is_open(&self, key: &str) -> bool {
        self.has_property(key) && self.settings.get(key).is_none()
    }

    /// Whether the file has a header and rows, as opposed to records or a schema of its own.
    fn is_table(&self) -> bool {
        self.has_property(property_names::HEADER)
    }

    fn is_fixed_width(&self) -> bool {
        self.settings.get_text(property_names::LAYOUT) == Some("fixed")
    }

    fn stated_decimal_mark(&self) -> Option<char> {
        let mark = self.settings.get_text(property_names::DECIMAL_MARK)?;
        mark.chars().next()
    }

    /// The stated columns help to find a table's header, but they may be left over from another
    /// file. Only a fixed-width file cannot be read without them.
    fn open_untyped(&self) -> Result<UntypedSource, String> {
        if self.is_table() && !self.stated_columns.is_empty() {
            let opened = self.open_with_text_columns(&self.stated_columns);
            if opened.is_ok() || self.is_fixed_width() {
                return opened;
            }
        }
        self.open_with_text_columns(&[])
    }

    fn open_with_text_columns(&self, listed: &[ColumnSpec]) -> Result<UntypedSource, String> {
        let mut settings = self.untyped_settings(listed);

        let project = single_component_project(self.root, self.name, settings.clone());
        let (path, base_dir, mut hints) =
            with_settings(project.root(), self.name, &self.options, |settings| {
                let path = settings.eval_text(keys::PATH)?;
                Ok((
                    path,
                    settings.base_dir().to_owned(),
                    probe_layout(settings)?,
                ))
            })?;

        let standard_input = &self.options.standard_input;
        let mut layout = detect_source_options(&settings, &path, &base_dir, standard_input)
            .map_err(|error| error.to_string())?;
        if let Some(title) = hints.title {
            let rows = ConfigValue::from_value(Value::Integer(title.rows as i64));
            layout.push((property_names::SKIP_ROWS, rows));
        }
        for (key, value) in &layout {
            settings.set_path(&[key], Some(value.clone()));
        }

        let project = single_component_project(self.root, self.name, settings);
        // The title has kept the first probe from seeing the table.
        if hints.title.is_some() {
            hints = LayoutHints {
                title: hints.title,
                ..with_settings(project.root(), self.name, &self.options, probe_layout)?
            };
        }

        let project = project
            .build()
            .map_err(|diagnostic| diagnostic.to_string())?;
        let checked = check(project, &self.options);

        let component = &checked.components[0];
        let (Some(plan), Some(schema)) = (&component.plan, component.main_schema()) else {
            return Err(checked.messages_of(self.name).join("\n"));
        };
        if schema.is_empty() {
            return Err(format!("{path} has no columns."));
        }

        Ok(UntypedSource {
            plan: plan.clone(),
            schema: schema.clone(),
            description: checked.redactor.redact(&plan.describe()),
            layout,
            hints,
        })
    }

    /// The settings without those that add, drop or type columns, and with `listed` as text.
    fn untyped_settings(&self, listed: &[ColumnSpec]) -> ConfigValue {
        let mut untyped = self.settings.clone();
        let file_keys = FILE_PROPERTIES.iter().map(|property| property.name);
        for key in file_keys.chain([property_names::COLUMNS, property_names::FIELDS]) {
            untyped.set_path(&[key], None);
        }

        for stated in listed {
            let mut as_text = ColumnSpec::from(Column::new("", ColumnType::Text));
            as_text.position = stated.position.map(|position| FixedPosition {
                has_implied_point: false,
                ..position
            });
            untyped.set_path(
                &[property_names::COLUMNS, &stated.column.name],
                Some((&as_text).into()),
            );
        }
        untyped
    }

    fn infer(&self, untyped: UntypedSource, size: SampleSize) -> Result<InferredSchema, Error> {
        let mut sample = Sample::read(&untyped.plan, size, &self.options.cancel)?;
        sample
            .inferences
            .resize_with(untyped.schema.len(), TypeInference::default);
        if let Some(word) = &untyped.hints.null_text {
            for inference in &mut sample.inferences {
                inference.accept_as_null(word);
            }
        }

        let takes_scales = sample.is_complete || size == SampleSize::Tentative;
        let types = self.column_types(&untyped, &sample, takes_scales)?;
        let open_columns =
            untyped
                .schema
                .names_at((0..types.len()).filter(|&index| match types[index].ty {
                    ColumnType::Text => !sample.inferences[index].is_text(),
                    ty => ty == ColumnType::Numeric,
                }));

        let mut columns = Vec::new();
        let mut doubts = Vec::new();
        for (name, inferred) in untyped.schema.names().zip(types) {
            columns.push(ColumnSpec {
                format: inferred.format,
                decimal_mark: inferred.decimal_mark,
                ..Column::new(name, inferred.ty).into()
            });
            doubts.push(inferred.doubt);
        }
        let has_numbers = columns.iter().any(|spec| spec.column.ty.is_number());

        let mut inferred = InferredSchema {
            description: untyped.description,
            columns,
            sampled_rows: sample.rows,
            rejected_rows: sample.rejected_rows,
            is_complete: sample.is_complete,
            source_notes: untyped.plan.notes(Mode::Run),
            open_columns,
            doubts,
            odd_rows: self.odd_rows(&sample),
            missing_columns: Vec::new(),
            layout: untyped.layout,
            title: untyped.hints.title,
            decimal_mark: self.stated_decimal_mark(),
            rejects_leading_zeros: has_numbers
                && !sample.is_complete
                && self.is_open(property_names::LEADING_ZEROS),
            has_null_setting: self.is_open(property_names::NULL),
            rows: match sample.first_block {
                Some(block) => block,
                None => empty_block(self.name, untyped.schema)?,
            },
        };

        inferred.keep_stated_columns(&self.stated_columns, self.is_fixed_width());
        if self.is_open(property_names::DECIMAL_MARK) {
            inferred.move_decimal_mark_to_source();
        }
        Ok(inferred)
    }

    fn column_types(
        &self,
        untyped: &UntypedSource,
        sample: &Sample,
        takes_scales: bool,
    ) -> Result<Vec<InferredType>, Error> {
        let decimal_mark = self.stated_decimal_mark();

        let mut types = Vec::new();
        for (index, inference) in sample.inferences.iter().enumerate() {
            let column = &untyped.schema[index];
            let hints = NumberHints {
                decimal_mark,
                expects_decimal_commas: untyped.hints.doubts_decimal_point(index),
            };
            types.push(column_type(column, inference, hints, takes_scales));
        }
        doubt_points_beside_commas(
            &mut types,
            &untyped.schema,
            &sample.inferences,
            decimal_mark,
        );

        let mut uneven_columns = Vec::new();
        for (index, inferred) in types.iter().enumerate() {
            if becomes_number(&untyped.schema[index], inferred)
                && sample.inferences[index].may_merge_values()
            {
                let mark = inferred.decimal_mark.or(decimal_mark);
                uneven_columns.push((index, mark.unwrap_or('.')));
            }
        }

        if !uneven_columns.is_empty() {
            let cancel = &self.options.cancel;
            let doubts = sample.find_merging_values(&untyped.plan, &uneven_columns, cancel)?;
            for ((index, _), doubt) in uneven_columns.into_iter().zip(doubts) {
                if let Some(doubt) = doubt {
                    types[index] = doubt.into();
                }
            }
        }
        Ok(types)
    }

    /// Once the user has set the property that is about a row, that row needs no remark.
    fn odd_rows(&self, sample: &Sample) -> Vec<OddRow> {
        // The rows that fit a wrong header say nothing about units or totals.
        if self.has_property(property_names::DELIMITER)
            && !self.is_fixed_width()
            && sample.rejected_rows > sample.rows.max(1)
        {
            return vec![OddRow::MismatchedHeader];
        }

        let mut rows = Vec::new();
        if self.is_open(property_names::HEADER) && odd_rows::header_looks_like_data(sample) {
            rows.push(OddRow::DataAsHeader);
        }
        if self.is_open(property_names::UNITS_ROWS) {
            rows.extend(odd_rows::find_units(sample).map(OddRow::Units));
        }
        if self.is_open(property_names::FOOTER_ROWS) {
            rows.extend(odd_rows::find_totals(sample));
        }
        if self.is_open(property_names::RECORD) {
            rows.extend(odd_rows::find_list_of_records(sample).map(OddRow::Envelope));
        }
        rows
    }
}

/// A column that has a type in its file keeps that type. The exception is `numeric`, which gets a
/// scale if all of its values have been seen, or will be proved.
fn column_type(
    column: &Column,
    inference: &TypeInference,
    hints: NumberHints,
    takes_scale: bool,
) -> InferredType {
    if column.ty == ColumnType::Text {
        return inference.inferred_type(hints);
    }

    if needs_inference(column) && takes_scale {
        let inferred = inference.inferred_type(NumberHints::default());
        if matches!(inferred.ty, ColumnType::Decimal { .. }) {
            return inferred.ty.into();
        }
    }
    column.ty.into()
}

fn becomes_number(column: &Column, inferred: &InferredType) -> bool {
    column.ty == ColumnType::Text && inferred.ty.is_number()
}

/// If one column certainly has decimal commas, `1.400` in another may mean 1400. This can make a
/// column text, but never gives its values another meaning.
fn doubt_points_beside_commas(
    types: &mut [InferredType],
    schema: &Schema,
    inferences: &[TypeInference],
    decimal_mark: Option<char>,
) {
    let has_commas = |inferred: &InferredType| inferred.decimal_mark == Some(',');
    if !types.iter().any(has_commas) {
        return;
    }

    let hints = NumberHints {
        decimal_mark,
        expects_decimal_commas: true,
    };
    for (index, inferred) in types.iter_mut().enumerate() {
        if becomes_number(&schema[index], inferred) && !has_commas(inferred) {
            *inferred = inferences[index].inferred_type(hints);
        }
    }
}

fn empty_block(source_name: &str, schema: Schema) -> Result<Block, Error> {
    let origins = Origins {
        source: Arc::new(OriginSource::Table(source_name.to_owned())),
        numbers: Vec::new().into(),
    };
    let builders = Block::builders(&schema, 0);
    Block::build(schema, builders, origins)
}

impl InferredSchema {
    /// The properties to set on the source.
    pub fn settings(&self) -> Vec<(&'static str, Option<ConfigValue>)> {
        let mut settings = self.layout.clone();

        if let Some(mark) = self.decimal_mark {
            settings.push((
                property_names::DECIMAL_MARK,
                ConfigValue::from_text(&mark.to_string()),
            ));
        }
        if self.rejects_leading_zeros {
            settings.push((property_names::LEADING_ZEROS, "reject".into()));
        }
        let columns = self
            .columns
            .iter()
            .map(|spec| (&spec.column.name, ConfigValue::from(spec)));
        settings.push((property_names::COLUMNS, ConfigValue::table(columns)));

        settings
            .into_iter()
            .map(|(key, value)| (key, Some(value)))
            .collect()
    }

    /// Says how many of the first rows a column's type would reject, and gives an example. `None`
    /// if it would reject none, or if that cannot be told from the text of the cells.
    pub fn describe_rejects(&self, column: usize) -> Option<String> {
        let spec = self.columns.get(column)?;
        let has_implied_point = spec
            .position
            .is_some_and(|position| position.has_implied_point);
        if has_implied_point || column >= self.rows.schema().len() {
            return None;
        }

        let options = ParseOptions {
            decimal_mark: self.decimal_mark,
            ..ParseOptions::default()
        };
        let parser = ColumnParser::new([spec], &options);
        let cells = self.rows.column(column);
        let mut rejected = (0..self.rows.len()).filter_map(|row| {
            let error = parser.convert(0, cells.get(row)).err()?;
            Some((row, error))
        });

        let (first_row, error) = rejected.next()?;
        let count = plural(rejected.count() as u64 + 1, "row");
        Some(format!(
            "{count}, such as {}: {}",
            cells.get(first_row).quoted(),
            error.reason
        ))
    }

    /// Makes every column text, for a user who has asked for that.
    pub(super) fn forget_types(&mut self) {
        for spec in &mut self.columns {
            spec.column.ty = ColumnType::Text;
        }
        self.doubts.clear();
    }

    /// Lets the columns that the source already states override the inferred ones.
    fn keep_stated_columns(&mut self, stated_columns: &[ColumnSpec], is_fixed_width: bool) {
        for stated in stated_columns {
            let schema = self.rows.schema();
            match schema.position_ignoring_case(field_path(stated)) {
                // The ruler marks a column as text, which says nothing about its values.
                Some(index) if is_fixed_width && stated.column.ty == ColumnType::Text => {
                    self.columns[index].position = stated.position;
                }
                Some(index) => {
                    self.columns[index] = stated.clone();
                    self.doubts[index] = None;
                }
                // A nested field may be missing from the sampled records only.
                None if stated.path.is_some() => self.columns.push(stated.clone()),
                None => self.missing_columns.push(stated.column.name.clone()),
            }
        }
    }

    /// States the decimal mark once, if every column with fractions has come to the same one.
    fn move_decimal_mark_to_source(&mut self) {
        let Some(mark) = self.columns.iter().find_map(|spec| spec.decimal_mark) else {
            return;
        };
        let agrees = |spec: &ColumnSpec| match spec.decimal_mark {
            Some(own) => own == mark,
            None => spec.column.ty == ColumnType::Integer || !spec.column.ty.is_number(),
        };

        // The source's mark would also settle a doubtful column, when the schema is inferred again.
        let has_doubt = self
            .doubts
            .iter()
            .any(|doubt| matches!(doubt, Some(Doubt::DecimalMark(_))));

        if self.columns.iter().all(agrees) && !has_doubt {
            self.decimal_mark = Some(mark);
            for spec in &mut self.columns {
                spec.decimal_mark = None;
            }
        }
    }
}
