//! Unpacks archives, compression and encryption, one inside another, within the limits.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::rc::Rc;

use zip::ZipArchive;

use super::keys::Keys;
use super::openpgp::Opened;
use super::signature::{FileSignature, FileStart, is_archive_name, without_compression};
use super::spool::{LocalIo, Segment, Spool, Stored};
use super::workbook::WorkbookFormat;
use super::zip::{SPLIT_MARKER_BYTES, while_checking_members, zip_error};
use super::{Contents, Form, Part, path_of, text_kind};
use crate::config::layout_files::SchemaIni;
use crate::config::{ContractSpec, Limits, Pattern};
use crate::model::wording::list;
use crate::model::{Error, ErrorKind, Result};
use crate::read::documents::{Document, DocumentKind, TextKind};

/// What an archive's member is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    File,
    /// A link or a device, which has no content.
    Link,
}

pub struct Unpacker<'a> {
    pub(super) contract: &'a ContractSpec,
    pub(super) limits: Limits,
    pub(super) keys: &'a Keys,
    pub(super) spool: Spool,
    pub(super) contents: Contents,
    /// What is being unpacked lies inside a signature by one of the keys in `signed_by`.
    is_signed: bool,
    /// The bytes that decompression may still give.
    allowed: Rc<Cell<u64>>,
    members: u32,
    names: HashSet<String>,
    /// The `Schema.ini` of each folder.
    schemas: HashMap<String, SchemaIni>,
}

/// An error from a decoder is the file's fault, unless it is marked as something else.
pub(super) fn decoder_error(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| damaged_archive(&error))
}

pub(super) fn damaged_archive(cause: &dyn std::fmt::Display) -> Error {
    Error::refused(format!("the archive is truncated or damaged ({cause})"))
        .with_hint("ask its sender for it again")
}

pub fn too_large(limits: Limits) -> Error {
    Error::refused(format!(
        "it unpacks to more than {} times its size, which is the limit",
        limits.expansion
    ))
    .with_hint("raise expansion under [limits]")
}

/// Fails once a decoder gives more bytes than are allowed.
pub(super) struct LimitedReader<R> {
    pub inner: R,
    pub allowed: Rc<Cell<u64>>,
    pub refusal: Error,
}

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        let left = self
            .allowed
            .get()
            .checked_sub(read as u64)
            .ok_or_else(|| io::Error::other(self.refusal.clone()))?;
        self.allowed.set(left);
        Ok(read)
    }
}

fn folder_of(member: &str) -> &str {
    member.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl<'a> Unpacker<'a> {
    pub fn unpack(
        bytes: impl Read,
        size: u64,
        contract: &'a ContractSpec,
        limits: Limits,
        keys: &'a Keys,
    ) -> Result<Contents> {
        let allowed = Rc::new(Cell::new(
            size.saturating_mul(limits.expansion.into())
                .max(limits.unpacked_bytes),
        ));
        let (contents, members, names, schemas) = Default::default();
        let mut unpacker = Self {
            contract,
            limits,
            keys,
            is_signed: false,
            spool: Spool::new()?,
            contents,
            allowed,
            members,
            names,
            schemas,
        };
        unpacker.unpack_layer(&mut LocalIo(bytes), "", 0, false)?;
        let Self {
            mut contents,
            schemas,
            ..
        } = unpacker;
        contents.parts.sort_by(|a, b| a.member.cmp(&b.member));
        for part in &mut contents.parts {
            part.schema = schemas
                .get(folder_of(&part.member))
                .and_then(|schema| schema.section(&part.member))
                .cloned();
        }
        match (&contents.parts[..], &contents.skipped[..]) {
            ([], []) => {
                Err(Error::refused("the archive is empty").with_hint("ask its sender for it again"))
            }
            ([], skipped) => Err(Error::refused(format!(
                "the archive has no file to read, only {}",
                list(skipped)
            ))
            .with_hint("`members` under [files], or --include, says which to read")),
            _ => Ok(contents),
        }
    }

    /// Adds the tables in `bytes`, which lie inside `depth` layers of packing. A tar that
    /// `was_compressed` counts as one layer with its compression.
    fn unpack_layer(
        &mut self,
        bytes: &mut dyn Read,
        member: &str,
        depth: u8,
        was_compressed: bool,
    ) -> Result<()> {
        let mut start = FileStart::read(bytes).map_err(decoder_error)?;
        let most = self.limits.archive_depth;
        let deeper = || {
            if depth < most {
                return Ok(depth + 1);
            }
            let message = format!("its archives are nested past the limit of {depth} deep");
            Err(Error::refused(message).with_hint("raise archive_depth under [limits]"))
        };
        match start.signature {
            FileSignature::Text => {
                self.check_signed()?;
                let form = match text_kind(&mut start, self.contract).map_err(decoder_error)? {
                    TextKind::Table => Form::Text,
                    TextKind::JsonLines => Form::JsonLines,
                    TextKind::Document(kind) => return self.document(member, kind, start.whole()),
                };
                let copy = |out: &mut dyn io::Write| {
                    io::copy(&mut start.whole(), out).map_err(decoder_error)
                };
                let text = self.spool.add(copy)?;
                self.add(member, form, Ok(text));
            }
            FileSignature::Parquet => {
                self.check_signed()?;
                self.document(member, DocumentKind::Parquet, start.whole())?;
            }
            FileSignature::Unsupported(what) => {
                let refusal = Error::refused(format!("this is {what}, which cannot be loaded"));
                self.add(member, Form::Text, Err(refusal));
            }
            FileSignature::Compressed(compression) => {
                let depth = deeper()?;
                let mut inner = self.limited(compression.decoder(start.whole())?);
                self.unpack_layer(&mut inner, member, depth, true)?;
            }
            FileSignature::Tar => {
                let depth = if was_compressed { depth } else { deeper()? };
                self.tar(&mut start.whole(), member, depth)?;
            }
            FileSignature::SevenZip => {
                let bytes = self.store(start.whole())?;
                self.seven_zip(&bytes, member, deeper()?)?;
            }
            FileSignature::Compound => {
                let bytes = self.store(start.whole())?;
                self.sheets(member, WorkbookFormat::Xls, bytes.size, &bytes)?;
            }
            FileSignature::Zip => {
                let bytes = self.store(start.whole())?;
                let zip = ZipArchive::new(bytes.at(0)).map_err(zip_error)?;
                // Only the last of several zips that are joined would be read.
                if zip.offset() > SPLIT_MARKER_BYTES {
                    let message = "it has other data before its zip archive, such as a second one";
                    return Err(Error::refused(message).with_hint("send each zip as its own file"));
                }
                let sizes =
                    (0..zip.len()).filter_map(|index| Some(zip.by_index_data(index).ok()?.size()));
                let size = sizes.fold(0, u64::saturating_add);
                match WorkbookFormat::of(&zip) {
                    Ok(Some(format)) if size > self.limits.workbook_bytes => {
                        self.sheets(member, format, size, &bytes)?
                    }
                    Ok(Some(format)) => {
                        while_checking_members(zip, || self.sheets(member, format, size, &bytes))?
                    }
                    Ok(None) => self.zip(zip, member, deeper()?)?,
                    Err(error) => self.add(member, Form::Text, Err(error)),
                }
            }
            signature @ (FileSignature::OpenPgp | FileSignature::ClearSigned) => {
                let depth = deeper()?;
                let bytes = self.store(start.whole())?;
                let Opened {
                    mut content,
                    is_signed,
                } = match signature {
                    FileSignature::OpenPgp => self.open_message(&bytes)?,
                    _ => self.open_clear_signed(bytes)?,
                };
                let was_signed = self.is_signed;
                self.is_signed |= is_signed;
                self.unpack_layer(&mut content, member, depth, false)?;
                self.is_signed = was_signed;
            }
        }
        Ok(())
    }

    /// Keeps bytes that must be read more than once, or not from their start.
    fn store(&mut self, mut bytes: impl Read) -> Result<Stored> {
        self.spool
            .store(|out| io::copy(&mut bytes, out).map(drop).map_err(decoder_error))
    }

    fn check_signed(&self) -> Result<()> {
        if self.is_signed || self.contract.files.signed_by.is_empty() {
            return Ok(());
        }
        Err(
            Error::refused("it has no good signature by a key in `signed_by`").with_hint(
                "ask its sender whether it is theirs, and whether their key has changed",
            ),
        )
    }

    pub(super) fn allowed_bytes(&self) -> u64 {
        self.allowed.get()
    }

    pub(super) fn check_size(&self, unpacked: u64) -> Result<()> {
        if unpacked > self.allowed.get() {
            return Err(too_large(self.limits));
        }
        Ok(())
    }

    fn document(&mut self, member: &str, kind: DocumentKind, bytes: impl Read) -> Result<()> {
        let bytes = self.store(bytes)?;
        let read = kind.read(&mut Document {
            bytes,
            member,
            contract: self.contract,
            limits: self.limits,
            allowed: &self.allowed,
            spool: &mut self.spool,
            contents: &mut self.contents,
        });
        self.keep_refusal(member, read)
    }

    fn sheets(
        &mut self,
        member: &str,
        format: WorkbookFormat,
        size: u64,
        bytes: &Stored,
    ) -> Result<()> {
        self.check_signed()?;
        let read = self.workbook(member, format, size, bytes);
        self.keep_refusal(member, read)
    }

    /// Makes a refusal the member's content, so that it counts only if the member is read.
    fn keep_refusal(&mut self, member: &str, read: Result<()>) -> Result<()> {
        match read {
            Err(error) if error.kind() == ErrorKind::Refused => {
                self.add(member, Form::Text, Err(error))
            }
            read => read?,
        }
        Ok(())
    }

    fn add(&mut self, member: &str, form: Form, content: Result<Segment>) {
        self.contents
            .parts
            .push(Part::new(member, form, Some(content)));
    }

    pub(super) fn limited<R>(&self, bytes: R) -> LimitedReader<R> {
        LimitedReader {
            inner: bytes,
            allowed: self.allowed.clone(),
            refusal: too_large(self.limits),
        }
    }

    /// Returns the member's path if it is to be read. Any other member is recorded as skipped,
    /// unless it is an operating system's metadata file.
    pub(super) fn admit(
        &mut self,
        archive: &str,
        name: &str,
        entry: Entry,
    ) -> Result<Option<String>> {
        self.members += 1;
        if self.members > self.limits.archive_members {
            let message = format!(
                "the archive has more members than the limit of {}",
                self.limits.archive_members
            );
            return Err(Error::refused(message).with_hint("raise archive_members under [limits]"));
        }
        let steps = || {
            name.split(['/', '\\'])
                .filter(|step| !matches!(*step, "" | "." | ".."))
        };
        let is_system_file = |step: &str| {
            step.starts_with("._")
                || step.starts_with("~$")
                || ["__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"].contains(&step)
        };
        if steps().any(is_system_file) {
            return Ok(None);
        }
        let name = steps().collect::<Vec<_>>().join("/");
        let files = &self.contract.files;
        let any = |globs: &[Pattern]| {
            globs
                .iter()
                .any(|glob| glob.matches(&name) || glob.matches(without_compression(&name)))
        };
        let path = path_of(archive, if name.is_empty() { "(unnamed)" } else { &name });
        let asked = files.members.is_empty()
            || any(&files.members)
            || is_archive_name(&name)
            || SchemaIni::is_schema_ini(&name)
            || self.is_described(&path);

        let is_wanted = asked && !any(&files.exclude) && !steps().any(|step| step.starts_with('.'));
        if is_wanted && entry == Entry::Link {
            self.contents.warnings.push(format!(
                "{path} is a link, so it was not read; if it is data, have the archive made with \
                 copies (tar --dereference --hard-dereference)"
            ));
        } else if is_wanted {
            if !self.names.insert(path.clone()) {
                return Err(Error::refused(format!(
                    "the archive has two members named {path}"
                )));
            }
            return Ok(Some(path));
        }
        self.contents.skipped.push(path);
        Ok(None)
    }

    fn is_described(&self, path: &str) -> bool {
        self.contract.columns.is_empty()
            && self
                .schemas
                .get(folder_of(path))
                .is_some_and(|schema| schema.section(path).is_some())
    }

    pub(super) fn member(&mut self, bytes: &mut dyn Read, path: &str, depth: u8) -> Result<()> {
        if !SchemaIni::is_schema_ini(path) {
            return self
                .unpack_layer(bytes, path, depth, false)
                .map_err(|error| error.at(path));
        }
        self.check_signed()?;
        let mut text = Vec::new();
        bytes
            .take(SchemaIni::MAX_BYTES)
            .read_to_end(&mut text)
            .map_err(decoder_error)?;
        let schema = SchemaIni::parse(&text).map_err(|error| Error::refused(error).at(path))?;
        self.schemas.insert(folder_of(path).to_owned(), schema);
        Ok(())
    }
}
