export interface Claims {
  /** `admin` opens `/v1/admin` and can act as anyone; `read` cannot write. */
  scope?: "admin" | "read";
  /** An hour by default. */
  ttlSeconds?: number;
  /** Needed if the server has `auth.issuer` or `auth.audience`. */
  issuer?: string;
  audience?: string;
}

const utf8 = (text: string) => new TextEncoder().encode(text);
const base64url = (bytes: Uint8Array) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

/** Signs a token for a user. Call it on your server only: whoever has the secret can be anyone. */
export async function mintToken(secret: string, user: string, claims: Claims = {}): Promise<string> {
  const { scope, ttlSeconds = 3600, issuer: iss, audience: aud } = claims;
  const exp = Math.floor(Date.now() / 1000) + ttlSeconds;
  const parts = [
    { alg: "HS256", typ: "JWT" },
    { sub: user, exp, iss, aud, scope: scope && `fanline:${scope}` },
  ];
  const signed = parts.map((part) => base64url(utf8(JSON.stringify(part)))).join(".");
  const key = await crypto.subtle.importKey("raw", utf8(secret), { name: "HMAC", hash: "SHA-256" }, false, [
    "sign",
  ]);
  return `${signed}.${base64url(new Uint8Array(await crypto.subtle.sign("HMAC", key, utf8(signed))))}`;
}
