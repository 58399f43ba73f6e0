//! Converts Postmark's JSON into a `Mail`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use crate::engine::push::{RequestError, RequestErrorKind};
use crate::mail::authentication::{
    finding, is_aligned, is_pass, property, signatures_prove_author,
};
use crate::mail::{Attachment, Findings, Mail, PassedChecks, mime};
use crate::server::body::invalid_json;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Posted {
    from: Option<String>,
    from_full: Option<Item>,
    to: Option<String>,
    to_full: Vec<Item>,
    cc: Option<String>,
    original_recipient: Option<String>,
    subject: Option<String>,
    date: Option<String>,
    #[serde(rename = "MessageID")]
    message_id: Option<String>,
    headers: Vec<Item>,
    attachments: Vec<Item>,
}

/// An address, a header or an attachment.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Item {
    name: Option<String>,
    email: Option<String>,
    value: Option<String>,
    content: Option<String>,
    /// The post of the button "Check" in Postmark's settings has this in the place of `content`.
    data: Option<String>,
}

pub fn parse(json: &[u8], is_known: mime::IsKnownSender) -> Result<Mail, RequestError> {
    let posted: Posted = serde_json::from_slice(json).map_err(invalid_json)?;
    let headers = posted.headers.into_iter();
    let listed: Vec<_> = headers
        .filter_map(|header| header.name.zip(header.value))
        .collect();
    let author = posted.from_full.and_then(|author| author.email);
    let given = [
        ("From", author.or(posted.from)),
        ("To", posted.to),
        ("Cc", posted.cc),
        ("Subject", posted.subject),
        ("Date", posted.date),
        ("Message-Id", posted.message_id.map(|id| format!("<{id}>"))),
    ];
    let given = given.map(|(name, value)| (name, value.unwrap_or_default()));
    let mut mail = mime::from_headers(&listed, &given)?;
    let recipients = posted
        .to_full
        .into_iter()
        .filter_map(|recipient| recipient.email);
    mail.envelope
        .to
        .extend(recipients.chain(posted.original_recipient));
    mail.envelope.passed = passed_checks(&mail);
    mail.envelope.findings = Findings {
        dkim: finding("X-Spam-Tests header", mail.headers.values("x-spam-tests")),
        spf: finding("Received-SPF header", mail.headers.values("received-spf")),
    };
    if !is_known(&mail.envelope) {
        return Ok(mail);
    }
    for Item {
        name,
        content,
        data,
        ..
    } in posted.attachments
    {
        let name = name.unwrap_or_default();
        let decode = |text: String| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
        let bytes = content.or(data).and_then(decode).ok_or_else(|| {
            RequestErrorKind::Invalid.because(format!("its attachment {name:?} is not in base64"))
        })?;
        mail.attachments.push(Attachment::new(&name, bytes));
    }
    Ok(mail)
}

fn passed_checks(
    Mail {
        headers, envelope, ..
    }: &Mail,
) -> PassedChecks {
    let is_authors = |spf: &str| {
        property(spf, "envelope-from").is_some_and(|address| is_aligned(&address, &envelope.from))
    };
    let has_test = |name: &str| {
        headers.all_pass("x-spam-tests", |tests| {
            tests.split(',').any(|test| test.trim() == name)
        })
    };
    // The first test is for a signature of exactly the author's domain, the second for any.
    PassedChecks {
        dkim: has_test("DKIM_VALID_AU")
            || (has_test("DKIM_VALID") && signatures_prove_author(headers, &envelope.from)),
        spf: headers.all_pass("received-spf", |spf| is_pass(spf) && is_authors(spf)),
    }
}
