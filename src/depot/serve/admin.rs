//! The operator's listener: `/healthz` and `/metrics`, and no package.
//!
//! It has its own room for connections, so it answers while the sandboxes' are at their limit.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::server::conn::http1;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;

use super::connection::ConnectionLimiter;
use super::counters;
use super::lobby::{Lobby, unless_evicted};
use super::own_responses::read_only;
use super::protocol::Stream;
use super::respond::{Response, ServerState, set, text};
use crate::console::Metrics;
use crate::format::limits;

const CONNECTIONS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Admin {
    shared: Arc<ServerState>,
    limiter: Arc<ConnectionLimiter>,
    lobby: Arc<Lobby>,
}

impl Admin {
    pub fn new(shared: Arc<ServerState>, limiter: Arc<ConnectionLimiter>) -> Arc<Self> {
        Arc::new(Self { shared, limiter, lobby: Lobby::new(CONNECTIONS) })
    }

    /// Answers one request, on a task of its own.
    pub fn admit(self: &Arc<Self>, stream: impl Stream) {
        let (admin, mut place, stream) = (self.clone(), Some(self.lobby.enter()), Box::new(stream) as Box<dyn Stream>);
        tokio::spawn(async move {
            let answer = |request: Request<Incoming>| std::future::ready(Ok::<_, Infallible>(admin.answer(&request)));
            let connection = http1::Builder::new()
                .keep_alive(false)
                .half_close(true)
                .max_buf_size(limits::REQUEST_HEAD_BYTES)
                .serve_connection(TokioIo::new(stream), hyper::service::service_fn(answer));
            unless_evicted(&mut place, tokio::time::timeout(TIMEOUT, connection)).await
        });
    }

    fn answer(&self, request: &Request<Incoming>) -> Response {
        match request.uri().path() {
            _ if !matches!(*request.method(), Method::GET | Method::HEAD) => read_only(),
            // No request has a part in it, or a sandbox could have the server taken out of service.
            "/healthz" => match self.shared.catalog.sickness() {
                None => text(StatusCode::OK, "ok\n"),
                Some(why) => text(StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
            },
            "/metrics" => {
                let mut metrics = Metrics::default();
                counters::measure(&mut metrics);
                self.limiter.measure(&mut metrics);
                self.shared.catalog.measure(&mut metrics);
                let mut response = text(StatusCode::OK, metrics.into_text());
                set(response.headers_mut(), CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
                response
            }
            _ => text(StatusCode::NOT_FOUND, "This is the admin listener. It has /healthz and /metrics.\n"),
        }
    }
}
