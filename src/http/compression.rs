//! Compresses the answers to reads with gzip or zstd, if the client asks for it.

use std::ops::RangeInclusive;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::http::{Method, Request, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tower_http::CompressionLevel;
use tower_http::compression::{Compression, Predicate};

use super::buffers::yield_if_large;
use super::error::{Code, Problem};

/// A smaller answer fits in one packet anyway, and compressing a larger one would hold up other requests.
const SIZES: RangeInclusive<u64> = 1 << 10..=1 << 20;

/// A stream has no size, so its events are never held back in a compressor.
#[derive(Clone)]
struct HasFittingSize;

impl Predicate for HasFittingSize {
    fn should_compress<B: HttpBody>(&self, answer: &Response<B>) -> bool {
        answer.body().size_hint().exact().is_some_and(|bytes| SIZES.contains(&bytes))
    }
}

pub struct Compressor(TowerToHyperService<Compression<Router, HasFittingSize>>);

/// Writes are left out, because the library would answer 406 to one that has succeeded if the client
/// accepts no encoding that it has.
pub fn is_asked_for(request: &Request<Body>) -> bool {
    request.method() == Method::GET && request.headers().contains_key(header::ACCEPT_ENCODING)
}

impl Compressor {
    pub fn new(router: Router) -> Self {
        // The work that an answer took follows its size before compression, which is known only here.
        let router = router.layer(map_response(yield_if_large));
        let service = Compression::new(router).quality(CompressionLevel::Fastest);
        Self(TowerToHyperService::new(service.compress_when(HasFittingSize)))
    }

    pub async fn answer(&self, request: Request<Body>) -> Response {
        let Ok(answer) = self.0.call(request).await;
        if !answer.headers().contains_key(header::CONTENT_ENCODING) {
            return answer.map(Body::new);
        }
        // The body is compressed whole, so that a slow client holds only its bytes and not a compressor's tables.
        let (head, body) = answer.into_parts();
        match body.collect().await {
            Ok(body) => Response::from_parts(head, body.to_bytes().into()),
            Err(error) => Problem::new(Code::Overloaded, error).into_response(),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_large_answer_lets_other_requests_run_however_well_it_compresses() {
        for (bytes, is_at_once) in [(2 << 10, true), (600 << 10, false)] {
            let compressor =
                Compressor::new(Router::new().fallback(async move || "a".repeat(bytes)));
            let request = Request::builder().header(header::ACCEPT_ENCODING, "gzip");
            let answer = compressor.answer(request.body(Body::empty()).unwrap());
            assert_eq!(answer.now_or_never().is_some(), is_at_once);
        }
    }
}
