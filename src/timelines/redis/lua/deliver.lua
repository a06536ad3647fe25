-- Applies a delivery. From n = 2 on, KEYS[n] is a timeline, and ARGV[n + 5] holds its new ids. For
-- the first `backfills` timelines, the ids follow a floor and may be older than what the timeline
-- holds.
local generation, from, to = ARGV[1], ARGV[3], ARGV[4]
local offset, cap, backfills = tonumber(ARGV[2]), tonumber(ARGV[5]), tonumber(ARGV[6])

local state = bucket_state()
if not state or state:sub(1, 8) ~= generation or state:sub(offset + 1, offset + 12) ~= from then
  return state
end

-- Sorts and trims a timeline, and adds `more`, which is a floor followed by ids. Returns how many of
-- those ids were new.
local function rewrite(key, more)
  local bytes = redis.call('GET', key)
  if not bytes or bytes:sub(1, 8) ~= generation then
    redis.call('DEL', key)
    return 0
  end
  local _, token, floor, sorted, begun_ms = struct.unpack(HEADER, bytes)
  local header = { generation, token, math.max(floor, (struct.unpack('>d', more))), sorted, begun_ms }
  local loose = unpack_ids(more, 8, unpack_ids(bytes, HEADER_BYTES + 8 * sorted))
  return math.max(settle(key, header, bytes, HEADER_BYTES, loose, cap) - (#bytes - HEADER_BYTES) / 8, 0)
end

local call, keys, arguments = redis.call, KEYS, ARGV
local step_bytes = 8 * step_of(cap)
local full_bytes = HEADER_BYTES + 8 * (cap + 1)
local inserted = 0
for n = 2, backfills + 1 do
  inserted = inserted + rewrite(keys[n], arguments[n + 5])
end
for n = backfills + 2, #keys do
  local key, ids = keys[n], arguments[n + 5]
  local length, added = call('APPEND', key, ids), #ids
  if length == added then
    -- The reader had no timeline, so APPEND has created the key. A delivery must create none.
    call('DEL', key)
  else
    inserted = inserted + added / 8
    if length >= full_bytes or (length - full_bytes) % step_bytes < added then rewrite(key, READY) end
  end
end
-- The mark moves last, so that a script which fails halfway does not record the delivery as done.
call('SETRANGE', KEYS[1], offset, to)
return inserted
