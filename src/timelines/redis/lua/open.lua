-- Returns the bucket's state and renews its time to live. If there is none, or a mark is below
-- `void_below`, it stores `fresh_state` and returns that.
local void_below, fresh_state, lifetime_ms = struct.unpack('>d', ARGV[1]), ARGV[2], ARGV[3]

local function is_void(state, offset)
  local event, reader = struct.unpack('>dc4', state, offset)
  local is_whole = reader == '\255\255\255\255'
  return event < void_below or (event == void_below and not is_whole)
end

local state = bucket_state()
if not state or is_void(state, 9) or is_void(state, 21) then
  state = fresh_state
  redis.call('SET', KEYS[1], state .. server_id(), 'PX', lifetime_ms)
else
  redis.call('PEXPIRE', KEYS[1], lifetime_ms)
end
return state
