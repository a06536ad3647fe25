local token, left_out, ascending, cap = ARGV[1], struct.unpack('>d', ARGV[2]), ARGV[3], tonumber(ARGV[4])

local state, held, floor = state_and_header()
if held ~= token then return 0 end

local header = { state:sub(1, 8), READY, math.max(floor, left_out), #ascending / 8, 0 }
settle(KEYS[2], header, ascending, 0, unpack_ids(redis.call('GETRANGE', KEYS[2], HEADER_BYTES, -1), 0), cap)
return 1
