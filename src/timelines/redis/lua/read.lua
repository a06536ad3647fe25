-- Returns the state, the floor, and ids among which are the newest `limit` up to `through`.
local through, limit, idle_ms = struct.unpack('>d', ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local key = KEYS[2]

local state, header = state_and_header()
if not header or header.token ~= READY then return false end

-- Seldom, because each write goes to the replicas.
if redis.call('PTTL', key) < idle_ms then redis.call('PEXPIRE', key, ARGV[4]) end

local function range(above, last)
  return redis.call('GETRANGE', key, HEADER_BYTES + 8 * above, last and HEADER_BYTES + 8 * last - 1 or -1)
end

local sorted = header.sorted
local skipped = math.max(sorted - limit, 0)
local ids = range(skipped)
if skipped > 0 and struct.unpack('>d', ids, 8 * limit - 7) > through then
  local last = count_through(through, sorted, function(n) return (struct.unpack('>d', range(n - 1, n))) end)
  ids = range(math.max(last - limit, 0), last) .. ids:sub(8 * limit + 1)
end
return state .. struct.pack('>d', header.floor) .. ids
