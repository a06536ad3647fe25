//! The TLS settings of a connection that Fanline opens, with three levels of checking the server.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Check {
    Nothing,
    Issuer,
    #[default]
    IssuerAndName,
}

#[derive(Default)]
pub struct Tls {
    pub check: Check,
    pub needs_tls_1_3: bool,
    /// Without this file, the system's certificates are trusted. A machine may have none.
    pub roots: Option<PemFile>,
    pub identity: Option<Identity>,
}

/// What the client shows to the server.
pub struct Identity {
    pub certificate: PemFile,
    pub key: PemFile,
}

pub struct PemFile {
    /// The setting that names the file, for errors.
    pub setting: &'static str,
    pub path: PathBuf,
}

impl PemFile {
    fn unusable(&self, cause: impl std::fmt::Display) -> anyhow::Error {
        anyhow!("{}: cannot use {}: {cause}", self.setting, self.path.display())
    }

    fn certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let all = CertificateDer::pem_file_iter(&self.path).and_then(Iterator::collect);
        let all: Vec<_> = all.map_err(|cause| self.unusable(cause))?;
        ensure!(!all.is_empty(), self.unusable("it has no PEM certificate"));
        Ok(all)
    }
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig> {
        let roots = match (&self.roots, self.check) {
            (_, Check::Nothing) => Vec::new(),
            (Some(file), _) => file.certificates()?,
            (None, _) => rustls_native_certs::load_native_certs().certs,
        };
        let mut issuers = RootCertStore::empty();
        issuers.add_parsable_certificates(roots.iter().cloned());
        let provider = crypto::aws_lc_rs::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let versions = if self.needs_tls_1_3 { &[&TLS13][..] } else { rustls::DEFAULT_VERSIONS };
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(versions)?;
        let verifier = Verifier { check: self.check, roots, issuers, algorithms };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let Some(Identity { certificate, key: key_file }) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(&key_file.path)
            .map_err(|cause| key_file.unusable(cause))?;
        builder
            .with_client_auth_cert(certificate.certificates()?, key)
            .map_err(|cause| key_file.unusable(cause))
    }
}

#[derive(Debug)]
struct Verifier {
    check: Check,
    roots: Vec<CertificateDer<'static>>,
    issuers: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

/// The server must hold its certificate's key even where the certificate is not checked, because
/// channel binding relies on that. Rustls reads only X.509 version 3, and `openssl x509 -req` makes
/// version 1, so the key is taken out with another parser.
fn public_key(server: &CertificateDer<'_>) -> Result<SubjectPublicKeyInfoOwned, Error> {
    let certificate = Certificate::from_der(server).map_err(|_| CertificateError::BadEncoding)?;
    Ok(certificate.tbs_certificate.subject_public_key_info)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        server: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.check != Check::Nothing {
            let (parsed, algorithms) = (ParsedCertificate::try_from(server)?, self.algorithms.all);
            // A self-signed certificate may be given as its own root.
            if !self.roots.contains(server) {
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &self.issuers,
                    chain,
                    now,
                    algorithms,
                )?;
            }
            if self.check == Check::IssuerAndName {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(server)?.subject_public_key;
        let schemes =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        schemes
            .flat_map(|(_, algorithms)| *algorithms)
            .find_map(|it| {
                it.verify_signature(key.raw_bytes(), message, signature.signature()).ok()
            })
            .map(|()| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        server: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = public_key(server)?.to_der().map_err(|_| CertificateError::BadEncoding)?;
        crypto::verify_tls13_signature_with_raw_key(
            message,
            &key.into(),
            signature,
            &self.algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
