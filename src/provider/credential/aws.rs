//! AWS credentials, and Signature Version 4 for Bedrock.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use ring::hmac;
use serde::Deserialize;
use url::{Position, Url};

use super::store::read_text;
use crate::protocol::bridge::Admit;
use crate::protocol::{Code, Digest, Env, Error, Result};

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Keys {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<Timestamp>,
}

/// The AWS CLI's latest answer, for the environment that asked: it takes most of a second.
static EXPORTED: Mutex<Option<(Env, Keys)>> = Mutex::new(None);

fn file(env: &Env, variable: &str, name: &str) -> Option<PathBuf> {
    let named = env.get(variable).map(PathBuf::from);
    named.or_else(|| Some(PathBuf::from(env.get("HOME")?).join(".aws").join(name)))
}

/// The chosen profile's settings, from the config file and then the credentials file.
fn profile(env: &Env) -> HashMap<String, String> {
    let wanted = env.get("AWS_PROFILE").unwrap_or("default");
    let mut settings = HashMap::new();
    for path in [file(env, "AWS_CONFIG_FILE", "config"), file(env, "AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let text = path.and_then(|path| read_text(&path).ok()?).unwrap_or_default();
        let mut inside = false;
        for line in text.lines().map(str::trim) {
            if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                inside = section.trim_start_matches("profile ").trim() == wanted;
            } else if inside && let Some((name, value)) = line.split_once('=') {
                settings.insert(name.trim().to_lowercase(), value.trim().to_owned());
            }
        }
    }
    settings
}

pub fn region(env: &Env) -> Option<String> {
    profile(env).remove("region")
}

pub(super) fn source(env: &Env) -> Option<String> {
    let variables = [
        "AWS_ACCESS_KEY_ID",
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    ];
    let variable = variables.into_iter().find(|name| env.get(name).is_some()).map(str::to_owned);
    variable.or_else(|| {
        (!profile(env).is_empty()).then(|| format!("AWS profile {}", env.get("AWS_PROFILE").unwrap_or("default")))
    })
}

fn plain_keys(get: impl Fn(&str) -> Option<String>) -> Option<Keys> {
    Some(Keys {
        access_key_id: get("aws_access_key_id")?,
        secret_access_key: get("aws_secret_access_key")?,
        session_token: get("aws_session_token"),
        expiration: None,
    })
}

async fn keys(env: &Env) -> Option<Keys> {
    let from_profile = || {
        let profile = profile(env);
        plain_keys(|name| profile.get(name).cloned()).filter(|_| !profile.contains_key("role_arn"))
    };
    let still_valid = || {
        let (asker, keys) = EXPORTED.lock().ok()?.clone()?;
        (asker == *env && keys.expiration?.duration_since(Timestamp::now()) > SignedDuration::from_mins(5))
            .then_some(keys)
    };
    let known =
        plain_keys(|name| env.get(&name.to_uppercase()).map(str::to_owned)).or_else(from_profile).or_else(still_valid);
    if known.is_some() {
        return known;
    }
    let output = super::ask_program("aws", &["configure", "export-credentials", "--format", "process"], env).await?;
    let keys: Keys = serde_json::from_slice(&output).ok()?;
    *EXPORTED.lock().ok()? = Some((env.clone(), keys.clone()));
    Some(keys)
}

pub(super) async fn sign(request: &Admit, region: &str, env: &Env) -> Result<Vec<(String, String)>> {
    let keys = keys(env).await.ok_or_else(|| {
        let hint = "Set AWS_BEARER_TOKEN_BEDROCK or AWS's access keys. For SSO, roles and instance profiles, `aws configure export-credentials` must work.";
        Error::new(Code::NoCredential, "There is no credential for Amazon Bedrock", hint)
    })?;
    let url = Url::parse(&request.url).map_err(Error::internal)?;
    Ok(signed_headers(&url, &request.digest, region, keys, Timestamp::now()))
}

fn signed_headers(url: &Url, body: &Digest, region: &str, keys: Keys, now: Timestamp) -> Vec<(String, String)> {
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let scope = format!("{}/{region}/bedrock/aws4_request", now.strftime("%Y%m%d"));
    let mut headers = vec![
        ("host".to_owned(), url[Position::BeforeHost..Position::AfterPort].to_owned()),
        ("x-amz-date".into(), time.clone()),
    ];
    headers.extend(keys.session_token.map(|token| ("x-amz-security-token".into(), token)));
    let names = headers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    // Every service but S3 signs the path encoded a second time.
    let canonical = format!("POST\n{}\n\n{lines}\n{names}\n{body}", url.path().replace('%', "%25"));
    let statement = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", Digest::of(canonical.as_bytes()));
    let step = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let signature =
        scope.split('/').chain([statement.as_str()]).fold(format!("AWS4{}", keys.secret_access_key).into_bytes(), step);
    let credential = format!(
        "Credential={}/{scope}, SignedHeaders={names}, Signature={}",
        keys.access_key_id,
        hex::encode(signature)
    );
    headers[0] = ("authorization".into(), format!("AWS4-HMAC-SHA256 {credential}"));
    headers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected value is from botocore's `SigV4Auth`, for the same request.
    #[test]
    fn signature_matches_the_aws_sdk() {
        let url =
            Url::parse("https://bedrock-runtime.eu-west-1.amazonaws.com/model/a.b-v1%3A0/converse-stream").unwrap();
        let keys = Keys {
            access_key_id: "AKID".into(),
            secret_access_key: "secret".into(),
            session_token: Some("session".into()),
            expiration: None,
        };
        let headers =
            signed_headers(&url, &Digest::of(b"{}"), "eu-west-1", keys, "2027-01-02T03:04:05Z".parse().unwrap());
        assert_eq!(
            headers[0].1,
            "AWS4-HMAC-SHA256 Credential=AKID/20270102/eu-west-1/bedrock/aws4_request, SignedHeaders=host;x-amz-date;x-amz-security-token, Signature=d3b118d0b3eb0d7bfa4e7708075b24608906b2f2c05785f26b9edadc5c1f6608"
        );
    }
}
