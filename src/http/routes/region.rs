//! The route that other regions' nodes call. It is no part of the API.

use axum::Json;
use axum::extract::{FromRequest, Request, State};

use super::Answer;
use crate::feed::Feed;
use crate::http::Shared;
use crate::http::extract::Body;
use crate::region::{self, HeadRequest, Question, REGION_KEY, Refusal};

pub async fn head(State(api): State<Shared>, request: Request) -> Answer<Json<region::Answer>> {
    let key = request.headers().get(REGION_KEY).map_or(&[][..], |key| key.as_bytes());
    let (admitted, refuse) =
        (api.region.admit(key), |refusal| Ok(Json(region::Answer::Refused(refusal))));
    if let Err(refusal @ (Refusal::OtherStore | Refusal::ReadingRegion)) = admitted {
        return refuse(refusal);
    }
    let HeadRequest { question, own_parts } = Body::from_request(request, &api).await?.json()?;
    let Feed { view, store, clock, .. } = &api.engine.feed;
    let answer = |question| region::answer(view, &**store.unguarded(), clock, question);
    let Ok(key) = admitted else {
        // The caller has another id. It may go on with stale answers only if this log has all that it has seen.
        return match answer(Question { needs_reset: false, ..question }).await? {
            region::Answer::Lost => refuse(Refusal::OtherStore),
            _ => refuse(Refusal::OtherId),
        };
    };
    match key.store.own_parts().into_iter().find(|part| own_parts.contains(part)) {
        Some(shared) => refuse(Refusal::SharedPart(shared)),
        None => Ok(Json(answer(question).await?)),
    }
}
