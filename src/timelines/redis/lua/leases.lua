-- KEYS[1] is a hash from each node's id to the time when its lease ends, and what the node has to tell.
-- This sets one node's lease, which 0 ms ends at once. It returns what all who hold one have to tell.
local node, lease_ms, text = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local LIFETIME_MS = 60000

local time = redis.call('TIME')
local now_ms = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('HSET', KEYS[1], node, string.format('%.0f %s', now_ms + lease_ms, text))
redis.call('PEXPIRE', KEYS[1], LIFETIME_MS)

local texts, fields = {}, redis.call('HGETALL', KEYS[1])
for n = 1, #fields, 2 do
  local ends_ms, its_text = fields[n + 1]:match('(%d+) (.*)')
  local left_ms = ends_ms - now_ms
  -- One that ends far ahead was taken under a wrong clock.
  if left_ms <= 0 or left_ms > LIFETIME_MS then
    redis.call('HDEL', KEYS[1], fields[n])
  else
    texts[#texts + 1] = its_text
  end
end
return texts
