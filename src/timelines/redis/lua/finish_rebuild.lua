local token, floor, ascending, cap = ARGV[1], struct.unpack('>d', ARGV[2]), ARGV[3], tonumber(ARGV[4])

local _, header = state_and_header()
if not header or header.token ~= token then return 0 end

local delivered = redis.call('GETRANGE', KEYS[2], HEADER_BYTES, -1)
header.token, header.floor, header.sorted = READY, math.max(header.floor, floor), #ascending / 8
settle(KEYS[2], header, ascending, 0, unpack_ids(delivered, 0, #delivered / 8, {}), cap)
return 1
