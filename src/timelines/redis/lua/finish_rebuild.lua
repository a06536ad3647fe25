-- Merges the rebuilt ids with those delivered meanwhile, makes the timeline readable, and returns 1.
-- Returns 0 if the timeline no longer has this token.
local token, left_out, ascending, cap = ARGV[1], struct.unpack('>d', ARGV[2]), ARGV[3], tonumber(ARGV[4])

local state, stored_token, floor = state_and_header()
if stored_token ~= token then return 0 end

local header = { state:sub(1, 8), READY, math.max(floor, left_out), #ascending / 8, 0 }
local delivered = unpack_ids(redis.call('GETRANGE', KEYS[2], HEADER_BYTES, -1), 0)
settle(KEYS[2], header, ascending, 0, delivered, cap)
return 1
