//! Signs receipts with Ed25519, in forms that `openssl` reads.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls_pki_types::PrivatePkcs8KeyDer;
use rustls_pki_types::pem::PemObject;
use serde_json::{Value, json};

pub struct Signer(Ed25519KeyPair);

impl Signer {
    pub const MAX_BYTES: u64 = 64 << 10;

    /// A new private key, as [`Self::from_pem`] takes it.
    pub fn generate_pem() -> String {
        let key = Ed25519KeyPair::generate().and_then(|pair| pair.to_pkcs8v1()).expect("the system gives randomness");
        pem("PRIVATE KEY", key.as_ref())
    }

    /// Takes an unencrypted Ed25519 key in PKCS #8, and no other.
    pub fn from_pem(text: &[u8]) -> Option<Self> {
        let key = PrivatePkcs8KeyDer::from_pem_slice(text).ok()?;
        Ed25519KeyPair::from_pkcs8(key.secret_pkcs8_der()).ok().map(Self)
    }

    /// The statement is kept as the text that was signed, so that checking it needs no canonical form of JSON.
    pub fn sign(&self, statement: &Value) -> Value {
        let (payload, public) = (statement.to_string(), self.0.public_key().as_der().expect("a valid key encodes"));
        let signature = BASE64_STANDARD.encode(self.0.sign(payload.as_bytes()));
        let public = pem("PUBLIC KEY", public.as_ref());
        json!({ "payload": payload, "algorithm": "ed25519", "publicKey": public, "signature": signature })
    }
}

/// Either half of a key fits on one line.
fn pem(label: &str, bytes: &[u8]) -> String {
    format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(bytes))
}
