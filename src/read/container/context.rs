//! What a command's readings share: the limits, the keys, and the files that are already unpacked.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, Weak};

use super::keys::Keys;
use super::signature::{FileSignature, FileStart};
use super::unpacker::Unpacker;
use super::{Contents, Form, Open, Part, text_kind};
use crate::config::{ContractSpec, Limits};
use crate::model::{DeliveredFile, ReasonCode, Result, locked};
use crate::read::documents::TextKind;
use crate::read::masks::MaskingKey;

pub struct ReadContext {
    pub limits: Limits,
    pub keys: Keys,
    pub masking_key: MaskingKey,
    /// The hashes of the files that these keys do not open.
    encrypted: Mutex<HashSet<String>>,
    /// The last few files whose parts go to several tables, by [`cache_key`].
    unpacked: Mutex<VecDeque<(String, Arc<Contents>)>>,
    /// Any other file is unpacked once for as long as someone has its contents.
    in_use: Mutex<Vec<(String, Weak<Contents>)>>,
}

impl ReadContext {
    const KEPT: usize = 16;

    pub fn new(limits: Limits, keys: Keys, masking_key: MaskingKey) -> Self {
        Self {
            limits,
            keys,
            masking_key,
            encrypted: Mutex::default(),
            unpacked: Mutex::default(),
            in_use: Mutex::default(),
        }
    }

    /// Whether a file that was refused as encrypted is worth another try with these keys.
    pub fn may_decrypt(&self, file: &DeliveredFile) -> bool {
        !self.keys.is_empty() && !locked(&self.encrypted).contains(&file.sha256)
    }

    /// Returns the tables in a file. It is unpacked unless it is plain text, or was unpacked before.
    pub fn contents(
        &self,
        file: &DeliveredFile,
        open: &Open,
        contract: &ContractSpec,
    ) -> Result<Arc<Contents>> {
        let whole_file = |form| {
            Ok(Arc::new(Contents {
                parts: vec![Part::new("", form, None)],
                ..Contents::default()
            }))
        };
        if file.is_rewritten_as_csv() {
            return whole_file(Form::Rewritten);
        }
        let mut start = FileStart::read(open(file)?)?;
        if start.signature == FileSignature::Text && contract.files.signed_by.is_empty() {
            let form = match text_kind(&mut start, contract)? {
                TextKind::Table => Some(Form::Text),
                TextKind::JsonLines => Some(Form::JsonLines),
                TextKind::Document(_) => None,
            };
            if let Some(form) = form {
                return whole_file(form);
            }
        }
        let unpack = || {
            let unpacked =
                Unpacker::unpack(start.whole(), file.size, contract, self.limits, &self.keys);
            if unpacked
                .as_ref()
                .is_err_and(|error| error.code() == ReasonCode::Encrypted)
            {
                locked(&self.encrypted).insert(file.sha256.clone());
            }
            unpacked.map(Arc::new)
        };
        if file.sha256.is_empty() {
            return unpack();
        }
        let key = cache_key(file, contract);
        if file.only.is_empty() {
            let known = locked(&self.in_use)
                .iter()
                .filter(|(known, _)| *known == key)
                .find_map(|(_, contents)| contents.upgrade());
            let contents = known.map_or_else(unpack, Ok)?;
            let mut in_use = locked(&self.in_use);
            in_use.retain(|(known, contents)| *known != key && contents.strong_count() > 0);
            in_use.push((key, Arc::downgrade(&contents)));
            return Ok(contents);
        }
        let mut kept = locked(&self.unpacked);
        if let Some((_, contents)) = kept.iter().find(|(known, _)| *known == key) {
            return Ok(contents.clone());
        }
        let contents = unpack()?;
        kept.push_front((key, contents.clone()));
        kept.truncate(Self::KEPT);
        Ok(contents)
    }
}

/// Returns the file's hash, with the settings that decide what it unpacks to.
fn cache_key(file: &DeliveredFile, contract: &ContractSpec) -> String {
    format!(
        "{} {:?}",
        file.sha256,
        (
            &contract.files.members,
            &contract.files.exclude,
            contract
                .files
                .signed_by
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>(),
            &contract.format,
            &contract.columns
        )
    )
}
