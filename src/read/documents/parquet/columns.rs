//! Finds the columns of a Parquet file, and reads each one's values as cells.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::RowGroupReader;
use parquet::record::reader::RowIter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::values::ValueKind;
use super::{damaged, nested};
use crate::model::{ColumnType, Error, Result};
use crate::read::documents::MAX_DEPTH;
use crate::read::formats::put_exact_text;

pub struct FileColumn {
    /// Its path, with a point between the names.
    pub name: String,
    pub kind: ColumnType,
    source: Source,
}

enum Source {
    /// One value or none in each row, in the file's column at this place.
    Single(usize, ValueKind),
    /// A list or a map. The schema has nothing else, and has it below this many structs.
    Nested(Type, usize),
}

/// The cells of one column in some rows.
#[derive(Clone, Default)]
pub struct SpelledCells {
    text: String,
    ends: Vec<usize>,
}

impl SpelledCells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    #[inline]
    pub fn get(&self, row: usize) -> &str {
        let start = row.checked_sub(1).map_or(0, |above| self.ends[above]);
        &self.text[start..self.ends[row]]
    }

    pub fn has_more_digits_than(&self, most: usize) -> bool {
        let digits = |row| {
            self.get(row)
                .trim_end_matches('0')
                .bytes()
                .filter(u8::is_ascii_digit)
                .count()
        };
        (0..self.len()).any(|row| digits(row) > most)
    }

    fn end_cell(&mut self) {
        self.ends.push(self.text.len());
    }
}

/// Adds the cells of so many more rows.
type ReadCells<'a> = Box<dyn FnMut(usize, &mut SpelledCells) -> Result<()> + 'a>;

impl FileColumn {
    pub fn all(schema: &SchemaDescriptor) -> Result<Vec<Self>> {
        let mut columns = Vec::new();
        Self::below(&mut vec![schema.root_schema_ptr()], schema, &mut columns)?;
        Ok(columns)
    }

    pub fn is_widest_decimal(&self) -> bool {
        matches!(self.kind, ColumnType::Decimal(Some((38, 1..=18))))
    }

    /// Adds the columns of the last struct on `path`, which starts at the root.
    fn below(
        path: &mut Vec<TypePtr>,
        schema: &SchemaDescriptor,
        columns: &mut Vec<Self>,
    ) -> Result<()> {
        if path.len() > MAX_DEPTH {
            let message = format!("its structs are nested past the limit of {MAX_DEPTH} deep");
            return Err(Error::refused(message));
        }
        for field in path[path.len() - 1].clone().get_fields() {
            path.push(field.clone());
            let names: Vec<_> = path[1..].iter().map(|step| step.name()).collect();
            let name = names.join(".");
            let info = field.get_basic_info();
            if info.repetition() == Repetition::REPEATED
                || (field.is_group() && info.converted_type() != ConvertedType::NONE)
            {
                let source = Source::Nested(projection(path)?, path.len() - 2);
                columns.push(Self {
                    name,
                    kind: ColumnType::TEXT,
                    source,
                });
            } else if field.is_group() {
                Self::below(path, schema, columns)?;
            } else {
                let mut leaves = schema.columns().iter();
                let place = leaves.position(|leaf| Arc::ptr_eq(&leaf.self_type_ptr(), field));
                let place = place.ok_or_else(|| damaged("a field has no column"))?;
                let values = ValueKind::of(&schema.column(place));
                let source = Source::Single(place, values);
                columns.push(Self {
                    name,
                    kind: values.column_type(),
                    source,
                });
            }
            path.pop();
        }
        Ok(())
    }

    pub fn reader<'a>(&self, group: &'a dyn RowGroupReader) -> Result<ReadCells<'a>> {
        let (place, kind) = match &self.source {
            Source::Single(place, kind) => (*place, *kind),
            &Source::Nested(ref schema, structs) => {
                let mut values =
                    RowIter::from_row_group(Some(schema.clone()), group).map_err(damaged)?;
                return Ok(Box::new(move |rows, cells| {
                    for row in values.by_ref().take(rows) {
                        put_exact_text(
                            &nested::as_json(&row.map_err(damaged)?, structs),
                            &mut cells.text,
                        );
                        cells.end_cell();
                    }
                    Ok(())
                }));
            }
        };
        let present = group
            .metadata()
            .column(place)
            .column_descr()
            .max_def_level();
        Ok(match group.get_column_reader(place).map_err(damaged)? {
            ColumnReader::BoolColumnReader(reader) => {
                single(reader, present, move |value, out| kind.boolean(*value, out))
            }
            ColumnReader::Int32ColumnReader(reader) => {
                single(reader, present, move |value, out| {
                    kind.integer((*value).into(), out)
                })
            }
            ColumnReader::Int64ColumnReader(reader) => {
                single(reader, present, move |value, out| kind.integer(*value, out))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                single(reader, present, move |value, out| kind.int96(value, out))
            }
            ColumnReader::FloatColumnReader(reader) => {
                single(reader, present, move |value, out| kind.float(value, out))
            }
            ColumnReader::DoubleColumnReader(reader) => {
                single(reader, present, move |value, out| kind.float(value, out))
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                single(reader, present, move |value, out| {
                    kind.bytes(value.data(), out)
                })
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                single(reader, present, move |value, out| {
                    kind.bytes(value.data(), out)
                })
            }
        })
    }
}

/// Returns a schema with nothing but the last field of `path`.
fn projection(path: &[TypePtr]) -> Result<Type> {
    let mut inner = (*path[path.len() - 1]).clone();
    for outer in path.iter().rev().skip(1) {
        let mut group = Type::group_type_builder(outer.name()).with_fields(vec![Arc::new(inner)]);
        if outer.get_basic_info().has_repetition() {
            group = group.with_repetition(outer.get_basic_info().repetition());
        }
        inner = group.build().map_err(damaged)?;
    }
    Ok(inner)
}

/// Reads a column whose rows have a value where their definition level is `present`.
fn single<'a, T: DataType>(
    mut reader: ColumnReaderImpl<T>,
    present: i16,
    spell: impl Fn(&T::T, &mut String) + 'a,
) -> ReadCells<'a> {
    let (mut levels, mut values) = (Vec::new(), Vec::new());
    Box::new(move |rows, cells| {
        levels.clear();
        values.clear();
        let read = reader.read_records(rows, Some(&mut levels), None, &mut values);
        levels.resize(read.map_err(damaged)?.0, present);
        let mut values = values.iter();
        for level in &levels {
            if *level == present
                && let Some(value) = values.next()
            {
                spell(value, &mut cells.text);
            }
            cells.end_cell();
        }
        Ok(())
    })
}
