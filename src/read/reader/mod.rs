//! Reads the files of one load: opens them, infers their types, and converts their rows.
//!
//! A [`Reader`] is optimistic. It infers what the contract leaves open from the first block, and
//! assumes that no key repeats. When a later row proves that wrong, it scans the whole file and
//! asks for another pass. So the usual file is parsed once, and the result is always the same as
//! if the whole file had been scanned first.

mod converter;
mod headers;
mod inputs;
mod parallel;
mod pass;
mod reshaping;
mod rewriting;
mod row_rules;
mod scan;

use std::collections::BTreeMap;

use jiff::Timestamp;

use self::inputs::Input;
pub use self::pass::ReadSummary;
pub use self::rewriting::FileCopy;
use crate::config::{ContractSpec, Format, TotalsLocation};
use crate::model::{Column, ColumnLimits, ColumnType, DeliveredFile, Error, FileDate, Result};
use crate::read::columns::{self, Known, LoadColumn};
use crate::read::container::{Open, ReadContext};
use crate::read::formats::{Block, Blocks, Fields, Header, Reshaping};
use crate::read::infer::InferredSchema;
use crate::read::keys::Repeats;
use crate::read::lookups::Lookups;
use crate::read::values::{self, Localizer};

/// The files to read, and the contract to read them under.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub spec: &'a ContractSpec,
    pub context: &'a ReadContext,
    pub files: &'a [DeliveredFile],
    pub open: &'a Open<'a>,
    pub file_date: FileDate,
    pub loaded_at: Timestamp,
}

/// Reads one load's files, in as many passes as inference and the search for repeated keys need.
pub struct Reader<'a> {
    request: Request<'a>,
    /// The contract's format, completed by a `Schema.ini`.
    format: Format,
    local: Localizer,
    scan_rows: u64,
    /// The highest row number that the table already has.
    rows_before: u64,
    /// The files, members and sheets that are read, and the names of those that are not.
    inputs: Vec<Input>,
    skipped: Vec<String>,
    /// The table's columns, and then the ignored ones whose values are needed.
    wanted: Vec<LoadColumn>,
    lookups: Lookups,
    /// The layout of each input.
    layouts: Vec<Layout>,
    inferred: InferredSchema,
    /// The inferred schema comes from a sample, and later rows may overturn it.
    from_sample: bool,
    /// For each column, whether the sample had no value in it.
    unseen: Vec<bool>,
    /// The rows with repeated keys, which are known once a pass has seen every key.
    repeats: Option<Repeats>,
    /// Rejects show the values of ignored and masked columns too. Such rejects are never stored.
    pub shows_hidden: bool,
    warnings: Vec<String>,
}

/// Where one input's data and columns are.
struct Layout {
    head: Header,
    fields: Fields,
    reshaping: Reshaping,
    /// The fields of the columns that are in the file but not in the table, by name.
    ignored: Vec<(String, usize)>,
}

impl<'a> Reader<'a> {
    fn with_inputs(request: Request<'a>, known: Option<&Known>) -> Result<Self> {
        let mut reader = Self {
            request,
            format: request.spec.format.clone(),
            local: Localizer::default(),
            scan_rows: request.spec.infer.scan_rows,
            rows_before: known.map_or(0, |known| known.rows_before),
            inputs: Vec::new(),
            skipped: Vec::new(),
            wanted: columns::from_contract(request.spec, known),
            lookups: Lookups::default(),
            layouts: Vec::new(),
            inferred: InferredSchema::default(),
            from_sample: false,
            unseen: Vec::new(),
            repeats: None,
            shows_hidden: false,
            warnings: Vec::new(),
        };
        reader.find_inputs().map(|()| reader)
    }

    /// Whether the file has a header. One with a mistyped name is still a header, and is then
    /// refused for that name; taken for a row, it could load without a word.
    pub fn has_header(request: Request<'a>) -> Result<bool> {
        let reader = Self::with_inputs(request, None)?;
        let Some(matcher) = reader.matcher() else {
            return Ok(true);
        };
        let head = reader.head(&reader.inputs[0], Some(&matcher))?;
        let named = matcher.score(&head.headers).1;
        let fields = head.headers.len();
        if head.settled.contains_key("skip") {
            Ok(named > 1 && named * 2 > fields)
        } else if named * 2 == fields {
            Ok(!head
                .headers
                .iter()
                .any(|header| values::looks_like_a_value(header)))
        } else {
            Ok(named * 2 > fields)
        }
    }

    /// Reads the files' headers, and infers their format. `known` gives the columns of a
    /// contract that has none.
    pub fn open(request: Request<'a>, known: Option<&Known>, lookups: Lookups) -> Result<Self> {
        let mut reader = Self::with_inputs(request, known)?;
        reader.lookups = lookups;
        for index in 0..reader.inputs.len() {
            reader
                .read_layout(index, known)
                .map_err(|error| reader.locate_error(index, error))?;
        }
        reader.drop_ignored();
        reader.infer_from_sample()?;
        Ok(reader)
    }

    /// The columns that the next pass will fill.
    pub fn columns(&self) -> Vec<Column> {
        let column = |(wanted, (kind, _)): (&LoadColumn, &(_, _))| Column {
            name: wanted.name.clone(),
            kind: wanted.spec.mask.map_or(*kind, |_| ColumnType::TEXT),
            capacity: ColumnLimits {
                not_null: wanted.spec.not_null,
                ..ColumnLimits::default()
            },
        };
        self.stored()
            .iter()
            .zip(&self.inferred.columns)
            .map(column)
            .collect()
    }

    /// The columns that are in the table.
    fn stored(&self) -> &[LoadColumn] {
        &self.wanted[..self.wanted.partition_point(|wanted| !wanted.spec.ignore)]
    }

    /// The optional columns that some file lacks, each with whether all of them do.
    pub fn absent(&self) -> impl Iterator<Item = (&str, bool)> {
        self.stored()
            .iter()
            .enumerate()
            .filter_map(|(place, wanted)| {
                let lacks = |layout: &Layout| !layout.fields.contains_key(&place);
                (wanted.spec.is_in_file() && self.layouts.iter().any(lacks))
                    .then(|| (wanted.name.as_str(), self.layouts.iter().all(lacks)))
            })
    }

    /// Returns the settings that the contract left open, with the values inferred for them.
    pub fn inferred_settings(&self) -> BTreeMap<String, String> {
        let heads = self
            .layouts
            .iter()
            .rev()
            .flat_map(|layout| &layout.head.settled);
        let all = heads
            .chain(&self.inferred.settled)
            .map(|(k, v)| (k.clone(), v.clone()));
        let sheet = match self.format.sheet {
            None => self.inputs[0].part.sheet.as_ref(),
            Some(_) => None,
        };
        let schema = self.inputs[0]
            .described
            .as_ref()
            .map(|_| ("layout".to_owned(), "Schema.ini".to_owned()));
        all.chain(sheet.map(|(name, _)| ("sheet".to_owned(), name.clone())))
            .chain(schema)
            .collect()
    }

    /// The text above each file's header.
    pub fn preambles(&self) -> Vec<String> {
        self.layouts
            .iter()
            .map(|layout| layout.head.preamble.clone())
            .collect()
    }

    pub fn warnings(&self) -> Vec<String> {
        [&self.warnings[..], &self.inferred.warnings].concat()
    }

    fn blocks(&self, index: usize) -> Result<impl Iterator<Item = Result<Block>> + Send> {
        let Layout {
            head, reshaping, ..
        } = &self.layouts[index];
        let contract = self.request.spec;
        // A narrow file under a wide contract makes many cells of few bytes.
        let rows_of_a_line = reshaping.unpivoted.as_ref().map_or(1, Vec::len);
        let spread = (self.wanted.len() * rows_of_a_line).div_ceil(head.width * 4);
        let source = self.text(&self.inputs[index])?;
        let mut blocks = Blocks {
            line: head.data_line,
            skip: head.data_start,
            footer_lines: contract.format.skip_footer.unwrap_or(0).into(),
            trailer: contract.control_pattern_at(TotalsLocation::Trailer),
            block_bytes: Blocks::USUAL_BYTES / spread.max(1),
            ..Blocks::of_whole(source, &head.dialect, self.request.context.limits)
        };
        if self.inputs[index].is_rewritten() {
            (blocks.footer_lines, blocks.trailer) = (0, None);
        }
        Ok(reshaping.prefixed(head, blocks))
    }

    fn is_small(&self, index: usize) -> bool {
        self.inputs[index].size < 2 * Blocks::USUAL_BYTES as u64
    }

    /// Names the input in an error, unless it is the load's one file.
    fn locate_error(&self, index: usize, error: Error) -> Error {
        match (self.request.files, &self.inputs[index]) {
            ([file], input) if input.path == file.path => error,
            ([_], input) => error.at(input.part.name()),
            (_, input) => error.at(&input.path),
        }
    }
}
