//! Decides which columns nested records have, and which field goes into which column.

use hashbrown::{HashMap, HashSet};
use rowstep_core::{ColumnParser, ColumnSpec, ColumnType, parse::ParseOptions, suggestion};

use super::{PathSyntax, SchemaInference, field_path, infer::FieldType, paths::without_numbers};

#[derive(Clone)]
pub struct FieldMapping {
    pub parser: ColumnParser,
    /// The indexes of the columns that each exact path goes into.
    pub(super) by_path: HashMap<String, Vec<usize>>,
    /// The exact paths whose columns [`FieldMapping::select`] has left out.
    pub(super) unread_paths: HashSet<String>,
    /// Only without schema inference: the listed columns by their lowercase path. A field with no
    /// exact match is looked up here by its simplified path.
    pub(super) by_lowercase_path: Option<HashMap<String, Vec<usize>>>,
    /// Only for XML without schema inference: the listed columns by their simplified lowercase path
    /// without numbers. It finds the columns that a repeated element would go into.
    pub(super) by_unnumbered_path: HashMap<String, Vec<ListedPath>>,
    pub(super) syntax: PathSyntax,
    /// Only if inference has seen just the first records: the type of each field in those. A record
    /// that would change such a type is rejected.
    pub(super) tentative_types: Option<HashMap<String, FieldType>>,
}

#[derive(Clone)]
pub(super) struct ListedPath {
    pub column_index: usize,
    /// As the project writes it.
    pub path: String,
}

impl FieldMapping {
    /// Maps only the listed columns. Other fields are ignored.
    pub fn from_listed(
        listed: &[ColumnSpec],
        syntax: PathSyntax,
        options: &ParseOptions,
    ) -> FieldMapping {
        let mut by_path: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_lowercase_path: HashMap<String, Vec<usize>> = HashMap::new();
        let mut by_unnumbered_path: HashMap<String, Vec<ListedPath>> = HashMap::new();

        for (index, spec) in listed.iter().enumerate() {
            let path = syntax.listed_path(spec);
            by_path.entry_ref(&path).or_default().push(index);
            by_lowercase_path
                .entry(path.to_lowercase())
                .or_default()
                .push(index);

            if syntax == PathSyntax::Xml {
                let key = without_numbers(&syntax.simplify(&path)).to_lowercase();
                by_unnumbered_path.entry(key).or_default().push(ListedPath {
                    column_index: index,
                    path: field_path(spec).to_owned(),
                });
            }
        }

        FieldMapping {
            parser: ColumnParser::new(listed, options),
            by_path,
            unread_paths: HashSet::new(),
            by_lowercase_path: Some(by_lowercase_path),
            by_unnumbered_path,
            syntax,
            tentative_types: None,
        }
    }

    /// Makes a column of every field. If all are listed, they come in the listed order, and
    /// otherwise in the order of the file.
    pub fn from_inferred(
        inference: &SchemaInference,
        listed: &[ColumnSpec],
        syntax: PathSyntax,
        options: &ParseOptions,
    ) -> Result<FieldMapping, String> {
        let planner = ColumnPlanner::new(inference, syntax);

        let mut columns = Vec::new();
        for spec in listed {
            columns.push(planner.listed_column(spec, listed)?);
        }
        let unlisted = planner.unlisted_columns(&columns);
        if !unlisted.is_empty() {
            columns.extend(unlisted);
            columns.sort_by_key(|column| column.field_indexes.first().copied());
        }

        if columns.is_empty() {
            let no_fields = "there is no field to make a column of; list the `columns`";
            return Err(inference
                .first_error
                .as_deref()
                .unwrap_or(no_fields)
                .to_owned());
        }

        // Fields without a column get an entry too, so that they differ from unknown fields.
        let mut by_path: HashMap<String, Vec<usize>> = HashMap::new();
        for field in &inference.fields {
            by_path.insert(field.path.clone(), Vec::new());
        }
        for (column_index, column) in columns.iter().enumerate() {
            for field_index in &column.field_indexes {
                let path = &inference.fields[*field_index].path;
                by_path.entry_ref(path).or_default().push(column_index);
            }
        }

        Ok(FieldMapping {
            parser: ColumnParser::new(columns.iter().map(|column| &column.spec), options),
            by_path,
            unread_paths: HashSet::new(),
            by_lowercase_path: None,
            by_unnumbered_path: HashMap::new(),
            syntax,
            tentative_types: options.accepts_only_plain_values.then(|| {
                let fields = inference.fields.iter();
                fields
                    .map(|field| (field.path.clone(), field.values))
                    .collect()
            }),
        })
    }

    /// The mapping for the columns with these indexes, which must ascend.
    pub fn select(&self, columns: &[usize]) -> FieldMapping {
        let mut selected = FieldMapping {
            parser: self.parser.select(columns),
            ..self.clone()
        };
        let renumber = |column: &mut usize| {
            columns
                .binary_search(column)
                .map(|new| *column = new)
                .is_ok()
        };

        // A field whose column is left out may have any type.
        if let Some(types) = &mut selected.tentative_types {
            types.retain(|path, _| {
                let own = &self.by_path[path];
                own.is_empty()
                    || own
                        .iter()
                        .any(|column| columns.binary_search(column).is_ok())
            });
        }

        let by_lowercase_path = selected
            .by_lowercase_path
            .iter_mut()
            .flat_map(HashMap::values_mut);
        for indexes in selected.by_path.values_mut().chain(by_lowercase_path) {
            indexes.retain_mut(renumber);
        }
        for (path, indexes) in &selected.by_path {
            if indexes.is_empty() && !self.by_path[path].is_empty() {
                selected.unread_paths.insert(path.clone());
            }
        }
        for paths in selected.by_unnumbered_path.values_mut() {
            paths.retain_mut(|path| renumber(&mut path.column_index));
        }
        selected
    }
}

struct PlannedColumn {
    spec: ColumnSpec,
    /// The inferred fields that go into this column.
    field_indexes: Vec<usize>,
}

struct ColumnPlanner<'a> {
    inference: &'a SchemaInference,
    syntax: PathSyntax,
    /// The indexes of the inferred fields, by their simplified path in lowercase.
    by_simple_path: HashMap<String, Vec<usize>>,
}

impl ColumnPlanner<'_> {
    fn new(inference: &SchemaInference, syntax: PathSyntax) -> ColumnPlanner<'_> {
        let mut by_simple_path: HashMap<String, Vec<usize>> = HashMap::new();
        for (index, field) in inference.fields.iter().enumerate() {
            by_simple_path
                .entry(syntax.simplify(&field.path).to_lowercase())
                .or_default()
                .push(index);
        }

        ColumnPlanner {
            inference,
            syntax,
            by_simple_path,
        }
    }

    /// A listed column reads the field with exactly its path, or else all fields that simplify to
    /// it.
    fn listed_column(
        &self,
        spec: &ColumnSpec,
        listed: &[ColumnSpec],
    ) -> Result<PlannedColumn, String> {
        let path = &self.syntax.listed_path(spec);
        let field_indexes = match self.inference.indexes.get(path) {
            Some(index) => vec![*index],
            None => self
                .by_simple_path
                .get(&path.to_lowercase())
                .cloned()
                .unwrap_or_else(|| Vec::from_iter(self.namesake_field(path, listed))),
        };

        let first_field = field_indexes
            .first()
            .map(|index| &self.inference.fields[*index]);
        if first_field.is_none() && self.inference.has_valid_records {
            return Err(self.missing_field_message(path));
        }

        let mut spec = spec.clone();
        let holds_json = spec.column.ty == ColumnType::Text
            && first_field.is_some_and(|field| field.values.is_json);
        spec.column.native_type = holds_json.then(|| "json".into());

        Ok(PlannedColumn {
            spec,
            field_indexes,
        })
    }

    /// The second of two fields such as `Name` and `name` is given a column such as `name_2`. This
    /// finds that field again, unless a listed column reads it under its own name.
    fn namesake_field(&self, column: &str, listed: &[ColumnSpec]) -> Option<usize> {
        let (stem, number) = column.rsplit_once('_')?;
        number.parse::<usize>().ok()?;
        let namesakes = self.by_simple_path.get(&stem.to_lowercase())?;

        let mut unlisted = namesakes.iter().copied().filter(|&index| {
            let path = self.syntax.simplify(&self.inference.fields[index].path);
            path == stem && listed.iter().all(|spec| field_path(spec) != stem)
        });
        unlisted.next().filter(|_| namesakes.len() > 1)
    }

    fn missing_field_message(&self, path: &str) -> String {
        let known: Vec<_> = self
            .inference
            .fields
            .iter()
            .map(|field| self.syntax.simplify(&field.path))
            .collect();
        let hint = suggestion(path, known.iter().map(|path| &**path));

        format!(
            "no record has a field `{path}`{hint}\nWith `fields = \"listed\"` it would be NULL."
        )
    }

    fn unlisted_columns(&self, listed: &[PlannedColumn]) -> Vec<PlannedColumn> {
        let listed_fields: HashSet<usize> = listed
            .iter()
            .flat_map(|column| &column.field_indexes)
            .copied()
            .collect();
        let mut used_names: HashSet<String> = listed
            .iter()
            .map(|column| column.spec.column.name.to_lowercase())
            .collect();
        let parent_paths = self.parent_paths();

        let mut columns = Vec::new();
        for (index, field) in self.inference.fields.iter().enumerate() {
            // A field that is only null or empty in some records, and has children in others.
            let is_only_a_parent = field.values.ty.is_none() && parent_paths.contains(&*field.path);
            if listed_fields.contains(&index) || is_only_a_parent {
                continue;
            }

            let mut name = self.shortest_unambiguous_name(&field.path);
            while name.is_empty() || !used_names.insert(name.to_lowercase()) {
                name = format!("{name}_{}", index + 1);
            }
            columns.push(PlannedColumn {
                spec: field.to_column(name).into(),
                field_indexes: vec![index],
            });
        }
        columns
    }

    /// For the path `a.b.c`, these are `a` and `a.b`.
    fn parent_paths(&self) -> HashSet<&str> {
        let mut parents = HashSet::new();
        for field in &self.inference.fields {
            for (offset, _) in field.path.match_indices('.') {
                parents.insert(&field.path[..offset]);
            }
        }
        parents
    }

    fn shortest_unambiguous_name(&self, path: &str) -> String {
        let simple = self.syntax.simplify(path);
        if self.by_simple_path[&simple.to_lowercase()].len() == 1 {
            simple.into_owned()
        } else {
            path.to_owned()
        }
    }
}
