//! Adds rows to a table through DuckDB's appender, a vector at a time.

use std::ptr::{null, null_mut};
use std::rc::Rc;

use super::file::Lease;
use super::handles::Failure;
use super::library::{Handle, Library, RawString, SUCCESS, c_string, text, type_id};

/// A value in the form that its column stores.
#[derive(Clone, Copy)]
pub enum Stored<'a> {
    Null,
    /// A boolean, an integer, a decimal's units, days since 1970, or microseconds.
    Integer(i128),
    Float(f64),
    Text(&'a str),
}

/// How a column's values lie in its vector.
#[derive(Clone, Copy)]
enum Layout {
    Bits8,
    Bits16,
    Bits32,
    Bits64,
    Bits128,
    Float,
    Text,
}

impl Layout {
    fn of(type_id: u32) -> Option<Self> {
        Some(match type_id {
            type_id::BOOLEAN => Self::Bits8,
            type_id::SMALLINT => Self::Bits16,
            type_id::INTEGER | type_id::DATE => Self::Bits32,
            type_id::BIGINT | type_id::TIME | type_id::TIMESTAMP | type_id::TIMESTAMP_TZ => {
                Self::Bits64
            }
            type_id::HUGEINT => Self::Bits128,
            type_id::DOUBLE => Self::Float,
            type_id::VARCHAR => Self::Text,
            _ => return None,
        })
    }
}

pub struct Appender {
    library: &'static Library,
    handle: Handle,
    chunk: Handle,
    layouts: Vec<Layout>,
    _connection: Rc<Lease>,
}

impl Appender {
    /// The schema `temp` is that of the connection's temporary tables.
    pub(super) fn new(lease: Rc<Lease>, schema: &str, table: &str) -> Result<Self, Failure> {
        let (library, connection) = (lease.library, lease.handle);
        let (catalog, schema) = match schema {
            "temp" => (c"temp".as_ptr(), c_string("main")?),
            _ => (null(), c_string(schema)?),
        };
        let table = c_string(table)?;
        let mut appender = Self {
            library,
            handle: null_mut(),
            chunk: null_mut(),
            layouts: Vec::new(),
            _connection: lease,
        };
        // SAFETY: the connection outlives the appender, whose `drop` frees whatever is made here
        // but the types.
        unsafe {
            let handle = &mut appender.handle;
            let state = (library.appender_create_ext)(
                connection,
                catalog,
                schema.as_ptr(),
                table.as_ptr(),
                handle,
            );
            appender.check(state)?;
            let columns = 0..(library.appender_column_count)(appender.handle);
            let mut types: Vec<_> = columns
                .map(|at| (library.appender_column_type)(appender.handle, at))
                .collect();
            let layout = |kind: &Handle| match (library.get_type_id)(*kind) {
                type_id::DECIMAL => Layout::of((library.decimal_internal_type)(*kind)),
                id => Layout::of(id),
            };
            let layouts: Option<_> = types.iter().map(layout).collect();
            appender.chunk = (library.create_data_chunk)(types.as_mut_ptr(), types.len() as u64);
            types
                .iter_mut()
                .for_each(|kind| (library.destroy_logical_type)(kind));
            appender.layouts = layouts
                .filter(|_| !appender.chunk.is_null())
                .ok_or_else(|| {
                    Failure::untyped(Some("a column's type cannot be appended".to_owned()))
                })?;
        }
        Ok(appender)
    }

    fn check(&self, state: u32) -> Result<(), Failure> {
        match state {
            SUCCESS => Ok(()),
            // SAFETY: the function takes any appender, or null.
            _ => Err(Failure::untyped(unsafe {
                text((self.library.appender_error)(self.handle))
            })),
        }
    }

    /// Adds `rows` rows. `value` is given a row and a column.
    pub(super) fn append<'a>(
        &mut self,
        rows: usize,
        value: impl Fn(usize, usize) -> Stored<'a>,
    ) -> Result<(), Failure> {
        let library = self.library;
        // SAFETY: the chunk has a vector for each layout, with room for `vector_size` values.
        // DuckDB copies the texts before `append_data_chunk` returns, and so within `'a`.
        unsafe {
            let capacity = (library.vector_size)() as usize;
            for first in (0..rows).step_by(capacity) {
                let size = capacity.min(rows - first);
                (library.data_chunk_reset)(self.chunk);
                for (column, &layout) in self.layouts.iter().enumerate() {
                    let vector = (library.data_chunk_get_vector)(self.chunk, column as u64);
                    let data = (library.vector_get_data)(vector);
                    let mut validity: *mut u64 = null_mut();
                    for row in 0..size {
                        let value = value(first + row, column);
                        if matches!(value, Stored::Null) {
                            if validity.is_null() {
                                (library.vector_ensure_validity_writable)(vector);
                                validity = (library.vector_get_validity)(vector);
                            }
                            *validity.add(row / 64) &= !(1 << (row % 64));
                        } else if write(layout, data, row, value).is_none() {
                            let message = format!("a value does not fit column {}", column + 1);
                            return Err(Failure::untyped(Some(message)));
                        }
                    }
                }
                (library.data_chunk_set_size)(self.chunk, size as u64);
                self.check((library.append_data_chunk)(self.handle, self.chunk))?;
            }
        }
        Ok(())
    }

    pub(super) fn flush(&mut self) -> Result<(), Failure> {
        // SAFETY: the appender is open.
        self.check(unsafe { (self.library.appender_flush)(self.handle) })
    }
}

/// Returns `None` if the value does not suit the layout.
///
/// # Safety
///
/// `data` must be that of a vector with this layout, which has room for this row.
#[inline]
unsafe fn write(layout: Layout, data: Handle, row: usize, value: Stored) -> Option<()> {
    // SAFETY: the caller has promised it.
    unsafe {
        match (layout, value) {
            (Layout::Bits8, Stored::Integer(it)) => data.cast::<bool>().add(row).write(it != 0),
            (Layout::Bits16, Stored::Integer(it)) => {
                data.cast::<i16>().add(row).write(it.try_into().ok()?)
            }
            (Layout::Bits32, Stored::Integer(it)) => {
                data.cast::<i32>().add(row).write(it.try_into().ok()?)
            }
            (Layout::Bits64, Stored::Integer(it)) => {
                data.cast::<i64>().add(row).write(it.try_into().ok()?)
            }
            (Layout::Bits128, Stored::Integer(it)) => {
                data.cast::<[u64; 2]>()
                    .add(row)
                    .write([it as u64, (it >> 64) as u64]);
            }
            (Layout::Float, Stored::Float(it)) => data.cast::<f64>().add(row).write(it),
            (Layout::Text, Stored::Text(it)) => {
                let (length, mut bytes) = (it.len().try_into().ok()?, [0; RawString::MAX_INLINE]);
                if it.len() <= RawString::MAX_INLINE {
                    bytes[..it.len()].copy_from_slice(it.as_bytes());
                } else {
                    bytes[..4].copy_from_slice(&it.as_bytes()[..4]);
                    bytes
                        .as_mut_ptr()
                        .add(4)
                        .cast::<*const u8>()
                        .write_unaligned(it.as_ptr());
                }
                data.cast::<RawString>()
                    .add(row)
                    .write(RawString { length, bytes });
            }
            _ => return None,
        }
    }
    Some(())
}

impl Drop for Appender {
    fn drop(&mut self) {
        // SAFETY: both functions take null, and neither handle is used again.
        unsafe {
            (self.library.destroy_data_chunk)(&mut self.chunk);
            (self.library.appender_destroy)(&mut self.handle);
        }
    }
}
