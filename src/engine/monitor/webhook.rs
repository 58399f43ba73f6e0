//! Builds the request that posts an alert to a webhook, in the form that its service takes.
//!
//! An alert quotes file names and values that a sender chose. In a chat message they stay plain
//! text: they mention nobody, and make no link with a label.

use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use crate::config::WebhookFormat;
use crate::model::wording::{printable, shortened};
use crate::model::{Alert, Error, Result};

/// Discord takes 2,000 characters, and the code block around the text has eight.
const DISCORD_LENGTH: usize = 1_990;
/// Even if every character is escaped, this is less than the 28 KB of Teams, the 32,000 bytes of
/// Google Chat and the 40,000 characters of Slack.
const OTHER_LENGTH: usize = 3_000;
/// The most characters that are kept of the last line, which says what to do next.
const LAST_LINE_LENGTH: usize = 300;

/// Discord's message flag that turns off previews of links.
const SUPPRESS_EMBEDS: u8 = 1 << 2;

const TEAMS_DOMAINS: [&str; 2] = ["webhook.office.com", "outlook.office.com"];
/// The hosts of Teams' workflows, and also of the flows that users build themselves.
const FLOW_DOMAINS: [&str; 3] = ["logic.azure.com", "logic.azure.us", "api.powerplatform.com"];

pub struct WebhookRequest {
    pub url: String,
    pub body: String,
}

impl WebhookRequest {
    pub fn new(url: String, format: Option<WebhookFormat>, alert: &Alert) -> Result<Self> {
        let may_be_own_flow = format.is_none() && is_at(&url, &FLOW_DOMAINS);
        let format = format.unwrap_or_else(|| format_for(&url));
        let text = &alert.text;
        let body = match format {
            WebhookFormat::Json => {
                serde_json::to_string(&without_chat_markup(alert)).map_err(Error::failed)?
            }
            WebhookFormat::Slack => slack_message(text).to_string(),
            WebhookFormat::Teams if may_be_own_flow => {
                let message = WithAlert {
                    alert: without_chat_markup(alert),
                    message: teams_message(text),
                };
                serde_json::to_string(&message).map_err(Error::failed)?
            }
            WebhookFormat::Teams => teams_message(text).to_string(),
            WebhookFormat::Discord => discord_message(text).to_string(),
            WebhookFormat::GoogleChat => google_chat_message(text).to_string(),
        };
        let url = match format {
            WebhookFormat::Discord => with_confirmation(url),
            _ => url,
        };
        Ok(Self { url, body })
    }
}

/// One JSON object that has the fields of both a chat message and its alert.
#[derive(Serialize)]
struct WithAlert {
    #[serde(flatten)]
    alert: Alert,
    #[serde(flatten)]
    message: Value,
}

fn is_at(url: &str, domains: &[&str]) -> bool {
    let host = Url::parse(url)
        .ok()
        .and_then(|url| Some(format!(".{}", url.host_str()?)));
    host.is_some_and(|host| {
        domains
            .iter()
            .any(|domain| host.ends_with(&format!(".{domain}")))
    })
}

fn format_for(url: &str) -> WebhookFormat {
    let is_in = |domains: &[&str]| is_at(url, domains);
    let Ok(url) = Url::parse(url) else {
        return WebhookFormat::Json;
    };
    // Slack's workflows have other paths and read the alert's fields. Discord reads the alert's
    // `text` if the path ends in `/slack`.
    let path = url.path();
    if is_in(&["hooks.slack.com", "hooks.slack-gov.com"]) && path.starts_with("/services/") {
        WebhookFormat::Slack
    } else if is_in(&["discord.com", "discordapp.com"]) && !path.ends_with("/slack") {
        WebhookFormat::Discord
    } else if is_in(&["chat.googleapis.com"]) {
        WebhookFormat::GoogleChat
    } else if is_in(&TEAMS_DOMAINS) || is_in(&FLOW_DOMAINS) {
        WebhookFormat::Teams
    } else {
        WebhookFormat::Json
    }
}

/// Adds `wait=true`, without which Discord reports success for a message that it did not save.
fn with_confirmation(url: String) -> String {
    match Url::parse(&url) {
        Ok(mut parsed) if parsed.query_pairs().all(|(name, _)| name != "wait") => {
            parsed.query_pairs_mut().append_pair("wait", "true");
            parsed.into()
        }
        _ => url,
    }
}

/// Escapes text from a file, such as `<!channel>` or `<url|text>`, that a chat tool would read as
/// its own markup.
fn without_chat_markup(alert: &Alert) -> Alert {
    let text = alert.text.replace('<', "‹");
    Alert {
        text: text.replace("@everyone", "@\u{200b}everyone"),
        ..alert.clone()
    }
}

/// Cuts a text to `limit` UTF-16 units, in which the services count, and keeps its last line.
fn fitted(text: &str, limit: usize) -> String {
    let length = |text: &str| text.encode_utf16().count();
    let text = text.lines().map(printable).collect::<Vec<_>>().join("\n");
    if length(&text) <= limit {
        return text;
    }
    let (start, end) = match text.rsplit_once('\n') {
        Some((start, last)) => (start, format!("…\n{}", shortened(last, LAST_LINE_LENGTH))),
        None => (text.as_str(), "…".to_owned()),
    };
    let room = limit.saturating_sub(length(&end));
    let mut used = 0;
    let fits = |c: &char| {
        used += c.len_utf16();
        used <= room
    };
    start.chars().take_while(fits).chain(end.chars()).collect()
}

/// Puts a text in a code block, in which Discord and Google Chat format nothing.
fn code_block(text: &str) -> String {
    format!("```\n{}\n```", text.replace('`', "'"))
}

fn slack_message(text: &str) -> Value {
    let mut text = fitted(text, OTHER_LENGTH)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    for group in ["channel", "everyone", "here"] {
        text = text.replace(&format!("@{group}"), &format!("@\u{200b}{group}"));
    }
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false })
}

/// Returns an Adaptive Card. A `TextRun` has no Markdown, but `{{` would start a date function.
fn teams_message(text: &str) -> Value {
    let text = fitted(text, OTHER_LENGTH).replace("{{", "{\u{200b}{\u{200b}");
    let paragraph = |text: &str| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text }] });
    let body = match text.rsplit_once('\n') {
        Some((start, last)) => vec![paragraph(start), paragraph(last)],
        None => vec![paragraph(&text)],
    };
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "body": body,
            },
        }],
    })
}

fn discord_message(text: &str) -> Value {
    json!({
        "content": code_block(&fitted(text, DISCORD_LENGTH)),
        "allowed_mentions": { "parse": [] },
        "flags": SUPPRESS_EMBEDS,
    })
}

/// Google Chat has no escape for the `<` that starts a mention or a link, so it is replaced.
fn google_chat_message(text: &str) -> Value {
    json!({ "text": code_block(&fitted(text, OTHER_LENGTH).replace('<', "‹")) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_format_goes_by_the_host() {
        use WebhookFormat::{Discord, GoogleChat, Json, Slack, Teams};
        for (address, format) in [
            ("hooks.slack.com/services/T/B/x", Slack),
            ("hooks.slack.com/triggers/T/1/x", Json),
            ("acme.webhook.office.com/webhookb2/x", Teams),
            ("prod-1.westeurope.logic.azure.com:443/workflows/x", Teams),
            ("a.b.environment.api.powerplatform.com/x", Teams),
            ("Discord.com/api/webhooks/1/x", Discord),
            ("discord.com/api/webhooks/1/x/slack", Json),
            ("chat.googleapis.com/v1/spaces/x/messages?key=k", GoogleChat),
            ("notdiscord.com/api/webhooks/1/x", Json),
            ("example.com/hooks.slack.com/services/x", Json),
        ] {
            assert_eq!(
                format_for(&format!("https://{address}")),
                format,
                "{address}"
            );
        }
    }

    #[test]
    fn a_flow_gets_both_a_card_and_the_alerts_fields() {
        let subject = crate::model::AlertSubject::Feed("t");
        let alert = Alert::new(
            subject,
            crate::model::AlertEvent::Held,
            "",
            String::new(),
            Default::default(),
        );
        let request = WebhookRequest::new("https://a.logic.azure.com/x".to_owned(), None, &alert);
        let body: Value = serde_json::from_str(&request.unwrap().body).unwrap();
        assert_eq!(
            [&body["feed"], &body["attachments"][0]["content"]["type"]],
            ["t", "AdaptiveCard"]
        );
    }

    #[test]
    fn a_long_alert_fits_each_service_and_keeps_its_next_step() {
        for filler in ["x", "😀", "&", "<", "\u{1}", "\n", "\"", "{", "語", "@here"] {
            let text = format!("t is held: {}\nNext: show 1", filler.repeat(50_000));
            let discord = discord_message(&text);
            let content = discord["content"].as_str().unwrap();
            assert!(content.encode_utf16().count() <= 2_000, "{filler}");
            let others = [slack_message, teams_message, google_chat_message];
            for message in others.map(|build| build(&text)).iter().chain([&discord]) {
                let body = message.to_string();
                assert!(body.len() < 28_000, "{filler}");
                assert!(body.contains("t is held") && body.contains("Next: show 1"));
            }
        }
    }
}
