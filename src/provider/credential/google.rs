//! Google's application default credentials, for Vertex.

use std::path::PathBuf;
use std::sync::Mutex;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use ring::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::pki_types::pem::PemObject;
use serde::Deserialize;
use serde_json::json;

use super::oauth::{self, Issued};
use super::store::read_text;
use crate::protocol::{Code, Digest, Env, Error, Result};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
/// gcloud does not say how long its token lasts.
const GCLOUD_SECONDS: u32 = 240;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    #[serde(rename = "type")]
    kind: String,
    token_uri: Option<String>,
    quota_project_id: Option<String>,
    client_id: String,
    client_secret: String,
    refresh_token: String,
    client_email: String,
    private_key: String,
}

/// The latest token, with the digest of what it was issued for and the time when it lapses.
static LATEST: Mutex<Option<(Digest, String, Option<Timestamp>)>> = Mutex::new(None);

fn file(env: &Env) -> Option<PathBuf> {
    let folder = env
        .get("CLOUDSDK_CONFIG")
        .map(PathBuf::from)
        .or_else(|| Some(PathBuf::from(env.get("HOME")?).join(".config/gcloud")));
    let named = env.get("GOOGLE_APPLICATION_CREDENTIALS").map(PathBuf::from);
    named.or_else(|| Some(folder?.join("application_default_credentials.json")))
}

pub(super) fn source(env: &Env) -> Option<String> {
    file(env).filter(|path| path.exists()).map(|path| path.display().to_string())
}

pub(super) async fn headers(env: &Env) -> Result<Vec<(String, String)>> {
    let text = file(env).map_or(Ok(None), |path| read_text(&path))?.unwrap_or_default();
    let credentials: Credentials = serde_json::from_str(&text).unwrap_or_default();
    let owner = Digest::of_json(&(&text, env))?;
    let latest = LATEST.lock().ok().and_then(|latest| latest.clone());
    let token = match latest {
        Some((known, token, Some(end))) if known == owner && !oauth::is_lapsing(end) => token,
        _ => {
            let issued = issue(&credentials, env).await?;
            if let Ok(mut latest) = LATEST.lock() {
                *latest = Some((owner, issued.access_token.clone(), issued.expires_at()));
            }
            issued.access_token
        }
    };
    let quota = credentials.quota_project_id.map(|project| ("x-goog-user-project".into(), project));
    Ok([super::bearer(&token)].into_iter().chain(quota).collect())
}

async fn issue(credentials: &Credentials, env: &Env) -> Result<Issued> {
    let unusable = |code, message: &str| {
        Error::new(
            code,
            message,
            "Run `gcloud auth application-default login`, or point GOOGLE_APPLICATION_CREDENTIALS at a service account's key.",
        )
    };
    let url = credentials.token_uri.as_deref().unwrap_or(TOKEN_URL);
    let answer = match credentials.kind.as_str() {
        "authorized_user" => {
            let Credentials { client_id, client_secret, refresh_token, .. } = credentials;
            let form = [
                ("grant_type", "refresh_token"),
                ("client_id", client_id),
                ("client_secret", client_secret),
                ("refresh_token", refresh_token),
            ];
            oauth::post_form(url, &form, env).await?
        }
        "service_account" => {
            let assertion = assertion(credentials, url, Timestamp::now())
                .ok_or_else(|| unusable(Code::NoCredential, "The service account's private key cannot be read"))?;
            oauth::post_form(
                url,
                &[("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer"), ("assertion", &assertion)],
                env,
            )
            .await?
        }
        _ => {
            let output =
                super::ask_program("gcloud", &["auth", "application-default", "print-access-token"], env).await;
            let output =
                output.ok_or_else(|| unusable(Code::NoCredential, "There is no credential for Google Vertex AI"))?;
            Ok(Issued {
                access_token: String::from_utf8_lossy(&output).trim().into(),
                refresh_token: None,
                expires_in: Some(GCLOUD_SECONDS),
            })
        }
    };
    answer.map_err(|_| unusable(Code::Unauthorized, "Google refused the application default credentials"))
}

/// A JSON Web Token in which the service account asks for access.
fn assertion(account: &Credentials, audience: &str, now: Timestamp) -> Option<String> {
    let key = PrivatePkcs8KeyDer::from_pem_slice(account.private_key.as_bytes()).ok()?;
    let key = RsaKeyPair::from_pkcs8(key.secret_pkcs8_der()).ok()?;
    let claims = json!({
        "iss": account.client_email,
        "scope": "https://www.googleapis.com/auth/cloud-platform",
        "aud": audience,
        "iat": now.as_second(),
        "exp": (now + SignedDuration::from_hours(1)).as_second(),
    });
    let signed = [json!({"alg": "RS256", "typ": "JWT"}), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let mut signature = vec![0; key.public().modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &ring::rand::SystemRandom::new(), signed.as_bytes(), &mut signature).ok()?;
    Some(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
}
