//! A certificate authority for one test, with its files in a temporary folder.

use std::{fs, path::PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use tempfile::TempDir;

/// The paths of a certificate and its key, both PEM.
#[derive(Clone, Debug)]
pub struct Identity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    /// For `ClientBuilder::identity`.
    pub fn for_client(&self) -> reqwest::Identity {
        reqwest::Identity::from_pem(&[fs::read(&self.cert).unwrap(), fs::read(&self.key).unwrap()].concat()).unwrap()
    }
}

pub struct Pki {
    /// The path of the authority's certificate.
    pub ca: PathBuf,
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Pki {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let folder = TempDir::new().unwrap();
        let ca = folder.path().join("authority.pem");
        fs::write(&ca, issuer.pem()).unwrap();
        Self { ca, issuer, folder }
    }

    /// A certificate for 127.0.0.1 and localhost.
    pub fn server(&self) -> Identity {
        self.issue("server", &["127.0.0.1", "localhost"], ExtendedKeyUsagePurpose::ServerAuth)
    }

    pub fn client(&self, common_name: &str) -> Identity {
        self.issue(common_name, &[], ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// An HTTP client that trusts this authority alone.
    pub fn http_client(&self) -> reqwest::blocking::ClientBuilder {
        super::http_client().tls_certs_only([reqwest::Certificate::from_pem(&fs::read(&self.ca).unwrap()).unwrap()])
    }

    fn issue(&self, name: &str, hosts: &[&str], purpose: ExtendedKeyUsagePurpose) -> Identity {
        let mut params = CertificateParams::new(hosts.iter().map(|host| host.to_string()).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![purpose];
        let key = KeyPair::generate().unwrap();
        let path = |extension: &str| self.folder.path().join(format!("{name}.{extension}"));
        let identity = Identity { cert: path("crt"), key: path("key") };
        fs::write(&identity.cert, params.signed_by(&key, &self.issuer).unwrap().pem()).unwrap();
        fs::write(&identity.key, key.serialize_pem()).unwrap();
        identity
    }
}
