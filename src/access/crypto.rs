//! The cryptography behind TLS: ring, and the curve P-521, which ring lacks and kubectl has.
//!
//! rustls' other provider, aws-lc, would add minutes of C compilation to every install.

use std::sync::{Arc, LazyLock};

use p521::{
    SecretKey,
    ecdsa::{
        self, Signature, VerifyingKey,
        signature::{Signer as _, hazmat::PrehashVerifier},
    },
    pkcs8::DecodePrivateKey,
};
use ring::digest::{self, Algorithm};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::{CryptoProvider, KeyProvider, WebPkiSupportedAlgorithms},
    pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id},
    sign::{Signer, SigningKey},
};

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

#[expect(deprecated, reason = "see the top of the file")]
static RING: LazyLock<CryptoProvider> = LazyLock::new(rustls::crypto::ring::default_provider);

/// Does nothing if the process has a provider already.
pub fn install() {
    static VERIFIERS: [&dyn SignatureVerificationAlgorithm; 3] = [
        &Verifier(alg_id::ECDSA_SHA512, &digest::SHA512),
        &Verifier(alg_id::ECDSA_SHA384, &digest::SHA384),
        &Verifier(alg_id::ECDSA_SHA256, &digest::SHA256),
    ];
    let WebPkiSupportedAlgorithms { all, mapping } = RING.signature_verification_algorithms;
    let (all, mapping) = ([all, &VERIFIERS].concat().leak(), [mapping, &[(SCHEME, &VERIFIERS[..1])]].concat().leak());
    let signature_verification_algorithms = WebPkiSupportedAlgorithms { all, mapping };
    let _ = CryptoProvider { signature_verification_algorithms, key_provider: &Keys, ..RING.clone() }.install_default();
}

#[derive(Debug)]
struct Verifier(AlgorithmIdentifier, &'static Algorithm);

impl SignatureVerificationAlgorithm for Verifier {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        // A hash that is shorter than the curve's order counts as the number that it is.
        let (hash, mut padded) = (digest::digest(self.1, message), [0; 64]);
        padded[64 - hash.as_ref().len()..].copy_from_slice(hash.as_ref());
        let verify = || VerifyingKey::from_sec1_bytes(key)?.verify_prehash(&padded, &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.0
    }
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(&self, der: PrivateKeyDer<'static>) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        let bytes = der.secret_der();
        let own = SecretKey::from_pkcs8_der(bytes).ok().or_else(|| SecretKey::from_sec1_der(bytes).ok());
        // ring goes first, since a key in SEC1 need not name its curve.
        RING.key_provider.load_private_key(der).or_else(|error| Ok(Arc::new(Key(own.ok_or(error)?.into()))))
    }
}

#[derive(Clone, Debug)]
struct Key(ecdsa::SigningKey);

impl SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
