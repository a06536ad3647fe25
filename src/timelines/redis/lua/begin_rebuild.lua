local token, now_ms, timeout_ms, lifetime_ms = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3]), ARGV[4]

local state, header = state_and_header()
if not state or header and (header.token == READY or math.abs(now_ms - header.begun_ms) < timeout_ms) then
  return 0
end
header = { generation = state:sub(1, 8), token = token, floor = 0, sorted = 0, begun_ms = now_ms }
redis.call('SET', KEYS[2], pack_header(header), 'PX', lifetime_ms)
return 1
