//! Safe owners of DuckDB's databases, connections and results.

use std::marker::PhantomData;
use std::ptr::null_mut;

use super::library::{Handle, Library, RawResult, RawString, SUCCESS, c_string, text, type_id};
use crate::model::{Error, Result};

/// An error of DuckDB's, with its `duckdb_error_type` if it has one.
pub struct Failure {
    pub kind: Option<u32>,
    pub message: String,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::untyped(Some(error.to_string()))
    }
}

impl Failure {
    pub(super) fn untyped(message: Option<String>) -> Self {
        Self {
            kind: None,
            message: message.unwrap_or_else(|| "DuckDB gave no reason".to_owned()),
        }
    }
}

pub struct Database {
    library: &'static Library,
    handle: Handle,
}

// SAFETY: DuckDB lets any thread connect to a database, and close it.
unsafe impl Send for Database {}

impl Database {
    /// An empty path opens a database in memory.
    pub fn open(
        library: &'static Library,
        path: &str,
        options: &[(&str, &str)],
    ) -> Result<Self, Failure> {
        let path = c_string(path)?;
        let options = options
            .iter()
            .map(|(name, value)| Ok((c_string(name)?, c_string(value)?)));
        let options = options.collect::<Result<Vec<_>>>()?;
        let (mut config, mut handle, mut message) = (null_mut(), null_mut(), null_mut());
        // SAFETY: each string outlives its call, and each thing that DuckDB makes is freed once.
        unsafe {
            let is_open = (library.create_config)(&mut config) == SUCCESS
                && options.iter().all(|(name, value)| {
                    (library.set_config)(config, name.as_ptr(), value.as_ptr()) == SUCCESS
                })
                && (library.open_ext)(path.as_ptr(), &mut handle, config, &mut message) == SUCCESS;
            (library.destroy_config)(&mut config);
            if is_open {
                return Ok(Self { library, handle });
            }
            let failure = Failure::untyped(text(message));
            (library.free)(message.cast());
            Err(failure)
        }
    }

    /// The connection keeps the database open, even after this is dropped.
    pub fn connect(&self) -> Result<Connection, Failure> {
        let mut handle = null_mut();
        // SAFETY: the database is open.
        match unsafe { (self.library.connect)(self.handle, &mut handle) } {
            SUCCESS => Ok(Connection {
                library: self.library,
                handle,
            }),
            _ => Err(Failure::untyped(None)),
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.library.close)(&mut self.handle) }
    }
}

pub struct Connection {
    pub(super) library: &'static Library,
    pub(super) handle: Handle,
}

/// Stops a connection's statement, from another thread.
pub struct Interrupter<'a>(&'a Connection);

// SAFETY: it only calls `duckdb_interrupt`, which is made for other threads.
unsafe impl Send for Interrupter<'_> {}

impl Interrupter<'_> {
    pub fn interrupt(&self) {
        // SAFETY: the connection is borrowed, and so open.
        unsafe { (self.0.library.interrupt)(self.0.handle) }
    }
}

impl Connection {
    pub fn interrupter(&self) -> Interrupter<'_> {
        Interrupter(self)
    }

    /// Runs statements, and returns the whole result of the last.
    pub fn run(&self, sql: &str) -> Result<Rows<'_>, Failure> {
        let (sql, mut rows) = (c_string(sql)?, Rows::new(self));
        // SAFETY: the connection is open, and `rows` frees the result even of a failure.
        let state = unsafe { (self.library.query)(self.handle, sql.as_ptr(), &mut rows.result) };
        if state == SUCCESS {
            Ok(rows)
        } else {
            Err(rows.failure())
        }
    }

    /// Starts one query, whose rows are computed as they are fetched. A second one is an error.
    pub fn stream(&self, sql: &str) -> Result<Rows<'_>, Failure> {
        let (library, sql, mut rows) = (self.library, c_string(sql)?, Rows::new(self));
        // SAFETY: as in `run`, and `rows` frees the statement too.
        unsafe {
            if (library.prepare)(self.handle, sql.as_ptr(), &mut rows.statement) != SUCCESS {
                return Err(Failure::untyped(text((library.prepare_error)(
                    rows.statement,
                ))));
            }
            if (library.execute_prepared_streaming)(rows.statement, &mut rows.result) != SUCCESS {
                return Err(rows.failure());
            }
        }
        Ok(rows)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.library.disconnect)(&mut self.handle) }
    }
}

/// A value in a result.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
}

/// The result of a statement.
pub struct Rows<'a> {
    library: &'static Library,
    result: RawResult,
    /// It is null unless the result is streamed.
    statement: Handle,
    connection: PhantomData<&'a Connection>,
}

/// Some of a result's rows.
struct Chunk(&'static Library, Handle);

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: the handle is not used again.
        unsafe { (self.0.destroy_data_chunk)(&mut self.1) }
    }
}

impl<'a> Rows<'a> {
    fn new(connection: &'a Connection) -> Self {
        Self {
            library: connection.library,
            result: RawResult::default(),
            statement: null_mut(),
            connection: PhantomData,
        }
    }

    fn error_message(&mut self) -> Option<String> {
        // SAFETY: the result is DuckDB's, or is all zeros, which it takes for an empty one.
        unsafe { text((self.library.result_error)(&mut self.result)) }
    }

    fn failure(&mut self) -> Failure {
        Failure {
            // SAFETY: as in `error_message`.
            kind: Some(unsafe { (self.library.result_error_type)(&mut self.result) }),
            ..Failure::untyped(self.error_message())
        }
    }

    pub fn changed(&mut self) -> u64 {
        // SAFETY: the result is DuckDB's.
        unsafe { (self.library.rows_changed)(&mut self.result) }
    }

    /// Returns each column's name and the number of its type.
    pub fn columns(&mut self) -> Vec<(String, u32)> {
        let (library, result) = (self.library, &raw mut self.result);
        // SAFETY: the result is DuckDB's, and has each of these columns.
        unsafe {
            let column = |at| {
                let name = text((library.column_name)(result, at));
                (name.unwrap_or_default(), (library.column_type)(result, at))
            };
            (0..(library.column_count)(result)).map(column).collect()
        }
    }

    /// Calls `take` with each row. The inner error is `take`'s. A value that is not a boolean, an
    /// `INTEGER`, a `BIGINT` or a text is given as null.
    pub fn for_each(
        &mut self,
        mut take: impl FnMut(&[Field]) -> Result<()>,
    ) -> Result<Result<()>, Failure> {
        let (library, columns) = (self.library, self.columns());
        loop {
            // SAFETY: the result is DuckDB's.
            let chunk = Chunk(library, unsafe { (library.fetch_chunk)(self.result) });
            if chunk.1.is_null() {
                // A stream that fails also ends with no chunk.
                return self
                    .error_message()
                    .map_or(Ok(Ok(())), |_| Err(self.failure()));
            }
            // SAFETY: the chunk has a flat vector of its size for each column, and outlives the
            // fields that point into it.
            unsafe {
                let vector = |(at, (_, kind)): (usize, &(String, u32))| {
                    let vector = (library.data_chunk_get_vector)(chunk.1, at as u64);
                    (
                        *kind,
                        (library.vector_get_data)(vector),
                        (library.vector_get_validity)(vector),
                    )
                };
                let vectors: Vec<_> = columns.iter().enumerate().map(vector).collect();
                let mut fields = Vec::with_capacity(vectors.len());
                for row in 0..(library.data_chunk_get_size)(chunk.1) as usize {
                    fields.clear();
                    fields.extend(
                        vectors
                            .iter()
                            .map(|&(kind, data, validity)| read(kind, data, validity, row)),
                    );
                    if let Err(error) = take(&fields) {
                        return Ok(Err(error));
                    }
                }
            }
        }
    }
}

/// # Safety
///
/// `data` and `validity` must be those of a vector of this type that has this row, and outlives `'a`.
unsafe fn read<'a>(kind: u32, data: Handle, validity: *const u64, row: usize) -> Field<'a> {
    // SAFETY: the caller has promised it. DuckDB holds only UTF-8 in a text.
    unsafe {
        if !validity.is_null() && *validity.add(row / 64) >> (row % 64) & 1 == 0 {
            return Field::Null;
        }
        match kind {
            type_id::BOOLEAN => Field::Integer((*data.cast::<u8>().add(row)).into()),
            type_id::INTEGER => Field::Integer((*data.cast::<i32>().add(row)).into()),
            type_id::BIGINT => Field::Integer(*data.cast::<i64>().add(row)),
            type_id::VARCHAR => {
                let RawString { length, bytes } = &*data.cast::<RawString>().add(row);
                let start = match *length as usize {
                    ..=RawString::MAX_INLINE => bytes.as_ptr(),
                    _ => bytes.as_ptr().add(4).cast::<*const u8>().read_unaligned(),
                };
                Field::Text(str::from_utf8_unchecked(std::slice::from_raw_parts(
                    start,
                    *length as usize,
                )))
            }
            _ => Field::Null,
        }
    }
}

impl Drop for Rows<'_> {
    fn drop(&mut self) {
        // SAFETY: both functions take what was never filled, and neither thing is used again.
        unsafe {
            (self.library.destroy_result)(&mut self.result);
            (self.library.destroy_prepare)(&mut self.statement);
        }
    }
}
