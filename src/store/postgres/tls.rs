//! TLS with libpq's three levels of checking the server.

use std::path::{Path, PathBuf};
use std::sync::Arc;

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
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::{Decode, Encode};
use x509_cert::spki::SubjectPublicKeyInfoOwned;

use super::OpenError;
use crate::store::StoreError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Check {
    #[default]
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(Default)]
pub struct Tls {
    pub check: Check,
    pub needs_tls_1_3: bool,
    /// `None` for the system's.
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

fn unusable(parameter: &str, path: &Path, cause: impl std::fmt::Display) -> OpenError {
    OpenError::Url(format!("{parameter}: cannot use {}: {cause}", path.display()))
}

fn certificates(parameter: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>, OpenError> {
    let all = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let all = all.map_err(|cause| unusable(parameter, path, cause))?;
    if all.is_empty() {
        Err(unusable(parameter, path, "it has no PEM certificate"))
    } else {
        Ok(all)
    }
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect, OpenError> {
        let roots = match (&self.roots, self.check) {
            (_, Check::Nothing) => Vec::new(),
            (Some(path), _) => certificates("sslrootcert", path)?,
            (None, _) => rustls_native_certs::load_native_certs().certs,
        };
        let mut issuers = RootCertStore::empty();
        issuers.add_parsable_certificates(roots.iter().cloned());
        let provider = crypto::aws_lc_rs::default_provider();
        let algorithms = provider.signature_verification_algorithms;
        let versions = if self.needs_tls_1_3 { &[&TLS13][..] } else { rustls::DEFAULT_VERSIONS };
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_protocol_versions(versions).map_err(StoreError::new)?;
        let verifier = Verifier { check: self.check, roots, issuers, algorithms };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(chain), Some(path)) => {
                let key = PrivateKeyDer::from_pem_file(path);
                let key = key.map_err(|cause| unusable("sslkey", path, cause))?;
                let config = builder.with_client_auth_cert(certificates("sslcert", chain)?, key);
                config.map_err(|cause| unusable("sslkey", path, cause))?
            }
            _ => return Err(OpenError::Url("sslcert and sslkey go together".into())),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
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
