//! The pinned model catalog: limits, abilities and prices, searched in place with nothing to load.
//!
//! `scripts/catalog.py` writes one sorted line a model: provider, ID, wire format, context, output limit,
//! flags, efforts and price tiers. The data is from `@earendil-works/pi-ai` 1.11.0 (MIT); see `NOTICE`.

use std::time::Duration;

use serde::{Serialize, Serializer};

use super::{failure, http};
use crate::protocol::bridge::Network;
use crate::protocol::{Env, Result, Route, Tokens, Wire};

const TABLE: &str = include_str!("catalog.tsv");
const LISTING_PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_LISTING: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Model {
    pub id: &'static str,
    pub context: u64,
    pub max_output_tokens: u32,
    pub images: bool,
    #[serde(serialize_with = "serialize_efforts")]
    efforts: &'static str,
    #[serde(rename = "price", serialize_with = "serialize_price")]
    tiers: &'static str,
    #[serde(skip)]
    pub(super) wire: Wire,
    /// Takes an effort by name, where older models take a budget of reasoning tokens.
    #[serde(skip)]
    pub(super) adaptive: bool,
    /// Refuses an assistant message that has no `reasoning_content`.
    #[serde(skip)]
    pub(super) needs_reasoning: bool,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Price {
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub cache_write: f64,
}

impl Model {
    fn parse(line: &'static str) -> Option<Self> {
        let mut fields = line.split('\t').skip(1);
        let mut next = || fields.next();
        let (id, wire, context, output, flags) = (next()?, next()?, next()?, next()?, next()?);
        Some(Self {
            id,
            wire: wire.parse().ok()?,
            context: context.parse().ok()?,
            max_output_tokens: output.parse().ok()?,
            images: flags.contains('i'),
            adaptive: flags.contains('a'),
            needs_reasoning: flags.contains('r'),
            efforts: next()?,
            tiers: next()?,
        })
    }

    /// From least to most; empty if the model has no such setting.
    pub fn efforts(&self) -> Vec<&'static str> {
        self.efforts.split_terminator(',').collect()
    }

    pub fn price(&self) -> Option<Price> {
        price_at(self.tiers, 0)
    }

    pub(super) fn cost(&self, tokens: &Tokens) -> Option<f64> {
        let price = price_at(self.tiers, tokens.prompt())?;
        let millionths = price.input * tokens.input as f64
            + price.output * tokens.output as f64
            + price.cache_read * tokens.cache_read as f64
            + price.cache_write * tokens.cache_write as f64;
        Some(millionths / 1e6)
    }
}

/// A long prompt moves the whole request to a dearer tier.
fn price_at(tiers: &str, prompt: u64) -> Option<Price> {
    tiers.rsplit(' ').find_map(|tier| {
        let mut numbers = tier.split(',').map(|number| number.parse::<f64>().ok());
        let mut next = || numbers.next().flatten();
        let above = next()?;
        let price = Price { input: next()?, output: next()?, cache_read: next()?, cache_write: next()? };
        (above == 0.0 || prompt as f64 > above).then_some(price)
    })
}

fn serialize_efforts<S: Serializer>(efforts: &&str, out: S) -> Result<S::Ok, S::Error> {
    out.collect_seq(efforts.split_terminator(','))
}

fn serialize_price<S: Serializer>(tiers: &&str, out: S) -> Result<S::Ok, S::Error> {
    price_at(tiers, 0).serialize(out)
}

/// The models whose lines begin with `prefix`, by binary search over the table's bytes.
fn with_prefix(prefix: String) -> impl Iterator<Item = Model> {
    let bytes = TABLE.as_bytes();
    let is_newline = |byte: &u8| *byte == b'\n';
    let (mut low, mut high) = (0, bytes.len());
    while low < high {
        let middle = low + (high - low) / 2;
        let start = bytes[..middle].iter().rposition(is_newline).map_or(0, |at| at + 1);
        if bytes[start..] < *prefix.as_bytes() {
            low = bytes[middle..].iter().position(is_newline).map_or(high, |at| middle + at + 1);
        } else {
            high = start;
        }
    }
    TABLE[low..].lines().take_while(move |line| line.starts_with(&prefix)).filter_map(Model::parse)
}

pub fn models(provider: &str) -> impl Iterator<Item = Model> + use<> {
    with_prefix(format!("{provider}\t"))
}

pub fn find(provider: &str, model: &str) -> Option<Model> {
    with_prefix(format!("{provider}\t{model}\t")).next()
}

pub fn of(route: &Route) -> Option<Model> {
    find(&route.provider, &route.model)
}

/// The models that a Chat Completions server says it has. Empty if it wants a key first, or does not say.
pub async fn served(base_url: &str, env: &Env) -> Result<Vec<String>> {
    let url = format!("{base_url}/models");
    let request = http::client(&Network::of(env), &url, LISTING_PATIENCE)?.get(&url);
    let response = request.send().await.map_err(|cause| failure::transport(&url, cause))?;
    let listing: serde_json::Value =
        serde_json::from_slice(&http::read_some(response, LONGEST_LISTING).await).unwrap_or_default();
    let models = listing["data"].as_array().into_iter().flatten();
    Ok(models.filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_parses_and_is_found() {
        for line in TABLE.lines() {
            let model = Model::parse(line).expect(line);
            let provider = line.split('\t').next().unwrap();
            assert_eq!(find(provider, model.id).expect(line).id, model.id);
        }
        assert!(find("anthropic", "claude").is_none());
        assert_eq!(models("zzz").count() + models("").count(), 0);
    }

    #[test]
    fn cached_tokens_are_priced_once_at_their_own_rate() {
        let million = 1_000_000;
        let tokens = Tokens { input: million, output: million, cache_read: million, cache_write: million };
        let cost = find("anthropic", "claude-sonnet-5-5").unwrap().cost(&tokens).unwrap();
        assert!((cost - 14.6).abs() < 1e-9, "{cost}");
    }

    #[test]
    fn a_long_prompt_pays_the_higher_tier() {
        let tiers = "0,1,2,0,0 1000,3,4,0,0";
        assert_eq!(price_at(tiers, 1000).unwrap().input, 1.0);
        assert_eq!(price_at(tiers, 1001).unwrap().input, 3.0);
        assert_eq!(price_at("", 1), None);
    }
}
