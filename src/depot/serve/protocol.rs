//! The protocols of one connection: the site's TLS, a ticket, HTTP, and under stand-in also TLS and one proxy tunnel.

use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use hyper::body::{Body as _, Incoming};
use hyper::http::request::Parts;
use hyper::http::uri::Authority as Destination;
use hyper::server::conn::http1;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::connection::{BUSY, Client, ConnectionLimiter, Holder, Peer, Slot};
use super::lobby::{Place, unless_evicted};
use super::respond::Response;
use super::stand_in::{Authority, OriginalHost};
use super::view::{Pass, View};
use super::{counters, own_responses};
use crate::depot::ticket;
use crate::format::limits;

/// The first byte of a TLS connection (RFC 8446, section 5.1). No HTTP method starts with it.
const TLS_HANDSHAKE: u8 = 22;

const NEEDS_TLS: &[u8] =
    b"HTTP/1.1 400 Bad Request (this port speaks TLS, so use https://)\r\ncontent-length: 0\r\n\r\n";
/// The most that is read of a POST's body. Nothing looks at it.
const POST_BYTES: usize = 16 << 20;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send + 'static> Stream for S {}

/// One client's connection, from accept to close.
pub struct Session {
    pub view: Arc<View>,
    pub limiter: Arc<ConnectionLimiter>,
    pub client: Client,
    pub timeout: Duration,
    pub stopping: watch::Receiver<()>,
}

/// A CONNECT that was granted.
type Tunnel = (Destination, OnUpgrade);

impl Session {
    /// Serves the connection until it ends. A client's errors are not logged, since it could then fill the log.
    pub async fn serve(self, stream: impl Stream, slot: &mut Slot, place: Option<Place>) {
        match self.view.tls.clone() {
            Some(tls) => drop(Box::pin(self.after_handshake(stream, tls, slot, place)).await),
            None => self.in_clear(stream, slot, place).await,
        }
    }

    async fn after_handshake(
        self,
        stream: impl Stream,
        tls: TlsAcceptor,
        slot: &mut Slot,
        mut place: Option<Place>,
    ) -> Option<()> {
        let mut stream = BufReader::with_capacity(1, Box::new(stream) as Box<dyn Stream>);
        let handshake = async {
            if stream.fill_buf().await?.first() == Some(&TLS_HANDSHAKE) {
                return tls.accept(stream).await;
            }
            // Closing with the request unread would reset the connection, and lose the answer.
            stream.write_all(NEEDS_TLS).await.and(stream.shutdown().await)?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            Err(ErrorKind::InvalidData.into())
        };
        let stream = unless_evicted(&mut place, self.with_timeout(handshake)).await?.ok()?;
        self.in_clear(stream, slot, place).await;
        Some(())
    }

    async fn in_clear(self, stream: impl Stream, slot: &mut Slot, place: Option<Place>) {
        if self.view.shared.ticket_key.is_some() {
            Box::pin(self.after_ticket(stream, slot, place)).await;
        } else {
            self.requests(stream).await;
        }
    }

    async fn after_ticket(mut self, stream: impl Stream, slot: &mut Slot, mut place: Option<Place>) -> Option<()> {
        let mut stream = BufReader::with_capacity(ticket::LINE_BYTES as usize, stream);
        let pass = unless_evicted(&mut place, self.with_timeout(self.read_ticket(&mut stream))).await?.ok()?;
        self.view = self.view.with_pass(pass).into();
        if let (Some(run), None) = (self.view.run(), self.view.refusal()) {
            place = None;
            if !slot.give_to(Holder::Run(run.clone())) {
                return stream.write_all(BUSY).await.ok();
            }
        }
        unless_evicted(&mut place, self.requests(stream)).await
    }

    async fn read_ticket(&self, stream: &mut BufReader<impl Stream>) -> io::Result<Pass> {
        if stream.fill_buf().await?.first() != Some(&ticket::OPENING) {
            return Ok(Pass::None);
        }
        stream.consume(1);
        let mut line = Vec::new();
        stream.take(ticket::LINE_BYTES).read_until(b'\n', &mut line).await?;
        let ticket = self.view.shared.ticket_key.as_ref().and_then(|key| key.verify(line.trim_ascii_end()));
        Ok(ticket.map_or(Pass::Forged, Pass::Ticket))
    }

    async fn requests(&self, stream: impl Stream) {
        match &self.view.shared.authority {
            None => drop(self.http(stream, self.peer(false, false)).await),
            // Boxed, so that an ordinary connection does not set aside room for TLS.
            Some(authority) => drop(Box::pin(self.stand_in(stream, authority)).await),
        }
    }

    async fn stand_in(&self, stream: impl Stream, authority: &Authority) -> Option<()> {
        let (destination, upgrade) = self.tls_or_http(stream, authority, None).await.ok()??;
        let tunnel = TokioIo::new(upgrade.await.ok()?);
        // Go's clients open spare tunnels, and leave them without a word. One that distrusts us sends an alert.
        let has_left =
            |kind| matches!(kind, ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe);
        if self
            .tls_or_http(tunnel, authority, Some(destination.host()))
            .await
            .is_err_and(|cause| !has_left(cause.kind()))
        {
            self.view.log_unused_connection(&OriginalHost::new(true, &destination), self.client);
        }
        Some(())
    }

    /// Serves TLS or plain HTTP, whichever the client starts. Fails if the client sends nothing, or its handshake
    /// fails.
    async fn tls_or_http(
        &self,
        stream: impl Stream,
        authority: &Authority,
        tunnel_host: Option<&str>,
    ) -> io::Result<Option<Tunnel>> {
        let mut stream = BufReader::with_capacity(1, stream);
        let is_tls =
            *self.with_timeout(stream.fill_buf()).await?.first().ok_or(ErrorKind::UnexpectedEof)? == TLS_HANDSHAKE;
        let peer = self.peer(is_tls, tunnel_host.is_some());
        if !is_tls {
            return Ok(self.http(stream, peer).await);
        }
        let certified = Arc::new(OnceLock::new());
        match self.with_timeout(authority.acceptor(tunnel_host, certified.clone()).accept(stream)).await {
            Ok(stream) => Ok(self.http(stream, peer).await),
            // The client's alert, which says that it does not trust the certificate. A tunnel is logged by its caller.
            Err(cause) if cause.kind() == ErrorKind::InvalidData && tunnel_host.is_none() => {
                if let Some(host) = certified.get().and_then(|name| name.parse().ok()) {
                    self.view.log_unused_connection(&OriginalHost::new(true, &host), self.client);
                }
                Err(cause)
            }
            Err(cause) => Err(cause),
        }
    }

    async fn with_timeout<T>(&self, step: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        let mut stopping = self.stopping.clone();
        tokio::select! {
            done = timeout(self.timeout, step) => done?,
            _ = stopping.changed() => Err(ErrorKind::Interrupted.into()),
        }
    }

    fn peer(&self, is_tls: bool, is_tunnelled: bool) -> Peer {
        Peer { client: self.client, is_https: self.view.tls.is_some(), is_tls, is_tunnelled }
    }

    async fn respond(&self, request: &Parts, peer: Peer) -> Response {
        if !self.limiter.proxies.has(peer.client) || self.view.run().is_some() {
            return self.view.respond(request, peer).await;
        }
        // A proxy writes no header inside a tunnel or the stand-in's TLS, so any there is the sandbox's.
        let peer = if peer.is_tls || peer.is_tunnelled { peer } else { self.limiter.proxies.behind(peer, request) };
        let Some(slot) = self.limiter.request_slot(peer.client) else { return own_responses::busy() };
        let mut response = self.view.respond(request, peer).await;
        response.body_mut().slot = Some(slot.into());
        response
    }

    /// A client that is still sending when the connection closes never sees its answer.
    async fn pass_over(&self, mut body: Incoming) -> io::Result<()> {
        let mut read = 0;
        while read <= POST_BYTES
            && let Some(Ok(frame)) = std::future::poll_fn(|context| Pin::new(&mut body).poll_frame(context)).await
        {
            read += frame.data_ref().map_or(0, |data| data.len());
        }
        Ok(())
    }

    async fn http(&self, stream: impl Stream, peer: Peer) -> Option<Tunnel> {
        let (tunnel, mut stopping) = (Mutex::new(None), self.stopping.clone());
        let may_tunnel = self.view.shared.authority.is_some() && !peer.is_tunnelled;
        let answer = hyper::service::service_fn(|request: Request<Incoming>| async {
            let (mut request, body) = request.into_parts();
            let upgrade = request.extensions.remove::<OnUpgrade>();
            if may_tunnel
                && request.method == Method::CONNECT
                && self.view.refusal().is_none()
                && let (Some(destination), Some(upgrade)) = (request.uri.authority(), upgrade)
            {
                *tunnel.lock().unwrap_or_else(PoisonError::into_inner) = Some((destination.clone(), upgrade));
                return Ok::<_, Infallible>(self.view.open_tunnel());
            }
            let response = self.respond(&request, peer).await;
            if request.method == Method::POST && response.status().is_success() {
                drop(Box::pin(self.with_timeout(self.pass_over(body))).await);
            }
            counters::count(&response);
            Ok(response)
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(self.timeout)
                .max_buf_size(limits::REQUEST_HEAD_BYTES)
                .half_close(true)
                .writev(true)
                .serve_connection(TokioIo::new(stream), answer)
                .with_upgrades()
        );
        tokio::select! {
            biased;
            _ = connection.as_mut() => {}
            _ = stopping.changed() => {
                connection.as_mut().graceful_shutdown();
                drop(connection.await);
            }
        }
        tunnel.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}
