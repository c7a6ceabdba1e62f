//! TLS as libpq's `sslmode` has it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{self, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::address::Keywords;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub mode: Mode,
    /// The certificates to trust, in place of the system's.
    pub roots: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Tls {
    pub fn of(keywords: &Keywords, base: &Path) -> Result<Tls, String> {
        let path = |name| keywords.get(name).filter(|path| *path != "system").map(|path| base.join(path));
        let mode = match keywords.get("sslmode").map(|mode| mode.to_lowercase().replace('_', "-")).as_deref() {
            // Whoever names the certificates to trust means them to be checked.
            None if keywords.get("sslrootcert") == Some("system") => Mode::VerifyFull,
            None | Some("require" | "required") if path("sslrootcert").is_some() => Mode::VerifyCa,
            Some("disable" | "disabled") => Mode::Disable,
            None | Some("allow" | "prefer" | "preferred") => Mode::Prefer,
            Some("require" | "required") => Mode::Require,
            Some("verify-ca") => Mode::VerifyCa,
            Some("verify-full" | "verify-identity") => Mode::VerifyFull,
            Some(_) => return Err("`sslmode` is disable, prefer, require, verify-ca or verify-full".into()),
        };
        match (path("sslcert"), path("sslkey")) {
            (Some(_), None) | (None, Some(_)) => Err("`sslcert` and `sslkey` go together".into()),
            (certificate, key) => Ok(Tls { mode, roots: path("sslrootcert"), identity: certificate.zip(key) }),
        }
    }

    pub fn config(&self) -> Result<ClientConfig, String> {
        let certificates = |path: &Path| {
            let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            read.map_err(|error| format!("{}: {error}", path.display()))
        };
        let trusted = match &self.roots {
            _ if self.mode < Mode::VerifyCa => Vec::new(),
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        #[expect(deprecated, reason = "ring is the provider that the MySQL driver is built with too")]
        let (mut roots, provider) = (RootCertStore::empty(), crypto::ring::default_provider());
        roots.add_parsable_certificates(trusted.iter().cloned());
        let verifier =
            Verifier { mode: self.mode, roots, trusted, algorithms: provider.signature_verification_algorithms };
        let builder = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
        let builder = builder
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| format!("{}: {error}", key.display()))?;
        builder.with_client_auth_cert(certificates(certificate)?, key).map_err(|error| error.to_string())
    }
}

#[derive(Debug)]
struct Verifier {
    mode: Mode,
    roots: RootCertStore,
    trusted: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // A self-signed certificate that the user trusts is its own chain.
        if self.mode >= Mode::VerifyCa && !self.trusted.contains(own) {
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(own)?,
                &self.roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        if self.mode == Mode::VerifyFull {
            verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| crypto::verify_tls12_signature(message, own, signed, &self.algorithms))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| crypto::verify_tls13_signature(message, own, signed, &self.algorithms))
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl Verifier {
    /// A signature by a certificate that nobody vouches for proves nothing, and servers still have ones of version 1,
    /// which cannot be parsed here.
    fn signature(
        &self,
        verify: impl Fn() -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.mode >= Mode::VerifyCa { verify() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
