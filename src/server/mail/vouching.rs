//! Whether a mail passed DKIM or SPF for its author's domain. Anyone can pass for a domain of their own.

use crate::config::MailCheck;

pub type Headers = [(String, String)];

fn domain(address: &str) -> String {
    address.rsplit('@').next().unwrap_or("").trim_matches(['<', '>', '"', ' ', ';']).to_lowercase()
}

/// One domain is the other, or lies below it.
pub fn aligns(checked: &str, author: &str) -> bool {
    let (a, b) = (domain(checked), domain(author));
    a.contains('.')
        && b.contains('.')
        && (a == b || a.ends_with(&format!(".{b}")) || b.ends_with(&format!(".{a}")))
}

pub fn values<'a>(headers: &'a Headers, name: &'a str) -> impl Iterator<Item = &'a str> {
    headers.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
}

/// Whether there is such a header, and each passes: the mail's writer may have added some.
pub fn all(headers: &Headers, name: &str, passes: impl Fn(&str) -> bool) -> bool {
    values(headers, name).next().is_some() && values(headers, name).all(passes)
}

/// The value of the first `key=value` in a header.
pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split([';', ' ', '\t', '\r', '\n'])
        .find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

pub fn passed(dkim: bool, spf: bool) -> Vec<MailCheck> {
    [(dkim, MailCheck::Dkim), (spf, MailCheck::Spf)]
        .into_iter()
        .filter_map(|(is, check)| is.then_some(check))
        .collect()
}

/// By the topmost `Authentication-Results`, which is the receiving server's own.
pub fn by_results(headers: &Headers, author: &str) -> Vec<MailCheck> {
    let results = values(headers, "authentication-results").next().unwrap_or("").to_lowercase();
    let passes = |method: &str, keys: &[&str]| {
        let mut own =
            results.split(';').filter(|it| it.trim_start().starts_with(&format!("{method}=pass")));
        own.any(|it| {
            keys.iter().find_map(|key| property(it, key)).is_some_and(|it| aligns(it, author))
        })
    };
    passed(passes("dkim", &["header.d", "header.i"]), passes("spf", &["smtp.mailfrom"]))
}
