-- Creates an empty timeline under a rebuild token, and returns 1. Returns 0 if the bucket has no
-- state, the timeline is ready, or another rebuild began within the timeout.
local token, now_ms, timeout_ms, lifetime_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

local state, stored_token, _, _, begun_ms = state_and_header()
if not state or stored_token == READY then return 0 end
if stored_token and math.abs(now_ms - begun_ms) < timeout_ms then return 0 end
redis.call('SET', KEYS[2], struct.pack(HEADER, state:sub(1, 8), token, 0, 0, now_ms), 'PX', lifetime_ms)
return 1
