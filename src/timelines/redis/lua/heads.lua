-- KEYS[1] is a hash from each node's id to its position and the time when it published that.
-- With a node and a position, this publishes them. Without, it returns every node's position and age.
local node, position = ARGV[1], ARGV[2]
local LIFETIME_MS = 3600000

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)

if node then
  local is_new = redis.call('HSET', KEYS[1], node, string.format('%s %.0f', position, now_ms)) == 1
  redis.call('PEXPIRE', KEYS[1], LIFETIME_MS)
  -- Only a node's first call continues below, in order to remove the nodes that stopped long ago.
  if not is_new then return 0 end
end

local heads, fields = {}, redis.call('HGETALL', KEYS[1])
for n = 1, #fields, 2 do
  local its_position, published_ms = fields[n + 1]:match('(%d+) (%d+)')
  -- After a failover, an entry may be from a clock that was ahead. That must not make it look fresh.
  local age_ms = math.abs(now_ms - published_ms)
  if age_ms > LIFETIME_MS then
    redis.call('HDEL', KEYS[1], fields[n])
  else
    heads[#heads + 1] = { fields[n], its_position, age_ms }
  end
end
return heads
