-- Returns the state, the floor, and ids among which are the newest `limit` up to `through`.
local through, limit, key = struct.unpack('>d', ARGV[1]), tonumber(ARGV[2]), KEYS[2]

local state, token, floor, sorted = state_and_header()
if token ~= READY then return false end

-- The time to live is renewed only when it runs low, because each write is sent to the replicas.
if redis.call('PTTL', key) < tonumber(ARGV[3]) then redis.call('PEXPIRE', key, ARGV[4]) end

local skipped = math.max(sorted - limit, 0)
local ids = redis.call('GETRANGE', key, HEADER_BYTES + 8 * skipped, '-1')
if skipped > 0 and struct.unpack('>d', ids, 8 * limit - 7) > through then
  local function range(above, last)
    return redis.call('GETRANGE', key, HEADER_BYTES + 8 * above, HEADER_BYTES + 8 * last - 1)
  end
  local function id_at(n) return (struct.unpack('>d', range(n - 1, n))) end
  local last = count_through(through, sorted, id_at)
  ids = range(math.max(last - limit, 0), last) .. ids:sub(8 * limit + 1)
end
return state .. struct.pack('>d', floor) .. ids
