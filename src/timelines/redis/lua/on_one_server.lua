-- The first part of every script on a single server, whose keys only ever move or roll back together.
local function server_id() return '' end
