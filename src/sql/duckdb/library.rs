//! Loads DuckDB's library, and declares the part of its C interface that loadgate calls.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

use crate::model::{Error, Result};

/// A pointer to something that only DuckDB looks into.
pub type Handle = *mut c_void;
/// It is [`SUCCESS`], or an error.
pub type State = u32;
pub const SUCCESS: State = 0;

/// `duckdb_result`. Only DuckDB's functions read its fields.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct RawResult {
    counts: [u64; 3],
    pointers: [usize; 3],
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $returned:ty)?;)*) => {
        /// Each is the function of that name after `duckdb_`.
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $returned)?,)*
            _loaded: libloading::Library,
        }

        impl Library {
            fn open(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the path is DuckDB's library, by its name or by the project's setting.
                // Each function has the signature that `duckdb.h` gives it, and the library stays
                // loaded for as long as the pointers exist.
                unsafe {
                    let loaded = libloading::Library::new(path)?;
                    Ok(Self {
                        $($name: *loaded.get(concat!("duckdb_", stringify!($name)))?,)*
                        _loaded: loaded,
                    })
                }
            }
        }
    };
}

functions! {
    library_version() -> *const c_char;
    free(*mut c_void);
    create_config(*mut Handle) -> State;
    set_config(Handle, *const c_char, *const c_char) -> State;
    destroy_config(*mut Handle);
    open_ext(*const c_char, *mut Handle, Handle, *mut *mut c_char) -> State;
    close(*mut Handle);
    connect(Handle, *mut Handle) -> State;
    disconnect(*mut Handle);
    interrupt(Handle);
    query(Handle, *const c_char, *mut RawResult) -> State;
    prepare(Handle, *const c_char, *mut Handle) -> State;
    prepare_error(Handle) -> *const c_char;
    destroy_prepare(*mut Handle);
    execute_prepared_streaming(Handle, *mut RawResult) -> State;
    result_error(*mut RawResult) -> *const c_char;
    result_error_type(*mut RawResult) -> u32;
    rows_changed(*mut RawResult) -> u64;
    column_count(*mut RawResult) -> u64;
    column_name(*mut RawResult, u64) -> *const c_char;
    column_type(*mut RawResult, u64) -> u32;
    destroy_result(*mut RawResult);
    fetch_chunk(RawResult) -> Handle;
    create_data_chunk(*mut Handle, u64) -> Handle;
    data_chunk_get_size(Handle) -> u64;
    data_chunk_set_size(Handle, u64);
    data_chunk_get_vector(Handle, u64) -> Handle;
    data_chunk_reset(Handle);
    destroy_data_chunk(*mut Handle);
    vector_size() -> u64;
    vector_get_data(Handle) -> *mut c_void;
    vector_get_validity(Handle) -> *mut u64;
    vector_ensure_validity_writable(Handle);
    get_type_id(Handle) -> u32;
    decimal_internal_type(Handle) -> u32;
    destroy_logical_type(*mut Handle);
    appender_create_ext(Handle, *const c_char, *const c_char, *const c_char, *mut Handle) -> State;
    appender_column_count(Handle) -> u64;
    appender_column_type(Handle, u64) -> Handle;
    appender_error(Handle) -> *const c_char;
    append_data_chunk(Handle, Handle) -> State;
    appender_flush(Handle) -> State;
    appender_destroy(*mut Handle) -> State;
}

/// The numbers of `duckdb_type` that loadgate reads or writes.
pub mod type_id {
    pub const BOOLEAN: u32 = 1;
    pub const SMALLINT: u32 = 3;
    pub const INTEGER: u32 = 4;
    pub const BIGINT: u32 = 5;
    pub const DOUBLE: u32 = 11;
    pub const TIMESTAMP: u32 = 12;
    pub const DATE: u32 = 13;
    pub const TIME: u32 = 14;
    pub const HUGEINT: u32 = 16;
    pub const VARCHAR: u32 = 17;
    pub const DECIMAL: u32 = 19;
    pub const TIMESTAMP_TZ: u32 = 31;
}

/// `duckdb_string_t`. A text of up to [`RawString::MAX_INLINE`] bytes follows its length. A longer
/// one has its first four bytes there, and then a pointer.
#[repr(C, align(8))]
pub struct RawString {
    pub length: u32,
    pub bytes: [u8; Self::MAX_INLINE],
}

impl RawString {
    pub const MAX_INLINE: usize = 12;
}

const OLDEST: [u32; 2] = [1, 4];
const HINT: &str = "install libduckdb 1.4 or later, from duckdb.org or as conda-forge's libduckdb; if the \
    system does not find it, set `library` under [destination], or LOADGATE_DUCKDB_LIBRARY, to its file";

impl Library {
    /// Loads the library at `path`, or else the system's. The first that loads serves the program.
    pub fn load(path: Option<&Path>) -> Result<&'static Self> {
        static LOADED: OnceLock<Library> = OnceLock::new();
        if let Some(library) = LOADED.get() {
            return Ok(library);
        }
        let usual_name = libloading::library_filename("duckdb");
        let library = Self::open(path.unwrap_or(usual_name.as_ref())).map_err(|error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
            Error::config(cause)
                .at("DuckDB's library cannot be loaded")
                .with_hint(HINT)
        })?;
        // SAFETY: the function returns a constant string.
        let version = unsafe { text((library.library_version)()) }.unwrap_or_default();
        let numbers = version.trim_start_matches('v').split('.');
        if numbers.map_while(|it| it.parse::<u32>().ok()).lt(OLDEST) {
            return Err(
                Error::config(format!("DuckDB's library has version {version}")).with_hint(HINT),
            );
        }
        Ok(LOADED.get_or_init(|| library))
    }
}

/// Copies a string of DuckDB's. Returns `None` for a null pointer.
///
/// # Safety
///
/// The pointer must be null, or point to bytes that end in a NUL.
pub unsafe fn text(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller has promised it.
    let copy = || {
        unsafe { std::ffi::CStr::from_ptr(pointer) }
            .to_string_lossy()
            .into_owned()
    };
    (!pointer.is_null()).then(copy)
}

pub fn c_string(text: &str) -> Result<std::ffi::CString> {
    std::ffi::CString::new(text).map_err(|_| Error::held("DuckDB takes no NUL in a statement"))
}
