//! Reads an XML document as tables, one for each element name, and runs a query for each port.

use std::sync::Arc;

use rowstep_core::{
    Block, CancellationToken, Deferred, Diagnostic, Diagnostics, Error, Interpolated, Reject,
    Schema, Spool, StepOutput, TableSource, parse::ParseOptions,
};
use rowstep_formats::{
    FormatReader,
    xml::{self, FLAT_VIEW_NAME, TableReceiver, XmlModel, XmlOptions},
};
use rowstep_io::InputFile;
use rowstep_sql::{BufferedInput, DEFAULT_MEMORY_MEGABYTES, Query, parse_create_tables};

use super::{PORTS, SCHEMA, read_options};
use crate::{
    Settings,
    shared::{db_query::check_unique_names, local_sql},
    sources::{
        file::{SourceFiles, unreadable},
        nested::{COLUMNS, FIELDS},
    },
};

/// The tables of the source's documents, as `schema` declares them or else as they are inferred.
pub(super) fn read_model(
    settings: &Settings,
    files: &SourceFiles,
) -> Result<XmlModel, Diagnostics> {
    let options = read_options(settings)?;

    // These statements are only parsed, so their brackets are inserted as text and not bound.
    if let Some(statements) = settings.non_empty_text(SCHEMA.name())? {
        let model = parse_create_tables(&statements).and_then(XmlModel::from_declared);
        return Ok(model.map_err(|reason| SCHEMA.error(reason))?);
    }

    let samples = files.samples(&[])?;
    let cache = settings.context.inference_cache;
    let model = cache.get_or_infer(&options, samples, || {
        XmlModel::infer(samples, options, &settings.cancel())
    });
    Ok(model.map_err(unreadable)?)
}

fn plan_query(
    sql: &Interpolated,
    model: &XmlModel,
    settings: &Settings,
) -> Result<Query, Diagnostic> {
    let bound = local_sql::bind(sql)?.with_functions(local_sql::u_functions(&settings.refs));
    let query = Query::prepare(
        &bound,
        &model.tables_and_view(),
        DEFAULT_MEMORY_MEGABYTES << 20,
    )?;
    check_unique_names(&query.columns)?;
    Ok(query)
}

pub(super) struct XmlQueries {
    component: String,
    options: XmlOptions,
    parse_options: ParseOptions,
    model: XmlModel,
    /// One for each port.
    queries: Arc<[Query]>,
}

impl XmlQueries {
    pub fn read(settings: &Settings, files: &SourceFiles) -> Result<XmlQueries, Diagnostics> {
        let ports = settings.eval_named_sql(PORTS, &[])?;
        settings.forbid(
            &[COLUMNS.name(), FIELDS.name()],
            "needs `record`; for SQL, `schema` gives the types",
        )?;
        let model = read_model(settings, files)?;

        let mut diagnostics = Diagnostics::default();
        let mut queries = Vec::new();
        for (port, sql) in &ports {
            let query = plan_query(sql, &model, settings)
                .map_err(|error| error.under(port).under(PORTS.name()));
            queries.extend(diagnostics.collect(query));
        }
        if ports.is_empty() {
            let everything = Interpolated::literal(&format!("SELECT * FROM {FLAT_VIEW_NAME}"));
            queries.push(plan_query(&everything, &model, settings)?);
        }

        diagnostics.into_result(XmlQueries {
            component: settings.name.to_owned(),
            options: read_options(settings)?,
            parse_options: settings.parse_options(),
            model,
            queries: queries.into(),
        })
    }

    pub fn schemas(&self) -> Vec<Schema> {
        self.queries
            .iter()
            .map(|query| query.columns.clone())
            .collect()
    }

    pub fn table_count(&self) -> usize {
        self.model.tables.len()
    }

    /// Loads a document into the tables that the queries read.
    pub fn open(
        &self,
        file: &InputFile,
        cancel: &CancellationToken,
    ) -> Result<Box<dyn FormatReader>, Error> {
        // The flat view comes after the tables of the elements.
        let mut buffers = TableBuffers { tables: Vec::new() };
        for index in 0..=self.table_count() {
            let is_read = self.queries.iter().any(|query| query.reads_input(index));
            buffers.tables.push(is_read.then(BufferedInput::default));
        }

        let rejects = xml::load_tables(
            file,
            self.options,
            &self.model,
            &self.parse_options,
            cancel,
            &mut buffers,
        )?;

        let mut tables = Vec::new();
        for buffer in buffers.tables {
            tables.push(buffer.unwrap_or_default().finish()?);
        }

        Ok(Box::new(QueryResults {
            component: self.component.clone(),
            queries: self.queries.clone(),
            tables,
            rejects,
            queries_run: 0,
            rows: Spool::default(),
            cancel: cancel.clone(),
            file_size: file.size,
        }))
    }
}

struct TableBuffers {
    /// `None` for a table that no query reads.
    tables: Vec<Option<BufferedInput>>,
}

impl TableReceiver for TableBuffers {
    fn needs_table(&self, table: usize) -> bool {
        self.tables[table].is_some()
    }

    fn receive(&mut self, table: usize, rows: Block) -> Result<(), Error> {
        match &mut self.tables[table] {
            Some(buffer) => buffer.add(rows),
            None => Ok(()),
        }
    }
}

/// Gives the results of the queries on one document, port after port.
struct QueryResults {
    component: String,
    queries: Arc<[Query]>,
    tables: Vec<Arc<dyn TableSource>>,
    /// The rejects from loading the document. They go out with the first block.
    rejects: Vec<Reject>,
    queries_run: usize,
    /// The remaining rows of the query that ran last.
    rows: Spool,
    cancel: CancellationToken,
    file_size: u64,
}

impl FormatReader for QueryResults {
    fn next_block(&mut self, block_size: usize) -> Result<Deferred, Error> {
        if self.rows.is_empty()
            && let Some(query) = self.queries.get(self.queries_run)
        {
            self.rows = query.run(&self.component, &self.tables, block_size, &self.cancel)?;
            self.queries_run += 1;
        }

        let mut output = match self.rows.pop()? {
            Some(block) => StepOutput::created((self.queries_run - 1).into(), block),
            None => StepOutput::default(),
        };
        output.rejects = std::mem::take(&mut self.rejects);
        output.made += output.rejects.len() as u64;

        Ok(Box::new(move || Ok(output)))
    }

    fn is_finished(&self) -> bool {
        self.queries_run == self.queries.len() && self.rows.is_empty()
    }

    fn bytes_read(&self) -> u64 {
        self.file_size
    }
}
