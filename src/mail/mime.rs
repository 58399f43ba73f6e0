//! Reads a mail's headers and attachments.

use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{
    Address, ContentType, Encoding, HeaderName, Message, MessageParser, MessagePart, MimeHeaders,
    PartType,
};

use super::{Attachment, Envelope, Headers, Mail, authentication};

const MAX_PARTS: usize = 500;

/// Why a mail can never be read.
#[derive(Debug)]
pub enum MimeError {
    NoAuthor,
    TooManyParts,
    /// Holds the attachment's name.
    DamagedAttachment(String),
}

impl std::fmt::Display for MimeError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoAuthor => write!(f, "it is not a mail with a From header"),
            Self::TooManyParts => write!(f, "it has more than {MAX_PARTS} parts"),
            Self::DamagedAttachment(name) => {
                write!(f, "its attachment {name:?} is cut short or damaged")
            }
        }
    }
}

fn addresses(list: Option<&Address>) -> Vec<String> {
    list.into_iter()
        .flat_map(Address::iter)
        .filter_map(|mailbox| mailbox.address())
        .map(str::to_owned)
        .collect()
}

/// Parses the addresses in a header's value.
pub fn addresses_in(text: &str) -> Vec<String> {
    let header = format!("To: {}\r\n\r\n", text.replace(['\r', '\n'], " "));
    MessageParser::new()
        .parse_headers(&header)
        .map_or(Vec::new(), |message| addresses(message.to()))
}

/// Returns a part's file name. Where `filename*=` has it with its accents, a `filename=` beside that
/// is only a stand-in.
fn attachment_name<'a, 'x: 'a>(part: &'a impl MimeHeaders<'x>) -> Option<&'a str> {
    let attributes = part.content_disposition().and_then(ContentType::attributes);
    let mut attributes = attributes.into_iter().flatten();
    let exact = attributes.find(|one| one.name == "filename" && !one.value.is_ascii());
    exact.map(|one| &*one.value).or(part.attachment_name())
}

fn is_nameless_file(part: &MessagePart) -> bool {
    let is_table = part.content_type().is_some_and(|kind| {
        kind.subtype()
            .is_some_and(|subtype| subtype == "csv" || subtype == "octet-stream")
    });
    is_table
        || part
            .content_disposition()
            .is_some_and(ContentType::is_attachment)
}

/// Returns the file name in a `Content-Disposition` header, in any of the encodings that mail uses.
pub fn file_name_in(disposition: &[u8]) -> Option<String> {
    let header = [b"Content-Disposition: ", disposition, b"\r\n\r\n"].concat();
    let message = MessageParser::new().parse_headers(&header)?;
    attachment_name(&message).map(str::to_owned)
}

/// Returns an attachment's original bytes. The parser would convert text to UTF-8, but the contract
/// names the file's encoding.
fn attachment_bytes(message: &Message, part: &MessagePart) -> Option<Vec<u8>> {
    // A forwarded mail's offsets count from the start of the outer one, as this field does.
    let raw = message
        .raw_message
        .get(part.offset_body as usize..part.offset_end as usize);
    match (&part.body, part.encoding) {
        _ if part.is_encoding_problem => None,
        (PartType::Binary(bytes) | PartType::InlineBinary(bytes), _) => Some(bytes.to_vec()),
        (_, Encoding::Base64) => base64_decode(raw?),
        (_, Encoding::QuotedPrintable) => quoted_printable_decode(raw?),
        _ => raw.map(<[u8]>::to_vec),
    }
}

/// Collects the attachments, including those of forwarded mails.
fn collect_attachments(message: &Message, found: &mut Vec<Attachment>) -> Result<(), MimeError> {
    for part in &message.parts {
        if let Some(inner) = part.message() {
            collect_attachments(inner, found)?;
        } else if let Some(name) = attachment_name(part).or(is_nameless_file(part).then_some(""))
            && !part.is_multipart()
        {
            let bytes = attachment_bytes(message, part);
            let bytes = bytes.ok_or_else(|| MimeError::DamagedAttachment(name.to_owned()))?;
            found.push(Attachment::new(name, bytes));
        }
    }
    Ok(())
}

/// Limits the number of parts, since each uses memory and each nested mail uses stack.
fn check_part_count(bytes: &[u8]) -> Result<(), MimeError> {
    let exceeds = |pattern: &str, limit| {
        regex::bytes::Regex::new(pattern)
            .is_ok_and(|regex| regex.find_iter(bytes).nth(limit).is_some())
    };
    if exceeds(r"(?im)^content-type\s*:", MAX_PARTS)
        || exceeds(r"(?m)^--[^\r\n,;|\t]*\r?$", 10 * MAX_PARTS)
    {
        return Err(MimeError::TooManyParts);
    }
    Ok(())
}

/// Tells whether a mail is from a sender. Only then are its attachments decoded.
pub type IsKnownSender<'a> = &'a dyn Fn(&Envelope) -> bool;

/// Parses a whole mail, or its headers alone.
pub fn parse(bytes: &[u8], is_known: IsKnownSender) -> Result<Mail, MimeError> {
    let message = MessageParser::new()
        .parse_headers(bytes)
        .filter(|message| message.header(HeaderName::From).is_some());
    let message = message.ok_or(MimeError::NoAuthor)?;
    // A mail must have one author. Otherwise a check of one's domain would pass for the other.
    let authors: Vec<_> = message
        .header_values(HeaderName::From)
        .flat_map(|value| addresses(value.as_address()))
        .collect();
    let from = if let [only] = &authors[..] {
        only.clone()
    } else {
        String::new()
    };
    let headers = message.headers_raw();
    let headers = Headers(
        headers
            .map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()))
            .collect(),
    );
    let delivered = headers
        .values("delivered-to")
        .chain(headers.values("x-original-to"));
    let envelope = Envelope {
        to: addresses(message.to())
            .into_iter()
            .chain(addresses(message.cc()))
            .chain(delivered.flat_map(addresses_in))
            .collect(),
        subject: message.subject().unwrap_or("").to_owned(),
        passed: authentication::from_authentication_results(&headers, &from),
        findings: authentication::findings(&headers),
        from,
    };
    let date = message.date().map(ToString::to_string);
    let mut mail = Mail {
        envelope,
        identity: message
            .message_id()
            .map(str::to_owned)
            .or(date)
            .unwrap_or_default(),
        date: message
            .date()
            .filter(|date| date.is_valid())
            .and_then(|date| jiff::Timestamp::from_second(date.to_timestamp()).ok()),
        headers,
        ..Mail::default()
    };
    if is_known(&mail.envelope) {
        check_part_count(bytes)?;
        if let Some(whole) = MessageParser::new().parse(bytes) {
            collect_attachments(&whole, &mut mail.attachments)?;
        }
    }
    Ok(mail)
}

/// Builds a mail from the headers that a provider has parsed. Each of `given` is added if `headers`
/// lacks it.
pub fn from_headers(
    headers: &[(String, String)],
    given: &[(&str, String)],
) -> Result<Mail, MimeError> {
    let is_missing = |name: &str| {
        !headers
            .iter()
            .any(|header| header.0.eq_ignore_ascii_case(name))
    };
    let given = given
        .iter()
        .filter(|(name, value)| !value.is_empty() && is_missing(name))
        .map(|(name, value)| (*name, value));
    let all = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value))
        .chain(given);
    let all = all.filter(|(name, _)| !name.to_lowercase().starts_with("content-"));
    let text: String = all
        .map(|(name, value)| format!("{name}: {value}").replace(['\r', '\n'], " ") + "\r\n")
        .collect();
    parse((text + "\r\n").as_bytes(), &|_| false)
}
