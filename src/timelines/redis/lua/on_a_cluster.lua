-- The first part of every script on a cluster. A slot moves key by key, so a failover during a move
-- can join old timelines to newer marks, and nothing in either would show it. A bucket's state
-- therefore names the server that made it, and is ignored on any other.
local function server_id() return redis.call('CLUSTER', 'MYID') end
