//! Keeps the tables of docs/protocol.md equal to the code. `UPDATE_DOCS=1 cargo test --lib` rewrites them.

use std::collections::BTreeMap;

use serde::de::{self, DeserializeOwned, Deserializer, Visitor};

use crate::protocol::EventKind;

const MARK: &str = "<!-- Generated from here on; `UPDATE_DOCS=1 cargo test --lib` rewrites it. -->\n";

/// A deserializer that only notes which fields a type asks for.
struct Fields<'a>(&'a mut &'static [&'static str]);

impl<'de> Deserializer<'de> for Fields<'_> {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("no data"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self.0 = fields;
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Self::Error> {
        visitor.visit_seq(de::value::SeqDeserializer::new(std::iter::once(self)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct tuple tuple_struct map enum identifier ignored_any
    }
}

impl de::IntoDeserializer<'_> for Fields<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

fn listed(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn fields<T: DeserializeOwned>() -> String {
    let mut found: &[&str] = &[];
    let _ = T::deserialize(Fields(&mut found));
    listed(found)
}

fn type_name<T>() -> String {
    let paths = regex::Regex::new(r"\w+::").unwrap();
    paths.replace_all(std::any::type_name::<T>(), "").replace("()", "null")
}

#[derive(Default)]
pub struct Reference {
    /// Rows by name, for methods and for commands.
    calls: [BTreeMap<&'static str, String>; 2],
    objects: BTreeMap<String, String>,
}

impl Reference {
    pub fn add<Params: DeserializeOwned, Reply: DeserializeOwned>(&mut self, name: &'static str, is_command: bool) {
        let reply = type_name::<Reply>();
        let row = format!("| `{name}` | `{}` | {} | `{reply}` |\n", type_name::<Params>(), fields::<Params>());
        self.calls[usize::from(is_command)].insert(name, row);
        let object = reply.rsplit('<').next().unwrap().trim_end_matches('>');
        if !fields::<Reply>().is_empty() {
            self.objects.insert(object.into(), format!("| `{object}` | {} |\n", fields::<Reply>()));
        }
    }
}

#[test]
fn the_protocol_page_lists_every_call_reply_event_and_error() {
    use strum::VariantNames;
    let Reference { calls, objects } = super::reference();
    let [methods, commands] = calls.map(|rows| rows.into_values().collect::<String>());
    let objects: String = objects.into_values().collect();
    let (events, codes) = (listed(EventKind::VARIANTS), listed(crate::protocol::Code::VARIANTS));
    let tables = format!(
        "\n## Commands\n\n| Name | Type | Fields of `command` | Reply |\n|---|---|---|---|\n{commands}\
         \n## Methods\n\n| Name | Type | Fields of `params` | Reply |\n|---|---|---|---|\n{methods}\
         \n## Replies\n\n| Type | Fields |\n|---|---|\n{objects}\
         \n## Event types\n\n{events}.\n\n## Error codes\n\n{codes}.\n"
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/protocol.md");
    let page = std::fs::read_to_string(path).unwrap();
    let (prose, written) = page.split_once(MARK).unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, [prose, MARK, &tables].concat()).unwrap();
    }
    assert!(written == tables, "docs/protocol.md is out of date: run `UPDATE_DOCS=1 cargo test --lib protocol_page`");
}
