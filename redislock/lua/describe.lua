-- Reads a job with its tally and its latest runs.

local runs = redis.call('ZREVRANGEBYSCORE', runsKey, '+inf', '-inf', 'LIMIT', 0, ARGV[3])
local hosts, seen = {}, redis.call('ZRANGE', hostsKey, 0, -1, 'WITHSCORES')
for i = 1, #seen, 2 do
  local refusals = redis.call('HMGET', refusalsKey, 'count:' .. seen[i], 'last:' .. seen[i])
  local host = cjson.decode(refusals[2] or '{}')
  host.name, host.refusals, host.seen_us = seen[i], tonumber(refusals[1] or 0), string.format('%d', seen[i + 1])
  hosts[#hosts + 1] = cjson.encode(host)
end
local skips = redis.call('HGET', jobKey, 'skips') or '0'
return evicts() or reply('ok', string.format('{"skips":%s,"hosts":[%s],"runs":[%s]}', skips, table.concat(hosts, ','), table.concat(runs, ',')))
