//! TLS for the API server. It accepts two things that kubectl does and rustls by default does not: a server
//! certificate that is itself an authority, and a client certificate of X.509 version 1.

use std::{fs, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::{Config, client::ConfigExt};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;

use super::failure::Failure;

/// This may run a credential plugin, and wait for it.
pub fn client_config(config: &Config) -> Result<ClientConfig> {
    let mut anonymous = config.clone();
    let user = &mut anonymous.auth_info;
    let certificate = pem(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    let key = pem(user.client_key_data.take().as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;
    let mut tls = anonymous.rustls_client_config().map_err(Failure::from)?;

    match (certificate, key) {
        // A plugin's certificate goes first.
        _ if tls.client_auth_cert_resolver.has_certs() => {}
        (Some(certificate), Some(key)) => {
            let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<Vec<_>, _>>();
            let chain = chain.ok().filter(|chain| !chain.is_empty()).context("the client's certificate is not PEM")?;
            let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| anyhow!("the client's key is not PEM"))?;
            let key = tls.crypto_provider().key_provider.load_private_key(key).context("the client's key")?;
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
        }
        (None, None) => {}
        _ => bail!("the kubeconfig's user needs a client certificate and its key together"),
    }

    // In a pod the authority is a file, which kube's own verifier reads again when it is rotated.
    let is_fixed = config.root_cert_file.is_none() && !config.accept_invalid_certs;
    if let Some(authorities) = config.root_cert.as_ref().filter(|_| is_fixed) {
        let authorities: Vec<_> = authorities.iter().cloned().map(CertificateDer::from).collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        let usual = WebPkiServerVerifier::builder_with_provider(roots.into(), tls.crypto_provider().clone())
            .build()
            .context("the certificate authority")?;
        tls.dangerous().set_certificate_verifier(Arc::new(Verifier { authorities, usual }));
    }
    Ok(tls)
}

/// What a kubeconfig gives in base64, or else in a file.
fn pem(data: Option<&str>, path: Option<String>) -> Result<Option<Vec<u8>>> {
    match (data, path) {
        (Some(data), _) => {
            BASE64_STANDARD.decode(data).map_err(|_| anyhow!("a client certificate or key is not base64"))
        }
        (None, Some(path)) => fs::read(&path).with_context(|| format!("cannot read {path}")),
        (None, None) => return Ok(None),
    }
    .map(Some)
}

/// Whether the certificate is that of an authority, and `issuer` has signed it and may sign for any name.
fn has_issued_to_authority(issuer: &CertificateDer, certificate: &CertificateDer) -> bool {
    let [Ok((_, issuer)), Ok((_, issued))] = [issuer, certificate].map(|der| x509_parser::parse_x509_certificate(der))
    else {
        return false;
    };
    let (key, signed, signature) =
        (&issuer.public_key().subject_public_key.data, issued.tbs_certificate.as_ref(), &issued.signature_value.data);
    let algorithms = CryptoProvider::get_default().map_or(&[][..], |it| it.signature_verification_algorithms.all);
    issued.is_ca()
        && issuer.is_ca()
        && issuer.subject().as_raw() == issued.issuer().as_raw()
        && matches!(issuer.name_constraints(), Ok(None))
        && algorithms.iter().any(|algorithm| algorithm.verify_signature(key, signed, signature).is_ok())
}

#[derive(Debug)]
struct Verifier {
    authorities: Vec<CertificateDer<'static>>,
    usual: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Verifier {
    /// rustls refuses a server's certificate that is an authority's. Its name, dates and purpose must still fit.
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self
            .authorities
            .iter()
            .any(|authority| authority == certificate || has_issued_to_authority(authority, certificate))
        {
            return self.usual.verify_server_cert(certificate, intermediates, name, ocsp, now);
        }
        verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        let (_, parsed) =
            x509_parser::parse_x509_certificate(certificate).map_err(|_| CertificateError::BadEncoding)?;
        let (validity, now) = (parsed.validity(), now.as_secs() as i64);
        let purposes = parsed.extended_key_usage().map_err(|_| CertificateError::BadEncoding)?;
        if now < validity.not_before.timestamp() {
            Err(CertificateError::NotValidYet.into())
        } else if now > validity.not_after.timestamp() {
            Err(CertificateError::Expired.into())
        } else if purposes.is_some_and(|purposes| !purposes.value.server_auth && !purposes.value.any) {
            Err(CertificateError::InvalidPurpose.into())
        } else {
            Ok(ServerCertVerified::assertion())
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
