//! What a fuzzer calls for each parser. A target takes any bytes, and panics if a promise breaks.
//!
//! `scripts/fuzz` runs them. The files in `tests/fixtures/fuzz` are its first inputs, and include
//! each input that has ever broken a target, so the tests run those too.

#[cfg(test)]
mod damage_tests;
mod expressions;
mod patterns;
mod schemas;
mod tables;
mod values;

/// A function that a fuzzer calls with each input.
pub type Target = fn(&[u8]);

/// Each target, with its name.
pub const TARGETS: [(&str, Target); 6] = [
    ("delimited", tables::delimited),
    ("fixed-width", tables::fixed_width),
    ("values", values::values),
    ("expressions", expressions::expressions),
    ("patterns", patterns::patterns),
    ("schemas", schemas::schemas),
];

#[test]
fn no_saved_input_breaks_its_target() {
    let saved = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fuzz");
    for (name, target) in TARGETS {
        let files = Vec::from_iter(fs_err::read_dir(saved.join(name)).unwrap());
        assert!(!files.is_empty(), "{name}");
        for path in files.into_iter().map(|file| file.unwrap().path()) {
            println!("{}", path.display());
            target(&fs_err::read(path).unwrap());
        }
    }
}
