//! Mutual TLS under the cluster's own authority, whose key never leaves the master.

use std::fmt;
use std::io;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use scheduler::NodeId;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio_rustls::{TlsAcceptor, TlsConnector, client, server};

use crate::frame;
use crate::node::{Hello, Purpose};

pub type NodeStream = client::TlsStream<TcpStream>;
pub type MasterStream = server::TlsStream<TcpStream>;

const MASTER_NAME: &str = "master.clusterctl.invalid";

/// Names go by id, so a node's certificate is of no use to one that later has its host name.
fn node_name(node: NodeId) -> String {
    format!("node-{node}.clusterctl.invalid")
}

/// What a node needs to join, as PEM. It holds a secret, so keep it in a file of mode 0600.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub node: NodeId,
    authority: String,
    certificate: String,
    key: String,
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials")
            .field("node", &self.node)
            .finish_non_exhaustive()
    }
}

#[derive(Serialize, Deserialize)]
pub struct Authority {
    certificate: String,
    key: String,
}

impl Authority {
    pub fn generate() -> io::Result<Self> {
        let key = KeyPair::generate().map_err(io::Error::other)?;
        let certificate = Self::params().self_signed(&key).map_err(io::Error::other)?;
        Ok(Self {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        })
    }

    pub fn issue(&self, node: NodeId) -> io::Result<Credentials> {
        let (certificate, key) = self
            .sign(node_name(node), ExtendedKeyUsagePurpose::ClientAuth)
            .map_err(io::Error::other)?;
        Ok(Credentials {
            node,
            authority: self.certificate.clone(),
            certificate,
            key,
        })
    }

    pub fn door(&self) -> io::Result<Door> {
        let (certificate, key) = self
            .sign(MASTER_NAME.into(), ExtendedKeyUsagePurpose::ServerAuth)
            .map_err(io::Error::other)?;
        let (chain, key) = identity(&certificate, &key)?;
        let nodes =
            WebPkiClientVerifier::builder_with_provider(roots(&self.certificate)?, provider())
                .build()
                .map_err(io::Error::other)?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|config| {
                config
                    .with_client_cert_verifier(nodes)
                    .with_single_cert(chain, key)
            })
            .map_err(io::Error::other)?;
        Ok(Door(Arc::new(config).into()))
    }

    fn params() -> CertificateParams {
        let mut params = CertificateParams::default();
        params
            .distinguished_name
            .push(DnType::CommonName, "clusterctl authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params
    }

    fn sign(
        &self,
        name: String,
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<(String, String), rcgen::Error> {
        let issuer = Issuer::new(Self::params(), KeyPair::from_pem(&self.key)?);
        let mut params = CertificateParams::new([name.clone()])?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![purpose];
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
    }
}

/// The master's side.
#[derive(Clone)]
pub struct Door(TlsAcceptor);

impl Door {
    /// Succeeds only for a peer that holds the certificate of the node that it says it is.
    pub async fn admit(&self, socket: TcpStream) -> io::Result<(Hello, MasterStream)> {
        socket.set_nodelay(true)?;
        let mut stream = self.0.accept(socket).await?;
        frame::greet(&mut stream).await?;
        let hello: Hello = frame::read(&mut stream, frame::REQUEST_LIMIT).await?;
        let name = ServerName::try_from(node_name(hello.node)).map_err(io::Error::other)?;
        let presented = stream
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first);
        let presented = presented.ok_or_else(|| io::Error::other("the peer has no certificate"))?;
        ParsedCertificate::try_from(presented)
            .and_then(|certificate| rustls::client::verify_server_name(&certificate, &name))
            .map_err(io::Error::other)?;
        Ok((hello, stream))
    }
}

/// A node's side.
#[derive(Clone)]
pub struct Dialler {
    node: NodeId,
    connector: TlsConnector,
}

impl Dialler {
    pub fn new(credentials: &Credentials) -> io::Result<Self> {
        let (chain, key) = identity(&credentials.certificate, &credentials.key)?;
        let authority = roots(&credentials.authority)?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])
            .and_then(|config| {
                config
                    .with_root_certificates(authority)
                    .with_client_auth_cert(chain, key)
            })
            .map_err(io::Error::other)?;
        Ok(Self {
            node: credentials.node,
            connector: Arc::new(config).into(),
        })
    }

    /// Has no deadline of its own.
    pub async fn dial(
        &self,
        master: impl ToSocketAddrs,
        purpose: Purpose,
    ) -> io::Result<NodeStream> {
        let socket = TcpStream::connect(master).await?;
        socket.set_nodelay(true)?;
        let name = ServerName::try_from(MASTER_NAME).map_err(io::Error::other)?;
        let mut stream = self.connector.connect(name, socket).await?;
        frame::greet(&mut stream).await?;
        frame::write(
            &mut stream,
            &Hello {
                node: self.node,
                purpose,
            },
        )
        .await?;
        Ok(stream)
    }
}

fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn roots(authority: &str) -> io::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots
        .add(certificate_from(authority)?)
        .map_err(io::Error::other)?;
    Ok(Arc::new(roots))
}

fn certificate_from(pem: &str) -> io::Result<CertificateDer<'static>> {
    CertificateDer::from_pem_slice(pem.as_bytes()).map_err(io::Error::other)
}

fn identity(
    certificate: &str,
    key: &str,
) -> io::Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(io::Error::other)?;
    Ok((vec![certificate_from(certificate)?], key))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn admitted(door: &Door, credentials: &Credentials) -> Option<NodeId> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dialler = Dialler::new(credentials).unwrap();
        let dial = dialler.dial(
            listener.local_addr().unwrap(),
            Purpose::Relay(Default::default()),
        );
        let admit = async { door.admit(listener.accept().await.unwrap().0).await };
        tokio::join!(dial, admit)
            .1
            .ok()
            .map(|(hello, _)| hello.node)
    }

    #[tokio::test]
    async fn a_certificate_speaks_for_its_own_node_and_cluster_alone() {
        let authority = Authority::generate().unwrap();
        let door = authority.door().unwrap();
        let own = authority.issue(NodeId(7)).unwrap();
        assert_eq!(admitted(&door, &own).await, Some(NodeId(7)));

        let posing = Credentials {
            node: NodeId(8),
            ..own.clone()
        };
        assert_eq!(admitted(&door, &posing).await, None);

        let foreign = Authority::generate().unwrap().issue(NodeId(7)).unwrap();
        let foreign = Credentials {
            authority: own.authority,
            ..foreign
        };
        assert_eq!(admitted(&door, &foreign).await, None);
    }
}
