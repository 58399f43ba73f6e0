//! The elements and the text of an XML document, without namespaces. No entity is ever expanded but
//! XML's own, so a document can neither read a file nor grow.

use std::rc::Rc;

use quick_xml::XmlVersion;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event as XmlEvent};

use crate::model::{Error, Result};
use crate::read::documents::text::{Progress, TextReader, own_error};
use crate::read::documents::{Document, MAX_DEPTH};

pub enum Event {
    Open(Element),
    Text(String),
    Close,
}

pub struct Element {
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub line: u64,
}

impl Element {
    pub fn attribute(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(key, _)| key == name);
        found.map(|(_, value)| value.as_str())
    }
}

pub struct Events {
    xml: quick_xml::Reader<TextReader>,
    buffer: Vec<u8>,
    /// How many elements are open.
    pub depth: usize,
    pub progress: Rc<Progress>,
}

fn invalid(line: u64, cause: impl std::fmt::Display) -> Error {
    Error::refused(format!("line {line}: this is not valid XML ({cause})"))
        .with_hint("it may have been cut; ask its sender for it again")
}

fn element(start: &BytesStart, line: u64) -> Result<Element, quick_xml::Error> {
    let mut attributes = Vec::new();
    for attribute in start.attributes() {
        let attribute = attribute?;
        let key = attribute.key;
        if key.as_namespace_binding().is_none() && !key.as_ref().starts_with("xsi:") {
            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
            attributes.push((key.local_name().as_ref().to_owned(), value.into_owned()));
        }
    }
    Ok(Element {
        name: start.local_name().as_ref().to_owned(),
        attributes,
        line,
    })
}

impl Events {
    pub fn of(document: &Document) -> Result<Self> {
        let text = document.text()?;
        let progress = text.progress.clone();
        let mut xml = quick_xml::Reader::from_reader(text);
        xml.config_mut().expand_empty_elements = true;
        Ok(Self {
            xml,
            buffer: Vec::new(),
            depth: 0,
            progress,
        })
    }

    pub fn next(&mut self) -> Result<Option<Event>> {
        loop {
            self.buffer.clear();
            let line = self.progress.line();
            let event = self
                .xml
                .read_event_into(&mut self.buffer)
                .map_err(|error| {
                    let own = match &error {
                        quick_xml::Error::Io(error) => own_error(error),
                        _ => None,
                    };
                    own.unwrap_or_else(|| invalid(line, error))
                })?;
            return Ok(Some(match event {
                XmlEvent::Start(_) if self.depth == MAX_DEPTH => {
                    return Err(Error::refused(format!(
                        "line {line}: elements are nested past the limit of {MAX_DEPTH} deep"
                    )));
                }
                XmlEvent::Start(start) => {
                    self.depth += 1;
                    Event::Open(element(&start, line).map_err(|error| invalid(line, error))?)
                }
                XmlEvent::End(_) => {
                    self.depth -= 1;
                    Event::Close
                }
                XmlEvent::Text(text) if self.depth == 0 && !text.trim().is_empty() => {
                    return Err(invalid(line, "it has text outside its elements"));
                }
                XmlEvent::Text(text) => Event::Text(text.xml10_content().into_owned()),
                XmlEvent::CData(text) => Event::Text(text.xml10_content().into_owned()),
                XmlEvent::GeneralRef(name) => {
                    let character = name
                        .resolve_char_ref()
                        .map_err(|error| invalid(line, error))?;
                    let known = || resolve_predefined_entity(&name).map(str::to_owned);
                    Event::Text(character.map(String::from).or_else(known).ok_or_else(|| {
                        Error::refused(format!("line {line}: the entity &{}; is not read", &*name))
                            .with_hint("have the document written with the characters themselves")
                    })?)
                }
                XmlEvent::Eof if self.depth > 0 => {
                    return Err(invalid(line, "it ends inside an element"));
                }
                XmlEvent::Eof => return Ok(None),
                _ => continue,
            }));
        }
    }
}
