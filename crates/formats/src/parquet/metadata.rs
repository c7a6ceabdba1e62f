//! Reads the footer of a Parquet file, and overrides the conversions to Arrow that would lose data.

use std::{fs::File, slice, sync::Arc};

use arrow_schema::{DataType, Field, FieldRef, Schema, TimeUnit};
use parquet::{
    arrow::{
        ArrowBinaryType, ArrowStringType,
        arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions},
    },
    basic::{ConvertedType, LogicalType, Type as PhysicalType},
    errors::{ParquetError, Result},
    file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData},
    schema::types::{ColumnDescPtr, SchemaDescriptor, Type as SchemaNode, TypePtr},
};

use super::{
    NUMERIC_COLUMNS_KEY,
    leaf::{Annotation, INTERVAL_BYTES},
};

pub(super) struct Footer {
    pub metadata: ArrowReaderMetadata,
    /// One for each leaf of the file's schema, in order.
    pub annotations: Arc<[Annotation]>,
}

impl Footer {
    pub fn load(file: &File) -> Result<Footer> {
        // The Arrow schema that a writer may have embedded is ignored, so that the same Parquet
        // types always give the same arrays.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let original = ArrowReaderMetadata::load(file, options.clone())?;
        let file_schema = original.metadata().file_metadata().schema_descr_ptr();

        let root = intervals_as_bytes(&file_schema.root_schema_ptr())?;
        let options = options
            .with_parquet_schema(Arc::new(SchemaDescriptor::new(root)))
            .with_arrow_string_type(Some(ArrowStringType::LargeUtf8))
            .with_arrow_binary_type(Some(ArrowBinaryType::LargeBinary));
        let adjusted = ArrowReaderMetadata::load(file, options.clone())?;

        let mut leaves = file_schema.columns().iter();
        let fields: Vec<FieldRef> = adjusted
            .schema()
            .fields()
            .iter()
            .map(|field| int96_as_microseconds(field, &mut leaves))
            .collect();
        let options = options.with_schema(Arc::new(Schema::new(fields)));
        let metadata = with_row_count_of_groups(adjusted.metadata())?;

        Ok(Footer {
            metadata: ArrowReaderMetadata::try_new(Arc::new(metadata), options)?,
            annotations: file_schema.columns().iter().map(annotation).collect(),
        })
    }

    pub fn row_count(&self) -> u64 {
        self.metadata.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// The names of the columns that Rowstep has written from `numeric` columns.
    pub fn numeric_columns(&self) -> Vec<String> {
        let pairs = self
            .metadata
            .metadata()
            .file_metadata()
            .key_value_metadata();
        let pair = pairs
            .into_iter()
            .flatten()
            .find(|pair| pair.key == NUMERIC_COLUMNS_KEY);

        match pair.and_then(|pair| pair.value.as_deref()) {
            Some(json) => serde_json::from_str(json).unwrap_or_default(),
            None => Vec::new(),
        }
    }

    /// The average size of a decoded row, in the row group where that is largest.
    pub fn max_row_bytes(&self) -> usize {
        let mut max_row_bytes = 1;

        for group in self.metadata.metadata().row_groups() {
            let mut group_bytes: i64 = 0;
            for column in group.columns() {
                group_bytes = group_bytes.saturating_add(value_bytes(column));
            }
            max_row_bytes = max_row_bytes.max(group_bytes / group.num_rows().max(1));
        }
        max_row_bytes as usize
    }

    /// About how much memory some fields of a row group take once they are decoded. `fields` must
    /// ascend.
    pub fn decoded_bytes(&self, group: usize, fields: &[usize]) -> u64 {
        // Each value has a slot or an offset, and each row has its origin.
        const BYTES_PER_VALUE: i64 = 16;

        let group = self.metadata.metadata().row_group(group);
        let leaves = self.metadata.parquet_schema();
        let mut bytes = group.num_rows().saturating_mul(BYTES_PER_VALUE);
        for (leaf, column) in group.columns().iter().enumerate() {
            if fields
                .binary_search(&leaves.get_column_root_idx(leaf))
                .is_ok()
            {
                let slots = column.num_values().saturating_mul(BYTES_PER_VALUE);
                bytes = bytes
                    .saturating_add(slots)
                    .saturating_add(value_bytes(column));
            }
        }
        bytes as u64
    }
}

/// A dictionary can make the pages much smaller than their decoded values.
fn value_bytes(column: &ColumnChunkMetaData) -> i64 {
    column
        .unencoded_byte_array_data_bytes()
        .unwrap_or(column.uncompressed_size())
}

/// Some writers leave the file's row count at 0 or count only some of the row groups, and the
/// library would read no more than that.
fn with_row_count_of_groups(metadata: &ParquetMetaData) -> Result<ParquetMetaData> {
    let mut row_count: i64 = 0;
    for group in metadata.row_groups() {
        let has_values = group.columns().iter().any(|chunk| chunk.num_values() > 0);
        if group.num_rows() < i64::from(has_values) {
            let message = "a row group has more rows than it says";
            return Err(ParquetError::General(message.into()));
        }
        row_count = row_count.saturating_add(group.num_rows());
    }

    let stated = metadata.file_metadata();
    if stated.num_rows() > row_count {
        return Err(ParquetError::General(format!(
            "it says that it has {} rows, but its row groups have {row_count}",
            stated.num_rows()
        )));
    }

    let corrected = FileMetaData::new(
        stated.version(),
        row_count,
        stated.created_by().map(str::to_owned),
        stated.key_value_metadata().cloned(),
        stated.schema_descr_ptr(),
        stated.column_orders().cloned(),
    );
    Ok(ParquetMetaData::new(
        corrected,
        metadata.row_groups().to_vec(),
    ))
}

/// The library would drop the months of an interval, so intervals are read as raw bytes.
fn intervals_as_bytes(node: &TypePtr) -> Result<TypePtr> {
    let replacement = match &**node {
        SchemaNode::GroupType { basic_info, fields } => SchemaNode::GroupType {
            basic_info: basic_info.clone(),
            fields: fields
                .iter()
                .map(intervals_as_bytes)
                .collect::<Result<_>>()?,
        },
        SchemaNode::PrimitiveType { basic_info, .. }
            if basic_info.converted_type() == ConvertedType::INTERVAL =>
        {
            SchemaNode::primitive_type_builder(
                basic_info.name(),
                PhysicalType::FIXED_LEN_BYTE_ARRAY,
            )
            .with_length(INTERVAL_BYTES)
            .with_repetition(basic_info.repetition())
            .build()?
        }
        other => other.clone(),
    };
    Ok(Arc::new(replacement))
}

/// The library would read the INT96 timestamps of Spark and Hive as nanoseconds, which wrap around
/// outside the years 1677 to 2262. `leaves` advances over the leaves of `field`.
fn int96_as_microseconds(field: &FieldRef, leaves: &mut slice::Iter<ColumnDescPtr>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => DataType::Struct(
            fields
                .iter()
                .map(|field| int96_as_microseconds(field, leaves))
                .collect(),
        ),
        DataType::List(item) => DataType::List(int96_as_microseconds(item, leaves)),
        DataType::Map(entry, is_sorted) => {
            DataType::Map(int96_as_microseconds(entry, leaves), *is_sorted)
        }
        leaf_type => match leaves.next() {
            Some(leaf) if leaf.physical_type() == PhysicalType::INT96 => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            _ => leaf_type.clone(),
        },
    };
    Arc::new(Field::clone(field).with_data_type(data_type))
}

fn annotation(leaf: &ColumnDescPtr) -> Annotation {
    if matches!(leaf.logical_type_ref(), Some(LogicalType::Uuid)) {
        return Annotation::Uuid;
    }
    match leaf.converted_type() {
        ConvertedType::INTERVAL => Annotation::Interval,
        ConvertedType::JSON => Annotation::Json,
        _ => Annotation::None,
    }
}
