-- Succeeds only on a primary, and only for a user who may do all that the other scripts do.
local commands = {
  { 'EVALSHA', 'script', '1', KEYS[1] }, { 'TIME' }, { 'GET', KEYS[1] },
  { 'GETRANGE', KEYS[1], '0', '0' }, { 'SET', KEYS[1], '' }, { 'SETRANGE', KEYS[1], '0', '' },
  { 'APPEND', KEYS[1], '' }, { 'PTTL', KEYS[1] }, { 'PEXPIRE', KEYS[1], '1' },
  { 'HSET', KEYS[1], '', '' }, { 'HGETALL', KEYS[1] }, { 'HDEL', KEYS[1], '' },
}
for _, command in ipairs(redis.acl_check_cmd and commands or {}) do
  if not redis.acl_check_cmd(unpack(command)) then
    return redis.error_reply('NOPERM this user may not run ' .. command[1])
  end
end
-- This fails for a user who may not ask a Redis Cluster node for its id, as the other scripts do.
server_id()
-- Only a primary accepts this write. It changes nothing, since the key does not exist.
return redis.call('DEL', KEYS[1])
