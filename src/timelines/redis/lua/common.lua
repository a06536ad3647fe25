-- Every script begins with this. KEYS[1] is a bucket's state: its generation, and then each lane's
-- mark as an event and a reader.
--
-- A timeline is one string: a header, some ids in ascending order, and then fewer than `step` that
-- were appended in any order and may repeat. So a delivery costs one APPEND for most readers.
--
-- An id is 8 big-endian bytes. Read as a double it is not the same number, but it keeps its order
-- and all its bits, which lets Lua compare and sort ids at full speed.

-- Generation, rebuild token, floor, how many ids are in order, and when the rebuild began.
local HEADER, HEADER_BYTES = '>c8c8ddd', 40
local READY = '\0\0\0\0\0\0\0\0'
-- Lua passes only so many values at once.
local CHUNK = 512

local function read_header(bytes)
  if not bytes or #bytes < HEADER_BYTES then return {} end
  local generation, token, floor, sorted, begun_ms = struct.unpack(HEADER, bytes)
  return { generation = generation, token = token, floor = floor, sorted = sorted, begun_ms = begun_ms }
end

local function pack_header(header)
  return struct.pack(HEADER, header.generation, header.token, header.floor, header.sorted, header.begun_ms)
end

-- The state and a timeline's header, if the timeline is of the bucket's generation.
local function state_and_header()
  local state = redis.call('GET', KEYS[1])
  local header = read_header(redis.call('GETRANGE', KEYS[2], 0, HEADER_BYTES - 1))
  return state, state and header.generation == state:sub(1, 8) and header
end

-- How many of `count` ascending ids are not above `id`.
local function count_through(id, count, id_at)
  local low, high = 0, count
  while low < high do
    local middle = math.ceil((low + high) / 2)
    if id_at(middle) <= id then low = middle else high = middle - 1 end
  end
  return low
end

local function unpack_ids(bytes, offset, count, ids)
  for done = 0, count - 1, CHUNK do
    local size, last = math.min(CHUNK, count - done), #ids
    local chunk = { struct.unpack('>' .. string.rep('d', size), bytes, offset + 8 * done + 1) }
    for n = 1, size do ids[last + n] = chunk[n] end
  end
  return ids
end

local function pack_ids(ids, first)
  local chunks = {}
  for from = first, #ids, CHUNK do
    local to = math.min(from + CHUNK - 1, #ids)
    chunks[#chunks + 1] = struct.pack('>' .. string.rep('d', to - from + 1), unpack(ids, from, to))
  end
  return table.concat(chunks)
end

-- A timeline is put in order whenever its count passes the cap, or so many ids below that.
local function step_of(cap)
  return math.ceil(cap / 8)
end

-- Writes a timeline from `header.sorted` ids at an offset in `bytes`, and loose ones. Only the
-- ordered ids above the lowest loose one are unpacked. Returns how many ids it had before trimming.
local function settle(key, header, bytes, offset, loose, cap)
  local function id_at(n) return (struct.unpack('>d', bytes, offset + 8 * n - 7)) end
  table.sort(loose)
  local kept = loose[1] and count_through(loose[1], header.sorted, id_at) or header.sorted
  local newer = unpack_ids(bytes, offset + 8 * kept, header.sorted - kept, {})
  local merged, count, one, other = {}, 0, 1, 1
  local last = math.max(header.floor, kept > 0 and id_at(kept) or 0)
  while true do
    local id, rival = loose[one], newer[other]
    if rival and not (id and id < rival) then
      id, other = rival, other + 1
    elseif id then
      one = one + 1
    else
      break
    end
    if id > last then
      count = count + 1
      merged[count], last = id, id
    end
  end

  local step, total = step_of(cap), kept + count
  local dropped = count_through(header.floor, kept, id_at)
  if total - dropped > cap then
    dropped = total - (cap - step + 1)
    header.floor = dropped <= kept and id_at(dropped) or merged[dropped - kept]
  end
  header.sorted = total - dropped
  local older = bytes:sub(offset + 8 * dropped + 1, offset + 8 * kept)

  -- A string that outgrows its room gets twice its new length. So growing it to half of what it
  -- needs until it is next written whole reserves just that.
  local half = math.ceil((HEADER_BYTES + 8 * (header.sorted + step - (header.sorted - cap - 1) % step)) / 2)
  redis.call('SET', key, pack_header(header), 'KEEPTTL')
  if half <= HEADER_BYTES + 8 * header.sorted and half > HEADER_BYTES then
    redis.call('SETRANGE', key, half - 1, '\0')
  end
  redis.call('SETRANGE', key, HEADER_BYTES, older)
  redis.call('SETRANGE', key, HEADER_BYTES + #older, pack_ids(merged, math.max(dropped - kept, 0) + 1))
  return total
end
