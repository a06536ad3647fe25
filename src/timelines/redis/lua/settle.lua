-- What the scripts that put a timeline in order share.

-- Ids are packed and unpacked in chunks, because Lua limits how many values one call can pass.
local CHUNK = 512

-- Unpacks the ids in `bytes` from an offset on. It appends them to `ids` if that is given, and
-- returns the list.
local function unpack_ids(bytes, offset, ids)
  for from = offset, #bytes - 1, 8 * CHUNK do
    local size = math.min(CHUNK, (#bytes - from) / 8)
    local chunk = { struct.unpack('>' .. string.rep('d', size), bytes, from + 1) }
    chunk[size + 1] = nil
    if ids then
      local last = #ids
      for n = 1, size do ids[last + n] = chunk[n] end
    else
      ids = chunk
    end
  end
  return ids or {}
end

local function pack_ids(ids, first)
  local chunks = {}
  for from = first, #ids, CHUNK do
    local to = math.min(from + CHUNK - 1, #ids)
    chunks[#chunks + 1] = struct.pack('>' .. string.rep('d', to - from + 1), unpack(ids, from, to))
  end
  return table.concat(chunks)
end

-- A timeline is sorted whenever its count of ids passes the cap, or a multiple of this step below it.
local function step_of(cap)
  return math.ceil(cap / 8)
end

-- Merges two ascending lists, and leaves out duplicates and the ids that are not above `last`.
local function merge(ones, others, last)
  local merged, count = {}, 0
  local n, m = 1, 1
  local one, other = ones[1], others[1]
  while one or other do
    local id
    if other and not (one and one < other) then
      m = m + 1
      id, other = other, others[m]
    else
      n = n + 1
      id, one = one, ones[n]
    end
    if id > last then
      count = count + 1
      merged[count], last = id, id
    end
  end
  return merged
end

-- Splits ids into two ascending lists: those that are above all ids before them, and the others. Each
-- lane appends in order, so the second list is nearly always sorted already.
local function two_runs(ids)
  local rising, rising_count = {}, 0
  local rest, rest_count = {}, 0
  local highest = 0
  local is_sorted = true
  for n = 1, #ids do
    local id = ids[n]
    if id > highest then
      rising_count = rising_count + 1
      rising[rising_count], highest = id, id
    else
      is_sorted = is_sorted and (rest_count == 0 or rest[rest_count] < id)
      rest_count = rest_count + 1
      rest[rest_count] = id
    end
  end
  if not is_sorted then table.sort(rest) end
  return rising, rest
end

-- Writes a sorted and trimmed timeline. Its ids are the header's `sorted` ascending ones, which are
-- at `offset` in `bytes`, and the unsorted list `loose`. Of the sorted ids, only those above the
-- lowest loose one are unpacked. Returns how many ids there were before trimming.
local function settle(key, header, bytes, offset, loose, cap)
  local generation, token, floor, sorted, begun_ms = unpack(header)
  local function id_at(n) return (struct.unpack('>d', bytes, offset + 8 * n - 7)) end
  local rising, rest = two_runs(loose)
  local kept, lowest = sorted, rising[1] and math.min(rising[1], rest[1] or rising[1])
  if lowest and sorted > 0 and id_at(sorted) > lowest then
    kept = count_through(lowest, sorted, id_at)
    rest = merge(rest, unpack_ids(bytes:sub(offset + 8 * kept + 1, offset + 8 * sorted), 0), 0)
  end
  local merged = merge(rising, rest, math.max(floor, kept > 0 and id_at(kept) or 0))

  local step, total = step_of(cap), kept + #merged
  local dropped = kept > 0 and id_at(1) <= floor and count_through(floor, kept, id_at) or 0
  if total - dropped > cap then
    dropped = total - (cap - step + 1)
    floor = dropped <= kept and id_at(dropped) or merged[dropped - kept]
  end
  local count, older = total - dropped, bytes:sub(offset + 8 * dropped + 1, offset + 8 * kept)

  -- When a string outgrows its allocation, Redis allocates twice its new length. So growing it first
  -- to half of what it will need until its next rewrite reserves exactly that much.
  local half = math.ceil((HEADER_BYTES + 8 * (count + step - (count - cap - 1) % step)) / 2)
  redis.call('SET', key, struct.pack(HEADER, generation, token, floor, count, begun_ms), 'KEEPTTL')
  if half <= HEADER_BYTES + 8 * count and half > HEADER_BYTES then
    redis.call('SETRANGE', key, half - 1, '\0')
  end
  redis.call('SETRANGE', key, HEADER_BYTES, older)
  redis.call('SETRANGE', key, HEADER_BYTES + #older, pack_ids(merged, math.max(dropped - kept, 0) + 1))
  return total
end
