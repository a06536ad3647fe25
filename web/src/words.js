// The API's errors, in words for the person at the page.

/** @type {Record<string, string>} */
const BY_CODE = {
  blocked: "One of you has blocked the other.",
  body_too_large: "That is too long.",
  erasure_in_progress: "That account is being erased. Try again later.",
  forbidden: "Your token does not allow that.",
  idempotency_key_reused:
    "An earlier version of this text was posted after all. Send it again to post this one too.",
  invalid_cursor: "This list cannot go on from here. Reload the page.",
  keys_unavailable: "The server cannot check your token yet. Try again in a moment.",
  not_a_member: "Only the channel's members can do that.",
  not_found: "It is gone, or you may not see it.",
  not_public: "Only a post that everyone can see can be reposted or quoted.",
  overloaded: "The server is busy. Try again in a moment.",
  post_deleted: "This was posted before, and then deleted. Send it again to post it anew.",
  rate_limited: "You are going too fast. Try again in a moment.",
  request_timeout: "Your connection was too slow. Try again.",
  store_unavailable: "The server cannot reach its database. Try again in a moment.",
  suspended: "Your account is suspended, so you cannot change anything.",
  too_many_follow_requests: "Too many people are waiting to follow them.",
  too_many_followees: "You follow as many people and channels as you can.",
};

/**
 * @param {number} status
 * @param {{code?: string, detail?: string}} problem It is empty if a proxy answered.
 */
export function inWords(status, { code = "", detail = "" }) {
  if (status === 401) {
    const why = detail.includes("expired")
      ? "Your token has expired."
      : "The server does not accept your token.";
    return `${why} Sign in with a new one.`;
  }
  if (!code) return status >= 500 ? "The server does not answer." : `The server answered ${status}.`;
  // The remaining details name a field and what is wrong with it, and end with a setting that only operators know.
  return BY_CODE[code] ?? `The server refused that: ${detail.replace(/ \(limits\.\w+\)/, "")}.`;
}
