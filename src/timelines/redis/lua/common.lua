-- What all scripts share. KEYS[1] is a bucket's state: its generation, each lane's mark as an event
-- and a reader, and then the id of the server that made it.
--
-- A timeline is one string: a header, some ids in ascending order, and then fewer than `step` that
-- were appended in any order and may repeat. So a delivery costs one APPEND for most readers.
--
-- An id is 8 big-endian bytes. Read as a double it is not the same number, but it keeps its order
-- and all its bits, which lets Lua compare and sort ids at full speed.

-- A timeline's header holds its generation, its rebuild token, its floor, how many of its ids are in
-- order, and when its rebuild began. The token of a finished timeline is READY.
local HEADER, HEADER_BYTES = '>c8c8ddd', 40
local READY = '\0\0\0\0\0\0\0\0'

local STATE_BYTES = 32

-- The generation and the marks, or false if the bucket has no state that counts on this server.
local function bucket_state()
  local stored = redis.call('GET', KEYS[1])
  return stored and stored:sub(STATE_BYTES + 1) == server_id() and stored:sub(1, STATE_BYTES)
end

-- Returns the bucket's state. If the timeline in KEYS[2] is of the bucket's generation, it also
-- returns the header's other fields, from the token on.
local function state_and_header()
  local state, header = bucket_state(), redis.call('GETRANGE', KEYS[2], '0', '39')
  if not state or header:sub(1, 8) ~= state:sub(1, 8) then return state end
  return state, select(2, struct.unpack(HEADER, header))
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
