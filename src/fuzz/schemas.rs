//! Reads a `Schema.ini`, a `bcp` format file, an ODCS document or a Table Schema.

use crate::config::layout_files::{ImportedLayout, SchemaIni, read_format_file, read_section};
use crate::config::standards::import;
use crate::model::Result;

/// The first byte chooses the kind of file, and the others are the file.
pub fn schemas(input: &[u8]) {
    let Some((choice, file)) = input.split_first() else {
        return;
    };
    let convert = |layout: Result<ImportedLayout>| {
        if let Ok(layout) = layout {
            let _ = (layout.format(), layout.column_specs());
        }
    };
    match (choice % 4, str::from_utf8(file)) {
        (0, _) => {
            if let Some(section) = SchemaIni::parse(file).unwrap_or_default().section("a.txt") {
                convert(read_section(section));
            }
        }
        (1, Ok(text)) => convert(read_format_file(text)),
        (choice, Ok(text)) => drop(import("t", text, choice == 2, &mut Vec::new())),
        (_, Err(_)) => {}
    }
}
