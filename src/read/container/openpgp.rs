//! Decrypts OpenPGP messages, and checks their signatures.
//!
//! A message is stored whole before any of it is parsed, because its checksum and its signature
//! come last.

use std::io::{self, BufRead, Read};

use pgp::composed::{
    CleartextSignedMessage, DecryptionOptions, Message, SignedPublicKey, SignedPublicSubKey,
    TheRing, VerificationResult,
};
use pgp::errors::Error as PgpError;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{Password, Seipdv1ReadMode, VerifyingKey};

use super::keys::needs_key;
use super::spool::Stored;
use super::unpacker::Unpacker;
use crate::model::{Error, ErrorKind, ReasonCode, Result};

/// How many times a message may be compressed, encrypted or signed.
const MAX_LAYERS: usize = 8;

/// What a message holds, and whether one of the keys in `signed_by` signed it.
pub(super) struct Opened {
    pub content: Stored,
    pub is_signed: bool,
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::refused(format!(
        "the OpenPGP message is truncated or damaged ({cause})"
    ))
    .with_hint("ask its sender for it again")
}

fn read_error(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(damaged)
}

/// The keys whose signatures count: those that are not revoked, with their signing subkeys.
fn signing_keys(keys: &[SignedPublicKey]) -> (Vec<&SignedPublicKey>, Vec<&SignedPublicSubKey>) {
    let revokes = |signature: &Signature| signature.typ() == Some(SignatureType::SubkeyRevocation);
    let valid = keys
        .iter()
        .filter(|key| key.details.revocation_signatures.is_empty());
    let subkeys = valid.clone().flat_map(|key| {
        key.public_subkeys.iter().filter(move |subkey| {
            !subkey.signatures.iter().any(revokes)
                && subkey.verify_bindings(&key.primary_key).is_ok()
        })
    });
    (valid.collect(), subkeys.collect())
}

impl Unpacker<'_> {
    pub(super) fn open_message(&mut self, bytes: &Stored) -> Result<Opened> {
        self.refuse_joined(bytes.at(0))?;
        let with_keys = self.read_message(bytes.at(0), None);
        if !with_keys
            .as_ref()
            .is_err_and(|error| error.code() == ReasonCode::Encrypted)
        {
            return with_keys;
        }
        // Only the checksum at the end of a message tells a wrong password.
        for password in self.keys.passwords()? {
            match self.read_message(bytes.at(0), Some(&password.into())) {
                Err(error) if error.kind() == ErrorKind::Refused => {}
                opened => return opened,
            }
        }
        with_keys
    }

    /// Refuses several messages in one file, in the two cases in which the library would read the
    /// first and ignore the rest: armour, and compressed data that states no length.
    fn refuse_joined(&self, mut bytes: Stored) -> Result<()> {
        let drain = |decoder: &mut dyn Read| {
            io::copy(&mut decoder.take(self.allowed_bytes()), &mut io::sink()).map_err(read_error)
        };
        match *bytes.fill_buf()? {
            [0xa3, algorithm, ..] => {
                bytes.consume(2);
                let size = match algorithm {
                    1 => drain(&mut flate2::bufread::DeflateDecoder::new(&mut bytes)),
                    2 => drain(&mut flate2::bufread::ZlibDecoder::new(&mut bytes)),
                    _ => drain(&mut bzip2::bufread::BzDecoder::new(&mut bytes)),
                };
                self.check_size(size?.saturating_add(1))?;
            }
            [0x80..=0xee, ..] => return Ok(()),
            _ => {
                let mut line = Vec::new();
                while !line.starts_with(b"-----END PGP") {
                    line.clear();
                    if (&mut bytes).take(4096).read_until(b'\n', &mut line)? == 0 {
                        break;
                    }
                }
            }
        }
        // Transfers pad a file with line ends, zeros or Ctrl-Z.
        if bytes.bytes().any(|byte| byte.is_ok_and(|byte| byte > b' ')) {
            return Err(
                Error::refused("the file goes on after the end of its OpenPGP message")
                    .with_hint("two files may have been joined; have them sent apart"),
            );
        }
        Ok(())
    }

    fn read_message(&mut self, mut bytes: Stored, password: Option<&Password>) -> Result<Opened> {
        let start = bytes.fill_buf()?;
        if start.starts_with(b"\xef\xbb\xbf") {
            bytes.consume(3);
        }
        let mut message = Message::from_reader(bytes).map_err(damaged)?.0;
        for _ in 0..MAX_LAYERS {
            message = if message.is_encrypted() {
                self.decrypt(message, password)?
            } else {
                message.decompress().map_err(damaged)?
            };
        }
        if message.literal_data_header().map_err(read_error)?.is_none() {
            return Err(damaged("it holds no file"));
        }
        let mut content = self.limited(&mut message);
        let content = self.spool.store(|out| {
            io::copy(&mut content, out).map_err(read_error)?;
            Ok(())
        })?;
        let keys = self.keys.public_keys(&self.contract.files.signed_by)?;
        let (keys, subkeys) = signing_keys(&keys);
        let mut all: Vec<_> = keys
            .into_iter()
            .map(|key| key as &dyn VerifyingKey)
            .collect();
        all.extend(subkeys.into_iter().map(|key| key as &dyn VerifyingKey));
        let results = message.verify_nested(&all);
        let is_valid = |result| matches!(result, &VerificationResult::Valid(_));
        Ok(Opened {
            content,
            is_signed: results.unwrap_or_default().iter().any(is_valid),
        })
    }

    fn decrypt<'m>(
        &self,
        message: Message<'m>,
        password: Option<&Password>,
    ) -> Result<Message<'m>> {
        let secret_keys = self.keys.secret_keys()?;
        let passphrases: Vec<_> = self
            .keys
            .passphrases()?
            .into_iter()
            .map(Password::from)
            .chain([Password::empty()])
            .collect();
        let ring = TheRing {
            secret_keys: secret_keys.iter().collect(),
            key_passwords: passphrases.iter().collect(),
            message_password: password.into_iter().collect(),
            session_keys: Vec::new(),
            decrypt_options: DecryptionOptions::new()
                .enable_gnupg_aead()
                .set_seipdv1_read_mode(Seipdv1ReadMode::Streaming),
        };
        match message.decrypt_the_ring(ring, true) {
            Ok((message, _)) => Ok(message),
            Err(PgpError::MissingKey) => Err(needs_key(
                "the file",
                "OpenPGP key, passphrase or password",
                "key_files, passphrase or passwords",
            )),
            Err(other) => Err(damaged(other)),
        }
    }

    /// The library holds such a message in memory, so it has the limit of a workbook.
    pub(super) fn open_clear_signed(&mut self, bytes: Stored) -> Result<Opened> {
        if bytes.size > self.limits.workbook_bytes {
            return Err(Error::refused(format!(
                "text with a signature around it is limited to {} bytes",
                self.limits.workbook_bytes
            ))
            .with_hint(
                "have it signed with `gpg --sign`, or raise workbook_bytes under [limits]",
            ));
        }
        let message = CleartextSignedMessage::from_armor(bytes)
            .map_err(damaged)?
            .0;
        let keys = self.keys.public_keys(&self.contract.files.signed_by)?;
        let (keys, subkeys) = signing_keys(&keys);
        let is_signed = keys.iter().any(|key| message.verify(key).is_ok())
            || subkeys.iter().any(|key| message.verify(key).is_ok());
        let text = message.signed_text().replace("\r\n", "\n") + "\n";
        let content = self
            .spool
            .store(|out| Ok(out.write_all(text.as_bytes())?))?;
        Ok(Opened { content, is_signed })
    }
}
