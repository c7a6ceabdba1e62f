//! Groups rows and computes aggregates over each group, for `aggregate` and `pivot`.
//!
//! The work is a generated query, so an aggregate means exactly what it means in `sql`, and large
//! groupings spill to disk. Each input row is given its number first. The query sorts the groups by
//! their lowest number, so that they come in the order of their first appearance.

mod text;

use std::sync::Arc;

use rowstep_core::{
    Block, CancellationToken, Column, ColumnNames, Diagnostic, Error, InputColumn, InputIndex,
    Interpolated, KeyLink, RunContext, Schema, Segment, Spool, sql::SqlSyntax,
};
use rowstep_project::Key;
use rowstep_sql::{BufferedInput, Query};

use super::{
    local_sql,
    sorter::{RowNumbers, with_number_column},
};

pub const BY: Key<Vec<String>> = Key::input_columns(
    "by",
    "Rows that agree in these columns are a group. Groups come in order of first appearance.",
)
.when_unset("all rows are one group");

const TABLE: &str = "input";

/// What to compute, before it has been checked.
pub(crate) struct GroupingSpec<'a> {
    pub component: &'a str,
    pub input: &'a Schema,
    /// The indexes of the columns to group by.
    pub keys: &'a [usize],
    /// A column that divides each group into parts. The result then has a row for each part, and
    /// the parts of a group are adjacent.
    pub part: Option<usize>,
    pub memory: usize,
}

/// The result has the keys, the part if there is one, the aggregates, and a last column of numbers
/// that tells the groups apart.
pub(crate) struct Grouping {
    component: String,
    input: Schema,
    query: Query,
}

impl GroupingSpec<'_> {
    pub fn prepare(&self, aggregates: &[&Interpolated]) -> Result<Grouping, Diagnostic> {
        let numbered = with_number_column(self.input);
        let row_number = quoted(&numbered[self.input.len()]);

        let mut sql = local_sql::bind(&self.statement(aggregates, &row_number))?;
        sql.text = text::in_input_order(&sql.text, &row_number);

        // A position in the generated query would mean nothing to the user.
        let query = Query::prepare(&sql, &[(TABLE.to_owned(), numbered)], self.memory)
            .map_err(|error| self.explain(&error, aggregates))?;
        Ok(Grouping {
            component: self.component.to_owned(),
            input: self.input.clone(),
            query,
        })
    }

    fn statement(&self, aggregates: &[&Interpolated], row_number: &str) -> Interpolated {
        let keys: Vec<String> = self
            .keys
            .iter()
            .map(|&key| quoted(&self.input[key]))
            .collect();
        let mut grouped = keys.clone();
        grouped.extend(self.part.map(|part| quoted(&self.input[part])));

        let mut statement = Interpolated::literal("SELECT ");
        for (index, column) in grouped.iter().enumerate() {
            statement.push(Segment::Literal(format!(
                "{column} AS rowstep_key_{index}, "
            )));
        }
        for (index, aggregate) in aggregates.iter().enumerate() {
            statement.push(Segment::Literal("(".into()));
            for segment in aggregate.segments() {
                statement.push(segment.clone());
            }
            // The line break ends a comment that the aggregate may have.
            statement.push(Segment::Literal(format!("\n) AS rowstep_value_{index}, ")));
        }

        let first_row = format!("min({row_number})");
        let mut rest = match self.part {
            None => first_row,
            Some(_) if keys.is_empty() => format!("min({first_row}) OVER ()"),
            Some(_) => format!("min({first_row}) OVER (PARTITION BY {})", keys.join(", ")),
        };
        rest += &format!(" AS rowstep_group FROM {TABLE}");
        if !grouped.is_empty() {
            rest += &format!(" GROUP BY {} ORDER BY rowstep_group", grouped.join(", "));
        }
        statement.push(Segment::Literal(rest));
        statement
    }

    /// The most common mistake is a bare column where an aggregate belongs.
    fn explain(&self, error: &Diagnostic, aggregates: &[&Interpolated]) -> Diagnostic {
        if let [aggregate] = aggregates
            && let name = aggregate.to_text()
            && self.input.position_ignoring_case(name.trim()).is_some()
        {
            return Diagnostic::new(format!(
                "must be an aggregate, such as sum({name}), max({name}) or first({name})"
            ));
        }
        Diagnostic::new(&error.message)
    }
}

fn quoted(column: &Column) -> String {
    SqlSyntax::STANDARD.quote(&column.name)
}

/// The input columns that an aggregate reads.
pub(crate) fn columns_read(aggregate: &Interpolated, input: &Schema) -> Vec<InputColumn> {
    let mut columns = Vec::new();

    for name in text::mentioned_names(&aggregate.to_text()) {
        if let Some(index) = input.position_ignoring_case(&name) {
            let column = InputColumn::new(InputIndex::MAIN, &input[index].name);
            if !columns.contains(&column) {
                columns.push(column);
            }
        }
    }
    columns
}

/// Links the input rows to their groups, whose keys are the first columns of the output.
pub(crate) fn key_link(keys: &[usize]) -> KeyLink {
    KeyLink {
        input_columns: keys.to_vec(),
        output_columns: (0..keys.len()).collect(),
        matches_null: true,
    }
}

impl Grouping {
    pub fn result_schema(&self) -> &Schema {
        &self.query.columns
    }

    pub fn columns_read(&self) -> ColumnNames {
        self.query.columns_read(0)
    }

    pub fn start(self: &Arc<Self>, run: &RunContext) -> Groups {
        Groups {
            grouping: self.clone(),
            numbers: RowNumbers::new(&self.input),
            rows: BufferedInput::default(),
            block_size: run.rows_per_block(None),
            cancel: run.cancel.clone(),
        }
    }
}

/// Collects the rows of one run.
pub(crate) struct Groups {
    grouping: Arc<Grouping>,
    numbers: RowNumbers,
    rows: BufferedInput,
    block_size: usize,
    cancel: CancellationToken,
}

impl Groups {
    pub fn add(&mut self, block: &Block) -> Result<(), Error> {
        let numbered = self.numbers.add_to(block)?;
        self.rows
            .add(self.grouping.query.project_input(0, &numbered)?)
    }

    /// Computes the result for the rows so far.
    pub fn finish(&mut self) -> Result<Spool, Error> {
        let table = std::mem::take(&mut self.rows).finish()?;
        let Grouping {
            component, query, ..
        } = &*self.grouping;
        query.run(component, &[table], self.block_size, &self.cancel)
    }
}
